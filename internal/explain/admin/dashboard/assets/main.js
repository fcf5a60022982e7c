// Joins the feeds to the parts of the page that show them.

import { askToCancel, signIn } from "./access.js";
import { now, session } from "./api.js";
import { attended, onAction, toast } from "./controls.js";
import { describe } from "./detail.js";
import { byId, empty, h, render } from "./dom.js";
import { MOST_ROWS, feeds, follow, news, showMore } from "./feeds.js";
import { MINUTE, clock, moment } from "./format.js";
import { banner, footer, inFlight, serverLine, tiles, troubles } from "./now.js";
import { endOf, startOf } from "./phases.js";
import { drawRange } from "./range.js";
import { episodes, findings, heading, phases, rangeSummary, usage } from "./report.js";
import { chartInUse, drawChart, drawNoChart } from "./timeline.js";
import { around, currentView, fixed, href, navigate, rangeOf } from "./view.js";
import { bestAlignment, drawFilters, drawListControls, waterfall } from "./waterfall.js";

const main = byId("main");
const panel = byId("detail");
const canHover = matchMedia("(hover: hover)");

/** @type {string | undefined} the waterfall's own choice, which holds until the view changes */
let alignment;
/** @type {Element | null} where the focus goes back to when the request is closed */
let opener = null;
// Whether the next news answers a change of the view, and is not just a refresh.
let listIsNew = true;
let detailIsNew = true;
let cancelled = ""; // its row must go, even from under the pointer

/** What stands in for a feed that has no value. @param {{error?: Error}} feed */
function placeholder({ error }) {
  return error ? empty("This cannot be shown", error.message) : h("div", { class: "empty loading" }, "Loading…");
}

/** Whether someone is about to choose a row, so that rows must not move. @param {HTMLElement} list */
function aimedAt(list) {
  return attended() && Boolean(list.querySelector(canHover.matches ? ".rows:hover, .rows :focus-visible" : ".rows :focus-visible"));
}

function drawPresent() {
  const { value: present, error } = feeds.present;
  const stale = present ? `What is shown is from ${clock(Date.parse(present.time))}. ` : "";
  const failed = [feeds.overview, feeds.list].find((feed) => feed.error && feed.value)?.error;
  main.classList.toggle("offline", Boolean(error));
  byId("sign-out").hidden = !session.key;
  render(byId("server"), serverLine(error ? undefined : present?.status));
  render(byId("banners"),
    error ? banner("bad", error.message, `${stale}Check that it is running. This page keeps trying.`) : present && troubles(present),
    !error && failed && banner("warn", "The history shown is out of date.", failed.message));
  drawRange();
  if (!present) return;
  render(byId("now"), tiles(present, feeds.recent.error ? undefined : feeds.recent.value?.report));
  render(byId("footer"), footer(present, feeds.recent.value?.extent));
  const held = aimedAt(byId("flight")) && !byId("flight").querySelector(`[data-id="${CSS.escape(cancelled)}"]`);
  byId("flight").classList.toggle("held", held);
  if (!held) render(byId("flight"), inFlight(present));
}

function drawOverview() {
  const { value, outdated } = feeds.overview;
  const cards = { findings, phases, episodes, usage };
  for (const id of ["timeline", ...Object.keys(cards)]) byId(id).classList.toggle("outdated", outdated);
  for (const [id, card] of Object.entries(cards)) {
    render(byId(id), value ? card(value.report) : [heading(byId(id).ariaLabel ?? ""), placeholder(feeds.overview)]);
  }
  render(byId("timeline-summary"), value && rangeSummary(value.report));
  drawFilters(value?.report);
  if (value) drawChart(value.timeline, value.report.queue.episodes);
  else drawNoChart(placeholder(feeds.overview));
}

function noRequests() {
  const { key, user, model, outcome } = currentView();
  const last = Date.parse(feeds.recent.value?.extent.to ?? "");
  if (key || user || model || outcome) {
    return empty("No request matches", h("a", { href: href({ key: "", user: "", model: "", outcome: "" }) }, "Clear the filters"), " or choose a longer range.");
  }
  if (last) {
    return empty("No request ended in this range", `The latest ended at ${moment(last)}. `, h("a", { href: href(fixed(last - 14 * MINUTE, last + MINUTE)) }, "Go there"));
  }
  return empty("No requests yet", "Point a client at waitscope's --listen address in place of the server's, and each request shows here as it ends. To look round first, run ",
    h("code", {}, "waitscope demo"), ".");
}

