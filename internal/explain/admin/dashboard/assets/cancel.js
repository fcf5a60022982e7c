// The dialog that cancels a request. It goes on describing the request while it is open.

import { asAdmin, drawKeyField, reportingTo } from "./access.js";
import { call } from "./api.js";
import { byId, facts, h, name, renderAtOnce, userName } from "./dom.js";
import { Feed } from "./feed.js";
import { phaseLabel } from "./flight.js";
import { SECOND, duration } from "./format.js";

const dialog = byId("cancel", HTMLDialogElement);
const keyField = byId("cancel-key", HTMLInputElement);

/** @type {RequestRecord | undefined} as it was when the dialog opened */
let chosen;

/** @param {AbortSignal} signal @returns {Promise<Detail>} */
const load = (signal) => call(`requests/${encodeURIComponent(chosen?.id ?? "")}`, { signal });
const feed = new Feed(load, ({ request }) => (request.outcome ? Infinity : SECOND), draw, { patience: 3 * SECOND });

function draw() {
  const request = feed.value?.request ?? chosen;
  if (!request) return;
  const ended = Boolean(request.outcome) || feed.error?.code === "request_not_found";
  renderAtOnce(byId("cancel-what"),
    facts(["Key", name(request.key, "no key")], ["User", userName(request.user)], ["Model", request.model && name(request.model)],
      ["Server", request.upstream_reason && name(request.upstream)],
      !ended && ["Phase", phaseLabel(request)], ["Age", duration(request.e2e_ms) + (feed.stale ? " when last seen" : "")]),
    h("p", {}, ended ? "It has ended meanwhile." : "It ends at once, and its client gets no more of the reply."));
}

/** Asks for confirmation, and for an admin key if none is in use. @param {RequestRecord} request @param {() => void} done */
export function askToCancel(request, done) {
  chosen = request;
  feed.ask(undefined);
  feed.ask(request.id);
  draw();
  drawKeyField(keyField);
  byId("cancel-error").textContent = "";
  byId("cancel-form").onsubmit = (event) => {
    event.preventDefault();
    reportingTo(byId("cancel-error"), async () => {
      await asAdmin(keyField, (key) => call(`requests/${encodeURIComponent(request.id)}/cancel`, { method: "POST", key }));
      dialog.close();
      done();
    });
  };
  dialog.showModal();
}

dialog.addEventListener("close", () => {
  if (dialog.open) return; // the event comes late, and it has been opened again
  keyField.value = "";
  feed.ask(undefined);
});
