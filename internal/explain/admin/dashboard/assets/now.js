// The present: the server's state, the headline figures, the requests in flight, and what is amiss.

import { h, name } from "./dom.js";
import { UNKNOWN, approx, count, duration, percent, plural } from "./format.js";

/** @import {Child} from "./dom.js" */

/** @type {Record<string, string>} */
const KINDS = { llamacpp: "llama.cpp", sglang: "SGLang", djl: "DJL Serving", vllm: "vLLM", tgi: "TGI", ollama: "Ollama", generic: "Model server" };
const STATES = { up: "Up", down: "Down", loading: "Loading", asleep: "Asleep", draining: "Shutting down", refusing: "Key refused", unknown: "State unknown" };
const MOST_SLOTS_DRAWN = 16;

/** @param {ServerStatus | undefined} status */
export function serverLine(status) {
  const state = status?.draining ? "draining" : status?.auth_failed ? "refusing" : status?.state ?? "unknown";
  const model = status?.model_name ?? status?.loaded_models?.join(", ");
  return [
    h("span", { class: `state ${state}` }, STATES[state]),
    status?.server && h("span", { title: status.build }, KINDS[status.server] ?? status.server),
    model && name(model),
    typeof status?.kv_cache_usage === "number" && h("span", {}, `cache ${percent(status.kv_cache_usage)} full`),
  ];
}

/** @param {string} label @param {Child | Child[]} value @param {...Child} notes */
function tile(label, value, ...notes) {
  return h("div", { class: "tile", "data-id": label }, h("h2", {}, label), h("div", { class: "value" }, value), h("p", {}, notes));
}

/** Where the counts come from, with the server's own gauge where that is another. @param {Present} present @param {"running" | "waiting"} figure */
function sourceNote({ status, counts }, figure) {
  const age = status.sample_age_ms ?? 0;
  const ago = age < 3000 ? "" : ` ${duration(Math.round(age / 1000) * 1000)} ago`;
  if (!counts) return "not known";
  if (counts.source === "server") return ago ? `scraped${ago}` : "as scraped";
  const differs = status[`${figure}_source`] === "server" && status[figure] !== counts[figure];
  return differs ? `by our count; scraped ${count(status[figure])}${ago}` : "by our count";
}

/** Requests that may be either running or waiting widen both figures to a range. @param {number | undefined} least @param {number} unclear */
const spread = (least, unclear = 0) => (least !== undefined && unclear ? `${count(least)}–${count(least + unclear)}` : count(least));

/** @param {Present} present */
function runningTile(present) {
  const { status: { slots }, counts } = present;
  const boxes = slots && counts && slots <= MOST_SLOTS_DRAWN ? Array.from({ length: slots }, (_, i) => h("i", { class: i < counts.running && "busy" })) : [];
  return tile("Running", [spread(counts?.running, counts?.unclear), h("span", { class: "slots", "aria-hidden": "true" }, boxes)],
    slots ? `of ${plural(slots, "slot")}, ` : "", sourceNote(present, "running"));
}

/** All who wait, at the gate or in the server. @param {Present} present */
function waitingTile(present) {
  const { counts, queue, gate } = present;
  const waiting = counts || gate?.now ? (counts?.waiting ?? 0) + (gate?.now ?? 0) : undefined;
  return tile("Waiting",
    [h("span", { class: Boolean(waiting) && "warm" }, spread(waiting, counts?.unclear)), queue && !gate && h("small", {}, `1 min peak ${count(queue.peak)}`)],
    gate && `${count(gate.now)} at the gate, ${spread(counts?.waiting, counts?.unclear)} in the server, `, sourceNote(present, "waiting"));
}

/** How many gave up, to stand beside a TTFT figure. @param {Percentiles | undefined} waits */
export function gaveUp(waits) {
  return waits?.count ? h("span", { class: "error" }, `${count(waits.count)} gave up waiting`) : h("span", {}, "none gave up waiting");
}

/** @param {WaitReport | undefined} report */
function firstTokenTile(report) {
  const figure = (/** @type {"p50" | "p95" | "p99"} */ p) => h("span", {}, duration(report?.ttft?.[`${p}_ms`]), h("small", {}, p));
  return tile("Time to first token, last 5 min", [figure("p50"), figure("p95"), figure("p99")],
    report ? `${plural(report.ttft?.count ?? 0, "first token")}, and ` : "not known", report && gaveUp(report.abandoned));
}

/** @param {Present} present @param {WaitReport | undefined} recent */
export function tiles(present, recent) {
  const rate = present.tokens_per_second;
  return [
    runningTile(present),
    waitingTile(present),
    tile("Tokens a second", approx(count(rate), Boolean(rate)), rate === undefined ? "not counted yet" : "output, last 10 s"),
    firstTokenTile(recent),
  ];
}

/** @param {"bad" | "warn"} kind @param {string} title @param {string} text */
export function banner(kind, title, text) {
  return h("p", { class: `banner ${kind}`, "data-id": title }, h("strong", {}, title), ` ${text}`);
}

/** @param {Present} present */
export function troubles({ status, history }) {
  const lost = `${plural(history.dropped, "request")} could not be stored, so lists and figures leave them out.`;
  const cause = history.last_cause ? ` Cause: ${history.last_cause}` : "";
  return [
    status.draining && banner("warn", "waitscope is shutting down.", "It takes no new requests. Those in flight may finish."),
    status.auth_failed && banner("bad", "The model server refuses waitscope's key.", status.problem ?? "Set WAITSCOPE_UPSTREAM_KEY to the server's key."),
    status.state === "down" && banner("bad", "The model server is down.", status.problem ?? "waitscope doctor can say why."),
    status.state !== "down" && !status.auth_failed && status.problem && banner("warn", "The server's own figures are missing.", status.problem),
    history.failing && banner("bad", "History cannot be written.", `Requests are still served. ${lost}${cause}`),
    !history.failing && history.dropped > 0 && banner("warn", "History has gaps.", `${lost}${cause}`),
    history.set_aside && banner("warn", "History was started afresh.", `The old file was damaged, and is kept as ${history.set_aside}`),
  ];
}

/** @param {Present} present @param {Extent | undefined} extent */
export function footer({ version, history }, extent) {
  const kept = extent ? plural(extent.records, "request") : UNKNOWN;
  return [
    h("span", {}, `waitscope ${version}`),
    h("span", {}, history.in_memory ? `History: ${kept}, in memory only and lost at a restart` : `History: ${kept}`),
    history.refusals_skipped > 0 && h("span", {}, `${plural(history.refusals_skipped, "refused request")} came too fast to be stored`),
    h("a", { id: "metrics-link", href: "metrics" }, "Metrics"),
  ];
}
