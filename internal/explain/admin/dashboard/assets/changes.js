// The restarts and changes of set-up in the range, listed under the chart that marks them.

import { h, name } from "./dom.js";
import { MINUTE, count, moment } from "./format.js";
import { namesSeveral } from "./report.js";
import { around, href } from "./view.js";

const MOST_LISTED = 4;

/** @param {Change} change @param {boolean} severalProxies */
function item({ id, time, instance, kind, text, differences }, severalProxies) {
  const at = Date.parse(time);
  const matters = kind === "restart" || Boolean(differences);
  return h("li", { "data-id": `${time} ${kind}` },
    h("a", { href: href(around(at - 5 * MINUTE, at + 5 * MINUTE)), title: "Zoom to it" }, moment(at)),
    h("span", {}, severalProxies ? [name(instance), ": "] : [], h("bdi", {}, text),
      matters && id ? [" ", h("code", { title: "Run this to see whether it helped" }, `waitscope report --compare ${id}`)] : []));
}

/** @param {WaitReport} report */
export function changes(report) {
  const listed = report.changes.slice(-MOST_LISTED);
  const earlier = report.change_count - listed.length;
  return [
    earlier > 0 && h("li", {}, `${count(earlier)} earlier. Zoom in to list them.`),
    ...listed.map((change) => item(change, namesSeveral(report.by_instance))),
  ];
}
