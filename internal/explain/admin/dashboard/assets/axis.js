// Round values for the axes.

import { DAY, HOUR, MINUTE, SECOND, clock, day } from "./format.js";

const STEPS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500,
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * SECOND, n * MINUTE]),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 28, 91, 364].map((n) => n * DAY),
].sort((a, b) => a - b);

/** The shortest round length of time that cuts length into no more than that many parts. @param {number} length @param {number} parts */
export function roundStep(length, parts) {
  return STEPS.find((step) => length / step <= parts) ?? length / parts;
}

/** Round local times within a range. @param {number} from @param {number} to @param {number} most */
export function timeTicks(from, to, most) {
  const step = roundStep(to - from, most);
  const offset = (/** @type {number} */ time) => new Date(time).getTimezoneOffset() * MINUTE;
  const ticks = [];
  for (let local = Math.ceil((from - offset(from)) / step) * step; local + offset(from) <= to; local += step) {
    const time = local + offset(step >= HOUR ? local + offset(from) : from);
    ticks.push({ time, label: tickLabel(time, step) });
  }
  return ticks;
}

/** @param {number} time @param {number} step */
function tickLabel(time, step) {
  const text = clock(time);
  if (step < SECOND) return `${text}.${String(time % SECOND).padStart(3, "0").slice(0, step < 100 ? 3 : 1)}`;
  if (step < MINUTE) return text;
  return step >= DAY || text === "00:00:00" ? day(time) : text.slice(0, 5);
}

const WAITS = [0.1, 0.3, 1, 3, 10, 30, 100, 300, SECOND, 3 * SECOND, 10 * SECOND, 30 * SECOND, 2 * MINUTE, 5 * MINUTE, 20 * MINUTE, HOUR, 4 * HOUR, DAY];

/** Round waits for a logarithmic axis, from one below the least to one above the most. @param {number} least @param {number} most */
export function waitTicks(least, most) {
  const above = WAITS.findIndex((ms) => ms >= most);
  const last = above < 0 ? WAITS.length - 1 : Math.max(above, 2);
  const first = Math.min(Math.max(WAITS.findLastIndex((ms) => ms <= least), 0), last - 2);
  return WAITS.slice(first, last + 1);
}

/** An even round count that is at least most, so that its half is whole too. @param {number} most */
export function countCeiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  const round = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((n) => Math.round(n * power));
  return round.find((n) => n >= most && n % 2 === 0) ?? most;
}
