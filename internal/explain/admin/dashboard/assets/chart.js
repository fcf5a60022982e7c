// Draws the time axis: a dot for each request's wait, above the queue.

import { countCeiling, timeTicks, waitTicks } from "./axis.js";
import { h, name, svg } from "./dom.js";
import { count, duration } from "./format.js";

export const LEFT = 50;
export const RIGHT = 6;
const PAD = 9;
const AXIS = 24;

/** @typedef {{upstream: string, instance: string}} Scope */
/** @typedef {{dot: Dot, x: number, y: number}} Point */
/** @typedef {{width: number, from: number, to: number, gaps: {from: number, to: number}[], changes: {time: number, text: string}[], x: (time: number) => number, ticks: ReturnType<typeof timeTicks>}} Frame */

/** @type {Record<Dot["kind"], string>} */
export const DOT_KINDS = { ttft: "First token", unstreamed: "Unstreamed, until decode", waiting: "No output yet", abandoned: "Gave up" };

/** The axis ends at the present, although the last bucket may not. @param {Timeline} timeline @param {number} width @param {number} now @param {WaitReport} report @returns {Frame} */
export function frameOf(timeline, width, now, report) {
  const from = Date.parse(timeline.from);
  const to = Math.max(Math.min(Date.parse(timeline.to), now), from + 1);
  const plot = width - LEFT - RIGHT;
  const gaps = report.uncovered.map((gap) => ({ from: Math.max(Date.parse(gap.from), from), to: Math.min(Date.parse(gap.to), to) })).filter((gap) => gap.from < gap.to);
  const changes = report.changes.map(({ time, text }) => ({ time: Date.parse(time), text })).filter(({ time }) => time >= from && time <= to);
  return { width, from, to, gaps, changes, x: (time) => LEFT + ((time - from) / (to - from)) * plot, ticks: timeTicks(from, to, Math.max(plot / 85, 3)) };
}

/** @param {number} n */
const px = (n) => n.toFixed(1);

/** @param {Dot["kind"]} kind @param {number} x @param {number} y @param {number} r */
function shape(kind, x, y, r) {
  if (kind === "abandoned") return `M${px(x - r)} ${px(y - r)}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`;
  if (kind === "unstreamed") return `M${px(x)} ${px(y - r - 1)}l${r + 1} ${r + 1}l${-r - 1} ${r + 1}l${-r - 1} ${-r - 1}z`;
  return `M${px(x - r)} ${px(y)}a${r} ${r} 0 0 0 ${2 * r} 0a${r} ${r} 0 0 0 ${-2 * r} 0`;
}

/** @param {Frame} frame @param {{y: number, label: string}[]} levels @param {number} bottom */
function grid(frame, levels, bottom) {
  return svg("g", { class: "grid" },
    frame.gaps.map(({ from, to }) => svg("rect", { class: "uncovered", x: px(frame.x(from)), y: PAD, width: px(frame.x(to) - frame.x(from)), height: bottom - PAD })),
    svg("path", { d: levels.map(({ y }) => `M${LEFT} ${Math.round(y) + 0.5}H${frame.width - RIGHT}`).join("") }),
    svg("path", { class: "faint", d: frame.ticks.map(({ time }) => `M${Math.round(frame.x(time)) + 0.5} ${PAD}V${bottom}`).join("") }),
    svg("path", { class: "change", d: frame.changes.map(({ time }) => `M${px(frame.x(time))} 0V${bottom}`).join("") }),
    levels.map(({ y, label }) => svg("text", { x: LEFT - 8, y: px(y + 4), "text-anchor": "end" }, label)));
}

/** @param {string | import("./dom.js").Child[]} label @param {string} className @param {string} d */
function legendItem(label, className, d) {
  return h("span", {}, svg("svg", { width: 14, height: 12, "aria-hidden": "true" }, svg("path", { class: className, d })), label);
}