function drawList() {
  const { value: page, outdated } = feeds.list;
  const requests = page?.requests ?? [];
  if (requests.length > 1 && !outdated) alignment ??= bestAlignment(requests);
  const align = currentView().align || alignment || "arrival";
  const more = requests.length < MOST_ROWS ? h("button", { "data-action": "more" }, "Show more") : "Choose a shorter range to see the rest.";
  byId("requests").classList.remove("held");
  byId("waterfall").classList.toggle("outdated", outdated);
  drawListControls(requests, align);
  if (!page) render(byId("waterfall"), placeholder(feeds.list));
  else if (!requests.length) render(byId("waterfall"), noRequests());
  else render(byId("waterfall"), waterfall(requests, align), page.next && h("p", { class: "more hint" }, more));
}

function drawDetail() {
  const { value, error, outdated } = feeds.detail;
  const missing = error?.code === "request_not_found" && empty("No such request", error.message);
  byId("detail-body").classList.toggle("outdated", outdated);
  render(byId("detail-body"), value ? describe(value) : missing || placeholder(feeds.detail));
}

function togglePanel() {
  const open = Boolean(currentView().request) && !main.hidden;
  const covers = open && matchMedia("(max-width: 760px)").matches;
  const changed = panel.hidden === open;
  const hadFocus = panel.contains(document.activeElement);
  if (changed && open) opener = document.activeElement;
  panel.hidden = !open;
  main.inert = byId("top").inert = covers;
  // Focus stays in the waterfall and the chart, so that the arrow keys go on through the requests.
  if (changed && open && (covers || !opener?.closest("#waterfall, #chart"))) byId("detail-title").focus();
  if (changed && !open && hadFocus && opener instanceof HTMLElement) opener.focus();
}

function drawAll() {
  togglePanel();
  drawPresent();
  drawOverview();
  drawList();
  drawDetail();
}

function changeView() {
  if (main.hidden) return;
  if (!getSelection()?.isCollapsed) getSelection()?.removeAllRanges(); // or it would hold back what was asked for
  const shown = feeds.detail.value?.request.id;
  follow();
  if (feeds.list.outdated) [alignment, listIsNew] = [undefined, true];
  if (shown !== currentView().request) [panel.scrollTop, detailIsNew] = [0, true];
  drawAll();
}

news.addEventListener("present", async () => {
  const { error } = feeds.present;
  if (error?.needsKey) {
    for (const feed of Object.values(feeds)) feed.ask(undefined);
    main.hidden = true;
    drawAll();
    await signIn(error);
    feeds.present.ask("");
  } else if (main.hidden) {
    main.hidden = false;
    changeView();
  } else drawPresent();
});

news.addEventListener("recent", () => feeds.list.value?.requests.length === 0 && drawList());
news.addEventListener("overview", () => !(rangeOf(currentView(), now()).live && attended() && chartInUse()) && drawOverview());

news.addEventListener("list", () => {
  if (listIsNew || !rangeOf(currentView(), now()).live || !aimedAt(byId("waterfall"))) drawList();
  else byId("requests").classList.add("held");
  listIsNew = false;
});

// A request that was opened by its id may lie outside the range, which then moves to it.
news.addEventListener("detail", () => {
  const request = feeds.detail.value?.request;
  const { from, to } = rangeOf(currentView(), now());
  const outside = detailIsNew && request?.outcome && (endOf(request) < from || startOf(request) > to);
  detailIsNew = false;
  if (outside) navigate(href(around(startOf(request) - MINUTE, endOf(request) + MINUTE)), true);
  else drawDetail();
});

onAction("more", showMore);
onAction("cancel", ({ dataset: { request = "", what = "" } }) => askToCancel(request, what, () => {
  cancelled = request;
  toast("Request cancelled");
  feeds.present.refresh();
}));

let width = 0;
new ResizeObserver(() => {
  if (width === byId("chart").clientWidth) return;
  width = byId("chart").clientWidth;
  requestAnimationFrame(drawAll);
}).observe(byId("chart"));

addEventListener("popstate", changeView);
feeds.present.ask("");
