// Calls the admin routes. A key travels in a header only.

import { SECOND } from "./format.js";

const STORED_KEY = "waitscope-monitor-key";
const TIMEOUT = 35 * SECOND; // a little over the server's own

export class ApiError extends Error {
  /** @param {number} status 0 if there was no reply @param {string} code @param {string} message */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }

  get needsKey() {
    return this.status === 401 || this.status === 403;
  }
}

/** Runs an action on the browser's storage, which a browser may forbid. @template T @param {() => T} action */
export function withStorage(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

export const session = { key: withStorage(() => sessionStorage.getItem(STORED_KEY)) ?? "", admin: false };

/** Uses a key from now on. Only a key that can do no more than read outlives a reload. @param {string} key @param {string} [role] */
export function keepKey(key, role) {
  session.key = key;
  session.admin = role === "admin";
  if (role === "monitor") withStorage(() => sessionStorage.setItem(STORED_KEY, key));
  else if (!key) withStorage(() => sessionStorage.removeItem(STORED_KEY));
}

/** @typedef {{query?: Record<string, string | number | boolean>, signal?: AbortSignal, method?: string, key?: string, timeout?: number}} CallOptions */

const unreachable = () => new ApiError(0, "unreachable", "waitscope does not answer.");

/** @param {Response} response @param {any} [body] */
function refusal({ status }, body) {
  return new ApiError(status, body?.error?.code ?? "", body?.error?.message ?? `The reply (HTTP ${status}) is not one of waitscope's.`);
}

/** Returns a successful reply, or throws an ApiError. @param {string} path @param {CallOptions} options */
export async function send(path, { query = {}, signal, method = "GET", key = session.key, timeout = TIMEOUT } = {}) {
  if (/[^ -~]/.test(key)) throw new ApiError(401, "invalid_api_key", "That is not a key: it holds characters that no key has.");
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
  const response = await fetch(`${path}${search.size ? `?${search}` : ""}`, {
    method,
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal: AbortSignal.any([AbortSignal.timeout(timeout), ...(signal ? [signal] : [])]),
  }).catch(() => {
    throw unreachable();
  });
  if (!response.ok) throw refusal(response, await response.json().catch(() => undefined));
  return response;
}

/** Calls one of the JSON routes. @param {string} path @param {CallOptions} options @returns {Promise<any>} */
export async function call(path, options = {}) {
  const response = await send(`api/${path}`, options);
  return response.json().catch((error) => {
    throw error instanceof SyntaxError ? refusal(response) : unreachable();
  });
}

let clockOffset = 0;

/** The time by the proxy's clock, which the browser's need not agree with. */
export const now = () => Date.now() + clockOffset;

/** @param {string} time */
export function setClock(time) {
  clockOffset = Date.parse(time) - Date.now();
}