/** The longest predicted wait in each stretch of the frame, if one set-up was replayed. @param {Frame} frame @param {WhatIf} [replay] */
function predictedWaits(frame, replay) {
  const series = replay?.setups.length === 1 && replay.setups[0]?.predicted.timeline;
  if (!series) return [];
  const [from, to] = [Date.parse(replay.from), Date.parse(replay.to)];
  const x = (/** @type {number} */ i) => Math.min(Math.max(frame.x(from + ((to - from) * i) / series.length), LEFT), frame.width - RIGHT);
  return series.flatMap((ms, i) => (ms !== null && x(i) < x(i + 1) ? [{ ms, from: x(i), to: x(i + 1) }] : []));
}

/**
 * @param {Timeline} timeline
 * @param {Frame} frame
 * @param {{key: string, request: string}} chosen the key to bring forward, and the request to ring
 * @param {WhatIf} [replay] to draw over the real waits
 */
export function waitLane(timeline, frame, chosen, replay) {
  const height = frame.width < 520 ? 150 : 180;
  const predicted = predictedWaits(frame, replay);
  const setUp = predicted.length ? replay?.setups[0] : undefined;
  const waits = [...timeline.dots, ...predicted].map(({ ms }) => ms);
  const ticks = waits.length ? waitTicks(waits.reduce((a, b) => Math.min(a, b)), waits.reduce((a, b) => Math.max(a, b))) : waitTicks(100, 3000);
  const [low, high] = [Math.log(ticks[0] ?? 1), Math.log(ticks.at(-1) ?? 1)];
  const y = (/** @type {number} */ ms) => height - PAD - Math.min(Math.max((Math.log(ms) - low) / (high - low), 0), 1) * (height - 2 * PAD);
  const points = timeline.dots.map((dot) => ({ dot, x: Math.min(Math.max(frame.x(Date.parse(dot.time)), LEFT), frame.width - RIGHT), y: y(dot.ms) }));
  const kinds = /** @type {Dot["kind"][]} */ (Object.keys(DOT_KINDS));
  const radius = points.length > 1000 ? 2 : points.length > 250 ? 2.5 : 3.25;
  const isDim = (/** @type {Point} */ point) => Boolean(chosen.key) && point.dot.key?.toLowerCase() !== chosen.key.toLowerCase();
  const layers = [true, false].flatMap((dim) => kinds.map((kind) => svg("path", {
    class: `dot ${kind}${dim ? " dim" : ""}`,
    d: points.filter((point) => point.dot.kind === kind && isDim(point) === dim).map((point) => shape(kind, point.x, point.y, radius)).join(""),
  })));
  const ringed = points.find((point) => point.dot.id === chosen.request);
  const levels = ticks.filter((_, i) => ticks.length <= 7 || (ticks.length - i) % 2).map((ms) => ({ y: y(ms), label: duration(ms) }));
  const shown = kinds.filter((kind) => kind === "ttft" || kind === "abandoned" || points.some((point) => point.dot.kind === kind));
  return {
    points,
    nodes: [
      h("div", { class: "legend" }, h("b", {}, "Each request's wait"),
        shown.map((kind) => legendItem(DOT_KINDS[kind], `dot ${kind}`, shape(kind, 7, 6, 3.25))),
        setUp && legendItem(["Longest with\u00a0", name(setUp.name), !setUp.trusted && "\u00a0(not trusted)"], "predicted", "M2 6h10"),
        frame.changes.length > 0 && legendItem("A change", "change", "M7 0v12"),
        frame.gaps.length > 0 && legendItem("Not in the history", "uncovered", "M1 2h12v9h-12z"),
        h("span", { class: "aside" }, timeline.thinned ? "Thinned, keeping the slowest" : "Drag to zoom, choose a dot to open it")),
      svg("svg", { id: "wait-lane", width: frame.width, height, "aria-hidden": "true" },
        grid(frame, levels, height - PAD), layers,
        setUp && svg("path", { class: "predicted", d: predicted.map(({ ms, from, to }) => `M${px(from)} ${px(y(ms))}H${px(to)}`).join("") }),
        !points.length && svg("text", { class: "nothing", x: (LEFT + frame.width) / 2, y: height / 2 + 4, "text-anchor": "middle" }, "No waits in this range"),
        ringed && svg("circle", { class: "ring", cx: px(ringed.x), cy: px(ringed.y), r: 8 })),
    ],
  };
}

/** @param {Series} series */
const known = (series) => series.some((value) => value !== null);

