// The wait breakdown, and how a request is drawn from it.

import { h } from "./dom.js";
import { approx, duration } from "./format.js";

/** @type {Record<Phase, {label: string, doing: string, meaning: string}>} in the order of a request's life */
export const PHASES = {
  upload: { label: "Upload", doing: "uploading", meaning: "The client was still sending its request." },
  gate: { label: "Gate", doing: "waiting at the gate", meaning: "Held in waitscope's own queue, before the server." },
  load: { label: "Model load", doing: "waiting for the model to load", meaning: "The server was loading the model." },
  queue: { label: "Queue", doing: "queueing in the server", meaning: "In the server, before work on the prompt began." },
  prefill: { label: "Prefill", doing: "having its prompt read", meaning: "The server was reading the prompt." },
  queue_and_prefill: { label: "Queue + prefill", doing: "queueing or having its prompt read", meaning: "One or the other: nothing tells them apart." },
  decode: { label: "Decode", doing: "receiving its reply", meaning: "The server was writing the reply." },
  other: { label: "Other", doing: "in time that no phase accounts for", meaning: "Time that no phase accounts for." },
};
export const PHASE_ORDER = /** @type {Phase[]} */ (Object.keys(PHASES));

/** @typedef {{phase: Phase, ms: number, estimated: boolean, shown?: number}} Segment shown is the part of ms that is drawn, if not all */

/** A request's phases end to end, which add up to its time so far. @param {RequestRecord} request @returns {Segment[]} */
export function segments(request) {
  const list = PHASE_ORDER.flatMap((phase) => {
    const ms = request[`${phase}_ms`];
    const estimated = request.queue_source === "estimated" && (phase === "queue" || phase === "prefill");
    return ms === undefined ? [] : [{ phase, ms, estimated }];
  });
  /** @param {Phase} phase @param {number} end */
  const extend = (phase, end) => {
    const ms = end - list.reduce((sum, segment) => sum + segment.ms, 0);
    const last = list.at(-1);
    if (ms < 0.5) return;
    if (last?.phase === phase) last.ms += ms;
    else list.push({ phase, ms, estimated: false });
  };
  if (request.ttft_ms !== undefined && request.decode_ms === undefined) extend("queue_and_prefill", request.ttft_ms);
  extend(request.phase ?? "other", request.e2e_ms);
  return list;
}

/** Whether the client left before it had any output. @param {RequestRecord} request */
export function abandoned(request) {
  return Boolean(request.operation) && request.outcome === "cancelled" && !request.error_type &&
    request.ttft_ms === undefined && request.ended_in_phase !== "decode" && request.ended_in_phase !== "upload";
}

/** @param {RequestRecord} request */
export const startOf = (request) => Date.parse(request.time);

/** @param {RequestRecord} request */
export const endOf = (request) => startOf(request) + request.e2e_ms;

/** @param {Phase} phase @param {boolean} [estimated] */
export const swatch = (phase, estimated) => h("i", { class: `swatch ${phase}${estimated ? " estimated" : ""}` });

/**
 * Draws segments on a track, from offset, where the whole track stands for length.
 * @param {Segment[]} list
 * @param {number} offset
 * @param {number} length
 */
export function bar(list, offset, length) {
  const drawn = (/** @type {Segment} */ segment) => segment.shown ?? segment.ms;
  const total = list.reduce((sum, segment) => sum + drawn(segment), 0);
  const share = (/** @type {number} */ ms, /** @type {number} */ of) => `${(of ? (100 * ms) / of : 0).toFixed(3)}%`;
  const describe = (/** @type {Segment} */ segment) => `${PHASES[segment.phase].label} ${approx(duration(segment.ms), segment.estimated)}`;
  const visible = list.filter((segment) => drawn(segment) >= total / 1000);
  return h("span", { class: "track", role: "img", "aria-label": visible.map(describe).join(", ") },
    h("span", { class: "bar", style: `left:${share(offset, length)};width:${share(total, length)}` },
      visible.map((segment) => h("i", {
        class: `${segment.phase}${segment.estimated ? " estimated" : ""}`,
        style: `width:${share(drawn(segment), total)}`,
        title: describe(segment),
      }))));
}

/** A badge for any ending but a good one. @param {RequestRecord} request */
export function outcomeBadge(request) {
  if (request.outcome === "ok") return null;
  if (!request.outcome) return h("span", { class: "badge" }, "in flight");
  if (abandoned(request)) return h("span", { class: "badge bad" }, "gave up");
  const label = request.outcome === "rejected" ? "refused" : request.outcome;
  return h("span", { class: request.outcome === "cancelled" ? "badge" : "badge bad", title: request.error_type }, label);
}
