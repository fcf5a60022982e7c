// The list of finished requests, each a bar coloured by phase.

import { roundStep, timeTicks } from "./axis.js";
import { byId, h, name, render } from "./dom.js";
import { UNKNOWN, clock, day, duration, sameDay } from "./format.js";
import { PHASES, PHASE_ORDER, bar, endOf, outcomeBadge, segments, startOf, swatch } from "./phases.js";
import { choice } from "./range.js";
import { currentView, go, href } from "./view.js";

/** @import {View} from "./view.js" */

const OUTCOMES = [["ok", "Ended well"], ["abandoned", "Gave up waiting"], ["cancelled", "Cancelled"], ["error", "Failed"], ["timeout", "Timed out"], ["rejected", "Refused"]];

/** @param {RequestRecord[]} requests */
function extentOf(requests) {
  const from = Math.min(...requests.map(startOf));
  return { from, length: Math.max(Math.max(...requests.map(endOf)) - from, 1) };
}

/** Clock time shows who overlapped whom, but leaves slivers where requests are far apart. @param {RequestRecord[]} requests */
export function bestAlignment(requests) {
  const longest = Math.max(...requests.map((request) => request.e2e_ms));
  return currentView().sort !== "slowest" && longest > extentOf(requests).length / 12 ? "clock" : "arrival";
}

/** @param {number} from @param {number} length @param {boolean} onClock */
function axis(from, length, onClock) {
  const parts = Math.max(Math.floor(byId("waterfall").clientWidth / 160), 3);
  const step = roundStep(length, parts);
  const ticks = onClock
    ? timeTicks(from, from + length, parts).map(({ time, label }) => ({ at: (time - from) / length, label }))
    : Array.from({ length: Math.floor(length / step) + 1 }, (_, i) => ({ at: (i * step) / length, label: i ? duration(i * step) : "0" }));
  return h("span", { class: "axis" }, ticks.filter(({ at }) => at < 0.88).map(({ at, label }) => h("span", { style: `left:${(100 * at).toFixed(2)}%` }, label)));
}

/** @param {RequestRecord} request @param {Node} track @param {boolean} withModel */
function row(request, track, withModel) {
  const chosen = request.id === currentView().request;
  const aside = request.user ?? (request.operation ? withModel && request.model : request.path);
  const time = startOf(request);
  const firstToken = request.ttft_ms === undefined ? null : h("span", {}, duration(request.ttft_ms));
  const badge = outcomeBadge(request);
  return h("li", { "data-id": request.id }, h("a", { class: "row", href: href({ request: request.id }), "aria-current": chosen && "true" },
    h("span", { class: "when muted" }, !sameDay(time, Date.now()) && h("small", {}, `${day(time)} `), clock(time)),
    h("span", { class: "who" }, name(request.key, "no key"), aside && h("span", { class: "muted" }, name(aside))),
    track,
    h("span", { class: "first number" }, badge, firstToken ?? (!badge && h("span", { class: "unknown", title: "Only a stream has a first token" }, UNKNOWN))),
    h("span", { class: "total number muted" }, duration(request.e2e_ms))));
}

/** @param {RequestRecord[]} requests @param {string} alignment */
export function waterfall(requests, alignment) {
  const onClock = alignment === "clock";
  const { from, length } = onClock ? extentOf(requests) : { from: 0, length: Math.max(...requests.map((request) => request.e2e_ms), 1) };
  const severalModels = new Set(requests.flatMap((request) => request.model ?? [])).size > 1;
  return [
    h("div", { class: "row head", "aria-hidden": "true" }, h("span", { class: "when" }, "Arrived"), h("span", { class: "who" }, "Key"),
      axis(from, length, onClock), h("span", { class: "first number" }, "First token"), h("span", { class: "total number" }, "Total")),
    h("ol", { class: "rows" }, requests.map((request) =>
      row(request, bar(segments(request), onClock ? startOf(request) - from : 0, length), severalModels))),
  ];
}

/** @param {RequestRecord[]} requests @param {string} alignment */
export function drawListControls(requests, alignment) {
  const slowest = currentView().sort === "slowest";
  const all = requests.flatMap((request) => segments(request).filter((segment) => segment.ms > request.e2e_ms / 50));
  render(byId("legend"),
    PHASE_ORDER.filter((phase) => all.some((segment) => segment.phase === phase))
      .map((phase) => h("span", { title: PHASES[phase].meaning }, swatch(phase), PHASES[phase].label)),
    all.some((segment) => segment.estimated) && h("span", {}, swatch("other", true), "Estimated"));
  render(byId("requests-order"),
    h("div", { class: "segments", role: "group", "aria-label": "Order" },
      choice("Newest", { sort: "", align: "" }, !slowest), choice("Longest wait", { sort: "slowest", align: "" }, slowest)),
    h("div", { class: "segments", role: "group", "aria-label": "Bars start at" },
      choice("Clock time", { align: "clock" }, alignment === "clock"), choice("From arrival", { align: "arrival" }, alignment !== "clock")));
}

/** @param {keyof View} field @param {string} all @param {string[][]} options each a value and perhaps a label */
function drawFilter(field, all, options) {
  const select = byId(`filter-${field}`, HTMLSelectElement);
  const value = currentView()[field];
  if (select === document.activeElement && select.value === value) return; // its list may be open
  const listed = value && !options.some(([option]) => option === value) ? [[value], ...options] : options;
  select.replaceChildren(...[["", all], ...listed].map(([option = "", label = option]) => new Option(label, option)));
  select.value = value;
  select.hidden = listed.length === 0;
  select.classList.toggle("set", Boolean(value));
  select.onchange = () => go({ [field]: select.value });
}

/** @param {WaitReport | undefined} report */
export function drawFilters(report) {
  const names = (/** @type {Usage[]} */ usage = []) => usage.filter((row) => row.name && !row.rest).map((row) => row.name).sort().map((text) => [text]);
  drawFilter("key", "All keys", names(report?.keys));
  drawFilter("user", "All users", names(report?.users));
  drawFilter("model", "All models", names(report?.models));
  drawFilter("outcome", "All outcomes", OUTCOMES);
}
