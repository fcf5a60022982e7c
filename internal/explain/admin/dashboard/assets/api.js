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

/**
 * @param {string} path
 * @param {{query?: Record<string, string | number>, signal?: AbortSignal, method?: string, key?: string}} options
 * @returns {Promise<any>}
 */
export async function call(path, { query = {}, signal, method = "GET", key = session.key } = {}) {
  if (/[^ -~]/.test(key)) throw new ApiError(401, "invalid_api_key", "That is not a key: it holds characters that no key has.");
  const search = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
  const response = await fetch(`api/${path}${search.size ? `?${search}` : ""}`, {
    method,
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT), ...(signal ? [signal] : [])]),
  }).catch(() => {
    throw new ApiError(0, "unreachable", "waitscope does not answer.");
  });
  const body = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  throw new ApiError(response.status, body?.error?.code ?? "", body?.error?.message ?? `The reply (HTTP ${response.status}) is not one of waitscope's.`);
}

let clockOffset = 0;

/** The time by the proxy's clock, which the browser's need not agree with. */
export const now = () => Date.now() + clockOffset;

/** @param {string} time */
export function setClock(time) {
  clockOffset = Date.parse(time) - Date.now();
}
