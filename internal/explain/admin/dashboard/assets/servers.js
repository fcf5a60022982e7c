// A row for each server, as it stands now.

import { h, name } from "./dom.js";
import { UNKNOWN, count, percent, plural } from "./format.js";
import { spread } from "./now.js";
import { table } from "./report.js";
import { isDrained, kindName, stateBadge } from "./state.js";
import { currentView, href } from "./view.js";

/** One server needs no row, unless its drain has to be undone. @param {ServerStatus} status */
export function serversShown({ upstreams = [] }) {
  return upstreams.length > 1 || upstreams.some(isDrained) ? upstreams : [];
}

/** @param {Upstream} server */
export const modelsOf = (server) => server.models ?? (server.model_name ? [server.model_name] : server.loaded_models ?? []);

/** Other proxies and clients may still use a drained server, which only its own gauge shows. @param {Upstream} server */
function drainNote({ routing, state, in_flight: open, running, running_source: source }) {
  if (routing === "draining") return `${plural(open, "request")} left`;
  if (routing !== "drained") return undefined;
  if (state === "down") return "and down";
  return running && source === "server" ? `but scraped ${count(running)} running` : "and empty";
}

/** @param {Upstream} server */
function drainButton(server) {
  const [text, label] = isDrained(server) ? ["Undo", `Undo the drain of ${server.name}`] : ["Drain", `Drain ${server.name}`];
  return h("button", { class: "small", "data-action": "drain", "data-server": server.name, "aria-label": label }, text);
}

/** @param {Upstream} server @param {Counts | undefined} counts @param {boolean} withCache */
function row(server, counts, withCache) {
  const chosen = currentView().upstream.toLowerCase() === server.name.toLowerCase();
  const filter = { href: href({ upstream: chosen ? "" : server.name }), "aria-current": chosen && "true" };
  const note = drainNote(server);
  return h("tr", { "data-id": server.name },
    h("th", { scope: "row" }, h("a", filter, name(server.name))),
    h("td", {}, stateBadge(server), note && h("span", { class: "note" }, ` ${note}`)),
    h("td", { class: "muted" }, kindName(server) || UNKNOWN),
    h("td", { class: "models muted" }, name(modelsOf(server).join(", "), UNKNOWN)),
    h("td", {}, spread(counts?.running, counts?.unclear), server.slots ? h("span", { class: "muted" }, ` of ${count(server.slots)}`) : null),
    h("td", { class: Boolean(counts?.waiting) && "warm" }, spread(counts?.waiting, counts?.unclear)),
    withCache && h("td", {}, percent(server.kv_cache_usage)),
    h("td", {}, drainButton(server)));
}

/** @param {Present} present */
export function serverRows({ status, upstream_counts: counts = {} }) {
  const servers = serversShown(status);
  const withCache = servers.some((server) => server.kv_cache_usage !== null);
  const columns = ["Server", "State", "Kind", "Models", "Running", "Waiting", ...(withCache ? ["Cache full"] : []), ""];
  const countsOf = new Map(Object.entries(counts));
  return servers.length > 0 && table(columns, servers.map((server) => row(server, countsOf.get(server.name), withCache)));
}
