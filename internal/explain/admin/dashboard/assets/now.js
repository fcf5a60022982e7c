// The present: the server's state, the headline figures, the requests in flight, and what is amiss.

import { empty, h, name } from "./dom.js";
import { UNKNOWN, approx, count, duration, percent, plural } from "./format.js";
import { PHASES, outcomeBadge, segments, swatch } from "./phases.js";
import { href } from "./view.js";

/** @import {Child} from "./dom.js" */

/** @type {Record<string, string>} */
const KINDS = { llamacpp: "llama.cpp", sglang: "SGLang", djl: "DJL Serving", vllm: "vLLM", tgi: "TGI", ollama: "Ollama", generic: "Model server" };
const STATES = { up: "Up", down: "Down", loading: "Loading", asleep: "Asleep", unknown: "State unknown" };
const MOST_SLOTS_DRAWN = 16;

/** @param {ServerStatus | undefined} status */
export function serverLine(status) {
  const state = status?.state ?? "unknown";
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

/** @param {ServerStatus} status @param {string | null} source */
function sourceNote(status, source) {
  if (source === "server") return (status.sample_age_ms ?? 0) < 3000 ? "as scraped" : `scraped ${duration(Math.round((status.sample_age_ms ?? 0) / 1000) * 1000)} ago`;
  return source === "proxy" ? "by our count" : source === "estimated" ? "estimated" : "not known";
}

/** @param {Present} present */
function runningTile({ status }) {
  const { slots, running } = status;
  const boxes = slots && running !== null && slots <= MOST_SLOTS_DRAWN ? Array.from({ length: slots }, (_, i) => h("i", { class: i < running && "busy" })) : [];
  return tile("Running", [approx(count(running), status.running_source === "estimated"), h("span", { class: "slots", "aria-hidden": "true" }, boxes)],
    slots ? `of ${plural(slots, "slot")}, ` : "", sourceNote(status, status.running_source));
}

/** Our own count leads where there is one, since it is never stale. @param {Present} present */
function waitingTile({ status, queue, gate }) {
  const waiting = queue?.now ?? status.waiting;
  const figure = h("span", { class: Boolean(waiting) && "warm" }, approx(count(waiting), !queue && status.waiting_source === "estimated"));
  const atGate = gate && h("small", {}, `+ ${count(gate.now)} at the gate`);
  if (!queue) return tile("Waiting", [figure, atGate], sourceNote(status, status.waiting_source));
  return tile("Waiting", [figure, atGate], `1 min peak ${count(queue.peak)}`, status.waiting_source === "server" && `, scraped ${count(status.waiting)}`);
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
    status.state === "down" && banner("bad", "The model server is down.", status.problem ?? "waitscope doctor can say why."),
    status.state !== "down" && status.problem && banner("warn", "The server's own figures are missing.", status.problem),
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
    h("a", { href: "metrics" }, "Metrics"),
  ];
}

/** @param {RequestRecord} request */
export function cancelButton(request) {
  const what = `${request.key ?? "a client"}'s request${request.model ? ` to ${request.model}` : ""}`;
  return h("button", { class: "small", "data-action": "cancel", "data-request": request.id, "data-what": what, "aria-label": `Cancel ${what}` }, "Cancel");
}

/** @param {Present} present */
export function inFlight({ requests, in_flight: level }) {
  const rows = requests.map((request) => h("li", { "data-id": request.id },
    h("a", { class: "row", href: href({ request: request.id }) },
      h("span", { class: "who" }, name(request.key, "no key"), request.user && h("span", { class: "muted" }, name(request.user))),
      request.phase ? h("span", { class: "doing" }, swatch(request.phase, segments(request).some(({ phase, estimated }) => estimated && phase === request.phase)), PHASES[request.phase].label) : outcomeBadge(request),
      h("span", { class: "number" }, duration(request.e2e_ms))),
    cancelButton(request)));
  const summary = level.now > requests.length + 1 ? `the oldest ${count(requests.length)} of ${count(level.now)}` : `${count(requests.length)} now`;
  return [
    h("header", {}, h("h2", {}, "In flight"), h("div", { class: "summary" }, `${summary}, 1 min peak ${count(level.peak)}`)),
    h("div", { class: "scroller" }, rows.length ? h("ul", { class: "rows" }, rows) : empty("Nothing in flight", "Requests show here while they wait and run.")),
  ];
}
