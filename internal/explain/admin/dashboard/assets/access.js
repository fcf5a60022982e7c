// Signing in and out, and what a key changes on the page.

import { ApiError, call, keepKey, send, session } from "./api.js";
import { byId, closest } from "./dom.js";

const signInKey = byId("sign-in-key", HTMLInputElement);

/** Runs an action, and puts a refusal's words in the element. @param {HTMLElement} element @param {() => Promise<void>} action */
export async function reportingTo(element, action) {
  element.textContent = "";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    element.textContent = error.message;
  }
}

/** A field for an admin key is needed only while none is in use. @param {HTMLInputElement} field */
export function drawKeyField(field) {
  byId(`${field.id}-label`).hidden = session.admin;
  field.required = !session.admin;
}

/**
 * Makes a call with the admin key that is in use, or else with the one in the field, which is kept if it is right.
 * @param {HTMLInputElement} field
 * @param {(key: string) => Promise<unknown>} action
 */
export async function asAdmin(field, action) {
  const key = session.admin ? session.key : field.value.trim();
  try {
    await action(key);
    keepKey(key, "admin");
  } catch (error) {
    if (error instanceof ApiError && error.needsKey) session.admin = false; // it may have been revoked since
    if (error instanceof ApiError && error.code === "not_in_flight") keepKey(key, "admin"); // right, but too late
    throw error;
  } finally {
    drawKeyField(field);
  }
}

/** Shows the sign-in form, and resolves once a key that may read is in use. @param {ApiError} refusal @returns {Promise<void>} */
export function signIn(refusal) {
  const form = byId("sign-in");
  keepKey("");
  byId("sign-in-why").textContent = refusal.message;
  byId("sign-in-clear").hidden = isSecureContext;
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

// A link cannot carry the key, so the page fetches the metrics itself.
document.addEventListener("click", async (event) => {
  if (!session.key || !closest(event, "#metrics-link")) return;
  event.preventDefault();
  byId("metrics-text").textContent = "";
  byId("metrics", HTMLDialogElement).showModal();
  await reportingTo(byId("metrics-error"), async () => {
    byId("metrics-text").textContent = await (await send("metrics")).text();
  });
});

byId("sign-out").addEventListener("click", () => {
  keepKey("");
  location.reload();
});