/** The area under a series, with gaps where it is not known. @param {Series} series @param {(i: number) => number} x @param {(n: number) => number} y */
function steps(series, x, y) {
  return series.map((value, i) => {
    if (value === null) return "";
    const start = (series[i - 1] ?? null) === null ? `M${px(x(i))} ${px(y(0))}` : "";
    const end = (series[i + 1] ?? null) === null ? `V${px(y(0))}` : "";
    return `${start}V${px(y(value))}H${px(x(i + 1))}${end}`;
  }).join("");
}

/** Queues of several servers or proxies are not added up, which the legend must say. @param {Timeline} timeline @param {Scope} scope */
function highestOf({ upstreams, instances }, scope) {
  const among = [
    !scope.upstream && upstreams.length > 1 && `${upstreams.length} servers`,
    !scope.instance && instances.length > 1 && `${instances.length} proxies`,
  ].filter(Boolean);
  return among.length > 0 && h("span", {}, `The highest of ${among.join(" and ")}`);
}

/** @param {Timeline} timeline @param {Frame} frame @param {Episode[]} episodes @param {Scope} scope */
export function queueLane(timeline, frame, episodes, scope) {
  const bottom = frame.width < 520 ? 84 : 100;
  const top = countCeiling(Math.max(...[timeline.queue, timeline.gate, timeline.server_waiting].flat().map((n) => n ?? 0)));
  const y = (/** @type {number} */ n) => bottom - (n / top) * (bottom - PAD);
  const x = (/** @type {number} */ i) => Math.min(frame.x(frame.from + i * timeline.bucket_ms), frame.width - RIGHT);
  const estimated = timeline.queue_estimated ? " estimated" : "";
  const readings = timeline.server_waiting.map((n, i) => (n === null ? "" : `M${px((x(i) + x(i + 1)) / 2)} ${px(y(n))}h0`)).join("");
  const dense = timeline.server_waiting.filter((n) => n !== null).length > frame.width / 8;
  const missed = episodes.filter((episode) => episode.seen_by_scrape === false && episode.gate_ms < episode.waited_ms / 2)
    .map((episode) => ({ x: frame.x(Date.parse(episode.start) + episode.length_ms / 2), y: Math.max(y(episode.peak) - 4, 6) }))
    .filter((mark) => mark.x >= LEFT && mark.x <= frame.width - RIGHT);
  const pointer = (/** @type {{x: number, y: number}} */ at) => `M${px(at.x)} ${px(at.y)}l-4 -6h8z`;
  const block = "M1 2h12v9h-12z";
  const labelled = frame.ticks.filter(({ time }) => frame.x(time) < frame.width - 26);
  return [
    h("div", { class: "legend" }, h("b", {}, "Requests waiting"),
      known(timeline.queue) ? legendItem(estimated ? "Our count, with estimates" : "Our count", `area queue${estimated}`, block) : h("span", { class: "unknown" }, "Our count: not known"),
      known(timeline.gate) && legendItem("At the gate", "area gate", block),
      readings ? legendItem("The server's gauge, as scraped", "gauge", "M2 6h0m5 0h0m5 0h0") : h("span", { class: "unknown" }, "The server's gauge: not scraped"),
      missed.length > 0 && legendItem("No scrape saw it", "missed", pointer({ x: 7, y: 9 })),
      highestOf(timeline, scope)),
    svg("svg", { id: "queue-lane", width: frame.width, height: bottom + AXIS, "aria-hidden": "true" },
      svg("pattern", { id: "stripes", width: 5, height: 5, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" }, svg("rect", { width: 2.5, height: 5 })),
      grid(frame, [0, top / 2, top].map((n) => ({ y: y(n), label: count(n) })), bottom),
      svg("path", { class: "area gate", d: steps(timeline.gate, x, y) }),
      svg("path", { class: `area queue${estimated}`, d: steps(timeline.queue, x, y) }),
      svg("path", { class: dense ? "gauge dense" : "gauge", d: readings }),
      svg("path", { class: "missed", d: missed.map(pointer).join("") }),
      svg("g", { class: "grid" }, labelled.map(({ time, label }) => svg("text", { x: px(frame.x(time)), y: bottom + 18, "text-anchor": "middle" }, label)))),
  ];
}
