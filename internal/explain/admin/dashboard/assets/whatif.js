// The card that replays the range under another set-up.

import { byId, empty, h, name, render } from "./dom.js";
import { approx, duration, exactCount, percent, plural } from "./format.js";
import { badCount, table, withCode } from "./report.js";
import { USUAL_FIXES, currentView, go, href, setUpQuery } from "./view.js";

/** @import {Child} from "./dom.js" */

const MOST_KEYS = 8;

const form = byId("whatif-form", HTMLFormElement);
const fields = [...form.querySelectorAll("input")];
/** @type {string | undefined} the set-up that the form was last filled from */
let filledFrom;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const given = fields.map((field) => [field.name, field.value.trim()]).filter(([, value]) => value);
  go({ whatif: String(new URLSearchParams(given)) || USUAL_FIXES });
});

form.addEventListener("reset", () => go({ whatif: "" }));

/** @param {Child | Child[]} label @param {ReplayWaits} waits @param {boolean} replayed @param {...Child} remarks */
function row(label, waits, replayed, ...remarks) {
  const cell = (/** @type {number | undefined} */ ms) => h("td", {}, approx(duration(ms), replayed));
  return h("tr", {}, h("th", { scope: "row" }, label, remarks), h("td", { class: "muted" }, exactCount(waits.requests)),
    cell(waits.wait_mean_ms), cell(waits.wait_p95_ms), badCount(waits.gave_up), badCount(waits.refused));
}

/** @param {string} kind @param {string} text */
const badge = (kind, text) => h("span", { class: `badge ${kind}` }, text);

/** @param {Prediction} setUp */
const setUpLink = (setUp) => h("a", { href: href({ whatif: setUpQuery(setUp.change) }), "data-reveal": "timeline" }, name(setUp.name));

/** @param {WhatIf} answer */
function setUpTable({ actual, replayed, replay_error: error, setups }) {
  return table(["Wait for the first token", "Requests", "Mean", "p95", "Gave up", "Refused"], [
    row("What happened", actual, false),
    replayed && row("Replayed unchanged", replayed, true,
      error && badge("", `off by ${percent(Math.max(Math.abs(error.wait_mean), Math.abs(error.wait_p95)))}`)),
    ...setups.map((setUp) => row(setups.length > 1 ? setUpLink(setUp) : h("b", {}, name(setUp.name)), setUp.predicted, true,
      setUp.meets_slo && badge("", "meets the objective"), setUp.extrapolated && badge("", "extrapolated"), !setUp.trusted && badge("warn", "not trusted"))),
  ]);
}

/** @param {ReplayOutcome} actual @param {ReplayOutcome} predicted */
function keyTable(actual, predicted) {
  const unserved = (/** @type {ReplayWaits} */ waits) => waits.gave_up + waits.refused;
  return table(["Key", "p95", "Would be", "Got nothing", "Would be"], actual.keys.slice(0, MOST_KEYS).map((before, i) => {
    const after = predicted.keys[i];
    return after && h("tr", {}, h("th", { scope: "row" }, name(before.name, "no key")), h("td", {}, duration(before.wait_p95_ms)),
      h("td", {}, approx(duration(after.wait_p95_ms), true)), badCount(unserved(before)), badCount(unserved(after)));
  }));
}

/** @param {NonNullable<WhatIf["slo"]>} slo */
function objective({ ttft_ms: ms, met, smallest_change: smallest, max_traffic: most, max_traffic_at_least: atLeast, max_traffic_doubts: doubts }) {
  const remedy = smallest ? ["The smallest change that meets it: ", setUpLink(smallest), smallest.trusted ? ". " : " (not trusted). "] : "No usual change meets it. ";
  return h("p", {}, `The objective, 95% within ${duration(ms)}, was ${met ? "met" : "missed"}. `, !met && remedy,
    most > 0 && `Today's set-up meets it with ${atLeast ? "at least" : "up to about"} ${most} times this traffic${doubts ? " (not trusted)" : ""}.`);
}

/** @param {WhatIf} answer */
function describe(answer) {
  const { actual, setups, slo, notes, cannot_predict: whyNot } = answer;
  const only = setups.length === 1 ? setups[0] : undefined;
  return [
    actual.requests > 0 && setUpTable(answer),
    whyNot.length > 0 && h("p", { class: "banner warn" }, h("b", {}, "Nothing is predicted. "), withCode(whyNot.join(" "))),
    only && !only.trusted && h("p", { class: "banner warn" }, h("b", {}, "Not trusted. "), withCode(only.doubts.join(" "))),
    setups.length > 1 && h("p", { class: "hint" }, "Choose a set-up to draw it over the real waits."),
    only && actual.keys.length > 1 && keyTable(actual, only.predicted),
    only && actual.keys.length > MOST_KEYS && h("p", { class: "hint" }, `These are the ${plural(MOST_KEYS, "key")} with the most requests.`),
    slo && objective(slo),
    notes.length > 0 && h("ul", { class: "notes hint" }, notes.map((note) => h("li", {}, withCode(note)))),
  ];
}

/** @param {{value?: WhatIf, error?: Error, outdated: boolean}} feed */
export function drawWhatIf({ value, error, outdated }) {
  const asked = currentView().whatif;
  if (asked !== filledFrom) for (const field of fields) field.value = new URLSearchParams(asked).get(field.name) ?? "";
  if (asked && asked !== filledFrom) byId("whatif", HTMLDetailsElement).open = true;
  filledFrom = asked;
  const result = byId("whatif-result");
  byId("whatif-clear").hidden = result.hidden = !asked;
  result.classList.toggle("outdated", outdated && Boolean(value));
  const waiting = error ? empty("This cannot be shown", error.message) : h("div", { class: "empty loading" }, "Replaying…");
  render(result, value ? describe(value) : waiting);
}
