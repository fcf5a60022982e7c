// The chart's card, and what the pointer and the keyboard do in it.

import { DOT_KINDS, LEFT, RIGHT, frameOf, queueLane, waitLane } from "./chart.js";
import { byId, empty, h, name, render } from "./dom.js";
import { count, duration, moment } from "./format.js";
import { currentView, fixed, go } from "./view.js";

/** @import {Frame, Point} from "./chart.js" */

const REACH = 22; // how near the pointer must be to a dot, in pixels
const CHANGE_REACH = 5;
const DRAG = 8;

const chart = byId("chart");
const plot = byId("chart-plot");
const tip = byId("chart-tip");
const mark = byId("chart-mark");
const brush = byId("chart-brush");

/** @type {{timeline: Timeline, frame: Frame, points: Point[]} | undefined} */
let drawn;
/** @type {Point | undefined} the dot under the pointer or the keyboard */
let current;
/** @type {number | undefined} */
let dragFrom;
let hovering = false;

/** Whether a redraw now would move a dot from under the pointer. */
export const chartInUse = () => dragFrom !== undefined || (hovering && current !== undefined);

/** How many buckets the chart has room for. */
export const chartBuckets = () => Math.min(Math.max(Math.round(chart.clientWidth / 2), 150), 600);

/** @param {Node} content what to show in place of a chart */
export function drawNoChart(content) {
  drawn = undefined;
  point(undefined);
  render(plot, content);
}

/** @param {Overview} overview @param {WhatIf} [replay] */
export function drawChart({ timeline, report, loadedAt }, replay) {
  if (Date.parse(timeline.from) > loadedAt) {
    drawNoChart(empty("This range has not begun", "It lies in the future, by waitscope's clock."));
    return;
  }
  const frame = frameOf(timeline, chart.clientWidth, loadedAt, report);
  const { points, nodes } = waitLane(timeline, frame, currentView(), replay);
  drawn = { timeline, frame, points };
  render(plot, nodes, queueLane(timeline, frame, report.queue.episodes, currentView()));
  if (current) point(points.find(({ dot }) => dot.id === current?.dot.id));
}

const laneTop = () => (document.getElementById("wait-lane")?.getBoundingClientRect().top ?? 0) - chart.getBoundingClientRect().top;

/** @param {Frame} frame @param {number} x */
const timeAt = (frame, x) => frame.from + ((x - LEFT) / (frame.width - LEFT - RIGHT)) * (frame.to - frame.from);

/** @param {number} x @param {number} y @param {...(Node | false)} lines */
function showTip(x, y, ...lines) {
  render(tip, lines);
  tip.hidden = false;
  const left = x + 16 + tip.offsetWidth > chart.clientWidth ? x - 16 - tip.offsetWidth : x + 16;
  tip.style.translate = `${Math.max(left, 0)}px ${Math.max(y - tip.offsetHeight / 2, 0)}px`;
}

/** @param {Point | undefined} target */
function point(target) {
  current = target;
  tip.hidden = mark.hidden = !target;
  if (!target) return;
  const { dot, x } = target;
  const y = target.y + laneTop();
  mark.style.translate = `${x}px ${y}px`;
  showTip(x, y, h("div", {}, `${DOT_KINDS[dot.kind]} `, h("b", {}, duration(dot.ms))),
    h("div", { class: "muted" }, name(dot.key, "no key"), ` at ${moment(Date.parse(dot.time))}`));
}

/** @param {number} x @param {number} y */
function describeQueue(x, y) {
  if (!drawn) return;
  const { timeline, frame } = drawn;
  const time = timeAt(frame, x);
  const i = Math.floor((time - frame.from) / timeline.bucket_ms);
  const line = (/** @type {string} */ label, /** @type {Series} */ series) => h("div", {}, `${label} `, h("b", {}, count(series[i])));
  showTip(x, y, line("Waiting, by our count", timeline.queue), timeline.gate[i] != null && line("At the gate", timeline.gate),
    line("Waiting, as scraped", timeline.server_waiting), line("Running, as scraped", timeline.server_running),
    h("div", { class: "muted" }, `Peaks over ${duration(timeline.bucket_ms)} at ${moment(time)}`));
}

/** Tells whether any change is marked there. @param {number} x @param {number} y */
function describeChanges(x, y) {
  const frame = drawn?.frame;
  const near = frame?.changes.filter(({ time }) => Math.abs(frame.x(time) - x) <= CHANGE_REACH).slice(-3) ?? [];
  if (near.length) showTip(x, y, ...near.map(({ time, text }) => h("p", {}, h("b", {}, moment(time)), " ", h("bdi", {}, text))));
  return near.length > 0;
}

/** @param {PointerEvent} event */
function position(event) {
  const box = chart.getBoundingClientRect();
  return { x: Math.min(Math.max(event.clientX - box.left, LEFT), box.width - RIGHT), y: event.clientY - box.top };
}

/** @param {PointerEvent} event */
function hover(event) {
  const { x, y } = position(event);
  const top = laneTop();
  const distance = (/** @type {Point} */ other) => Math.hypot(other.x - x, other.y + top - y);
  point(drawn?.points.filter((other) => distance(other) < REACH).sort((a, b) => distance(a) - distance(b))[0]);
  chart.classList.toggle("pointing", Boolean(current));
  if (current || describeChanges(x, y)) return;
  if (event.clientY > (document.getElementById("queue-lane")?.getBoundingClientRect().top ?? Infinity)) describeQueue(x, y);
}

function endDrag() {
  dragFrom = undefined;
  brush.hidden = true;
}

chart.addEventListener("pointerdown", (event) => {
  if (!drawn || event.button !== 0) return;
  dragFrom = position(event).x;
  chart.setPointerCapture(event.pointerId);
  hover(event);
});

chart.addEventListener("pointermove", (event) => {
  hovering = true;
  const { x } = position(event);
  if (dragFrom === undefined || (brush.hidden && Math.abs(x - dragFrom) < DRAG)) return hover(event);
  point(undefined);
  brush.hidden = false;
  brush.style.cssText = `left:${Math.min(x, dragFrom)}px;width:${Math.abs(x - dragFrom)}px;top:${laneTop()}px`;
});

chart.addEventListener("pointerup", (event) => {
  const [from, to, dragged] = [dragFrom, position(event).x, !brush.hidden];
  endDrag();
  if (!drawn || from === undefined) return;
  if (dragged) go(fixed(timeAt(drawn.frame, Math.min(from, to)), timeAt(drawn.frame, Math.max(from, to))));
  else if (current) go({ request: current.dot.id });
});

chart.addEventListener("pointercancel", endDrag);
chart.addEventListener("blur", () => point(undefined));
chart.addEventListener("pointerleave", () => {
  hovering = false;
  point(undefined);
});

chart.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && current) return go({ request: current.dot.id });
  const step = /** @type {Record<string, number>} */ ({ ArrowLeft: -1, ArrowRight: 1, ArrowDown: -1, ArrowUp: 1 })[event.key];
  if (!drawn || !step || event.altKey || event.metaKey) return;
  event.preventDefault();
  hovering = false;
  const byWait = event.key === "ArrowUp" || event.key === "ArrowDown";
  const order = byWait ? drawn.points.toSorted((a, b) => a.dot.ms - b.dot.ms) : drawn.points;
  const from = current ?? order.find(({ dot }) => dot.id === currentView().request);
  point(from ? order[order.indexOf(from) + step] ?? from : order.at(-1));
  byId("chart-speech").textContent = current ? tip.innerText : "";
});
