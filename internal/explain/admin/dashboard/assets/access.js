// Signing in, and cancelling a request: the two places where the page asks for a key.

import { ApiError, call, keepKey, session } from "./api.js";
import { byId, h, name } from "./dom.js";

const signInKey = byId("sign-in-key", HTMLInputElement);
const cancelKey = byId("cancel-key", HTMLInputElement);
const cancelDialog = byId("cancel", HTMLDialogElement);

/** Runs an action, and puts a refusal's words in the element. @param {HTMLElement} element @param {() => Promise<void>} action */
async function reportingTo(element, action) {
  element.textContent = "";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    element.textContent = error.message;
  }
}

/** Shows the sign-in form, and resolves once a key that may read is in use. @param {ApiError} refusal @returns {Promise<void>} */
export function signIn(refusal) {
  const form = byId("sign-in");
  keepKey("");
  byId("sign-in-why").textContent = refusal.message;
  form.hidden = false;
  signInKey.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      const key = signInKey.value.trim();
      reportingTo(byId("sign-in-error"), async () => {
        keepKey(key, (await call("role", { key })).role);
        signInKey.value = "";
        form.hidden = true;
        resolve();
      });
    };
  });
}

/** Asks for confirmation, and for an admin key if none is in use. @param {string} id @param {string} what @param {() => void} done */
export function askToCancel(id, what, done) {
  const askForKey = () => {
    byId("cancel-key-label").hidden = session.admin;
    cancelKey.required = !session.admin;
  };
  askForKey();
  byId("cancel-what").replaceChildren(h("span", {}, "This ends ", name(what), " at once, and its client gets no more of the reply."));
  byId("cancel-error").textContent = "";
  byId("cancel-form").onsubmit = (event) => {
    event.preventDefault();
    const key = session.admin ? session.key : cancelKey.value.trim();
    reportingTo(byId("cancel-error"), async () => {
      try {
        await call(`requests/${encodeURIComponent(id)}/cancel`, { method: "POST", key });
      } catch (error) {
        if (error instanceof ApiError && error.needsKey) session.admin = false; // it may have been revoked since
        askForKey();
        throw error;
      }
      keepKey(key, "admin");
      cancelDialog.close();
      done();
    });
  };
  cancelDialog.showModal();
}

cancelDialog.addEventListener("close", () => {
  cancelKey.value = "";
});

byId("sign-out").addEventListener("click", () => {
  keepKey("");
  location.reload();
});
