// The dialog that drains a server, or undoes that.

import { asAdmin, drawKeyField, reportingTo } from "./access.js";
import { call } from "./api.js";
import { byId, h, name, renderAtOnce } from "./dom.js";
import { plural } from "./format.js";
import { modelsOf } from "./servers.js";
import { isDrained, takesRequests } from "./state.js";

const dialog = byId("drain", HTMLDialogElement);
const keyField = byId("drain-key", HTMLInputElement);

/** @param {string} model */
const modelKey = (model) => model.toLowerCase().replace(/:latest$/, "");

/** What could no longer be served. @param {Upstream} server @param {Upstream[]} all */
function warning(server, all) {
  const others = all.filter((other) => other.name !== server.name && takesRequests(other));
  if (!others.length) return h("p", { class: "banner warn" }, "No other server is in service, so no new request can be served.");
  const elsewhere = new Set(others.flatMap(modelsOf).map(modelKey));
  const lost = modelsOf(server).filter((model) => !elsewhere.has(modelKey(model)));
  return lost.length > 0 && h("p", { class: "banner warn" },
    "No other server in service has ", name(lost.join(", ")), ", so no new request for that can be served.");
}

/** @param {Upstream} server @param {Upstream[]} all */
function consequences(server, all) {
  if (isDrained(server)) return [h("p", {}, "It gets new requests again, once it is up.")];
  const open = server.in_flight ? `It has ${plural(server.in_flight, "request")} open, which may finish. ` : "";
  return [h("p", {}, `Nothing new goes there. ${open}Its row says when it is empty.`), warning(server, all)];
}

/**
 * Asks for confirmation, and for an admin key if none is in use.
 * @param {Upstream} server
 * @param {Upstream[]} all
 * @param {() => void} done
 */
export function askToDrain(server, all, done) {
  const undo = isDrained(server);
  renderAtOnce(byId("drain-title"), undo ? "Undo the drain of " : "Drain ", name(server.name), "?");
  renderAtOnce(byId("drain-what"), consequences(server, all));
  byId("drain-confirm").textContent = undo ? "Undo the drain" : "Drain the server";
  byId("drain-error").textContent = "";
  drawKeyField(keyField);
  byId("drain-form").onsubmit = (event) => {
    event.preventDefault();
    reportingTo(byId("drain-error"), async () => {
      const path = `upstreams/${encodeURIComponent(server.name)}/${undo ? "resume" : "drain"}`;
      await asAdmin(keyField, (key) => call(path, { method: "POST", key }));
      dialog.close();
      done();
    });
  };
  dialog.showModal();
}

dialog.addEventListener("close", () => {
  if (!dialog.open) keyField.value = ""; // the event comes late, so it may have been opened again
});
