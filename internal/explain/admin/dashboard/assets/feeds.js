// What the page asks for, and how often.

import { call, now, setClock } from "./api.js";
import { Feed } from "./feed.js";
import { MINUTE, SECOND } from "./format.js";
import { chartBuckets } from "./timeline.js";
import { currentView, iso, rangeOf } from "./view.js";

const FIRST_ROWS = 25;
export const MOST_ROWS = 800;

/** Fires an event named for a feed whenever it has news. */
export const news = new EventTarget();

let rows = FIRST_ROWS;
let listed = "";

/** @param {string} name */
const announce = (name) => () => news.dispatchEvent(new Event(name));

/** A past range is asked for again only while requests that arrived in it may still end. */
function rangeInterval() {
  const { from, to, live } = rangeOf(currentView(), now());
  const changing = live || to > now() - 5 * SECOND || Boolean(feeds.overview.value?.report.unfinished);
  return changing ? Math.min(Math.max((to - from) / 300, 2 * SECOND), MINUTE) : Infinity;
}

/** @param {AbortSignal} signal */
async function loadOverview(signal) {
  const range = rangeOf(currentView(), now());
  const buckets = chartBuckets();
  // A live range moves by whole buckets, or their peaks would flicker as it slides.
  const bucket = (range.to - range.from) / buckets;
  const shift = range.live ? Math.ceil(range.to / bucket) * bucket - range.to : 0;
  const query = { from: iso(Math.max(range.from + shift, 0)), to: iso(range.to + shift) };
  /** @type {[Timeline, WaitReport]} */
  const [timeline, report] = await Promise.all([call("timeline", { query: { ...query, buckets }, signal }), call("report", { query, signal })]);
  return { timeline, report };
}

/** @param {AbortSignal} signal @returns {Promise<RequestPage>} */
function loadList(signal) {
  const view = currentView();
  const { from, to } = rangeOf(view, now());
  const { key, user, model, outcome, sort } = view;
  return call("requests", { query: { from: iso(Math.max(from, 0)), to: iso(to), key, user, model, outcome, sort, limit: rows }, signal });
}

/** @param {AbortSignal} signal */
async function loadPresent(signal) {
  /** @type {Present} */
  const present = await call("now", { signal });
  setClock(present.time);
  return present;
}

/** @param {AbortSignal} signal */
async function loadRecent(signal) {
  /** @type {[WaitReport, Extent]} */
  const [report, extent] = await Promise.all([call("report", { query: { since: "5m" }, signal }), call("history", { signal })]);
  return { report, extent };
}

/** @param {AbortSignal} signal @returns {Promise<Detail>} */
const loadDetail = (signal) => call(`requests/${encodeURIComponent(currentView().request)}`, { signal });

export const feeds = {
  present: new Feed(loadPresent, () => SECOND, announce("present")),
  recent: new Feed(loadRecent, () => 4 * SECOND, announce("recent")),
  overview: new Feed(loadOverview, /** @returns {number} */ () => rangeInterval(), announce("overview")),
  list: new Feed(loadList, /** @returns {number} */ () => rangeInterval(), announce("list")),
  detail: new Feed(loadDetail, ({ request }) => (request.outcome ? Infinity : SECOND), announce("detail")),
};

/** Points the feeds at the current view. Those that it does not affect carry on undisturbed. */
export function follow() {
  const { last, from, to, key, user, model, outcome, sort, request } = currentView();
  const list = JSON.stringify([last, from, to, key, user, model, outcome, sort]);
  if (list !== listed) [listed, rows] = [list, FIRST_ROWS];
  feeds.recent.ask("");
  feeds.overview.ask(JSON.stringify([last, from, to]));
  feeds.list.ask(list);
  feeds.detail.ask(request || undefined);
}

export function showMore() {
  rows = Math.min(rows * 2, MOST_ROWS);
  feeds.list.refresh();
}
