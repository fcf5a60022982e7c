import { ApiError } from "./api.js";
import { SECOND } from "./format.js";

const RETRY = SECOND;
const MOST_REFUSALS = 5;

/**
 * Keeps one reply fresh while the tab is visible.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} the last good reply */
  value;
  /** @type {ApiError | undefined} why the last attempt failed */
  error;
  /** How many attempts in a row have failed for that reason. */
  failures = 0;
  /** Whether value answers an earlier question than the one now asked. */
  outdated = false;
  /** Whether the reply that is awaited has outlasted the feed's patience. */
  late = false;
  /** @type {string | undefined} */
  #question;
  #abort = new AbortController();
  #timer = 0;
  /** @type {number | undefined} when the load under way began */
  #began;
  #load;
  #interval;
  #changed;
  #patience;
  #longestRest;

  /**
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {(value: T) => number} interval the time until the next load; Infinity for none
   * @param {() => void} changed
   * @param {{patience?: number, longestRest?: number}} options longestRest bounds the pause after a slow reply
   */
  constructor(load, interval, changed, { patience = 10 * SECOND, longestRest = 30 * SECOND } = {}) {
    this.#load = load;
    this.#interval = interval;
    this.#changed = changed;
    this.#patience = patience;
    this.#longestRest = longestRest;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** Whether value should have been replaced by now. */
  get stale() {
    return this.late || this.error !== undefined;
  }

  /** Loads afresh if the question differs from the last one. With none, the feed stops and forgets. @param {string} [question] */
  ask(question) {
    if (question === this.#question) return;
    this.#question = question;
    [this.outdated, this.late, this.error] = [true, false, undefined];
    if (question === undefined) this.value = undefined;
    this.refresh();
  }

  /** Drops the load under way, and starts no other until resume or refresh. */
  suspend() {
    this.#abort.abort();
    clearTimeout(this.#timer);
    this.#began = undefined;
  }

  /** Catches up after an outage, whose length says nothing of what a reply costs. */
  resume() {
    if (this.#began === undefined) this.refresh();
    else this.#began = performance.now();
  }

  async refresh() {
    this.suspend();
    if (this.#question === undefined || document.hidden) return;
    this.#abort = new AbortController();
    const { signal } = this.#abort;
    this.#began = performance.now();
    this.#timer = setTimeout(() => {
      this.late = true;
      this.#changed();
    }, this.#patience);
    let wait;
    try {
      const value = await this.#load(signal);
      if (signal.aborted) return;
      [this.value, this.error, wait] = [value, undefined, this.#interval(value)];
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      wait = this.#fail(error);
    }
    // A slow answer is asked for less often, so that an open dashboard stays a small load.
    const rest = Math.min(4 * (performance.now() - this.#began), this.#longestRest);
    clearTimeout(this.#timer);
    [this.outdated, this.late, this.#began] = [false, false, undefined];
    if (wait < Infinity) this.#timer = setTimeout(() => this.refresh(), Math.max(wait, rest));
    this.#changed();
  }

  /** Returns the time until the next attempt. @param {ApiError} error */
  #fail(error) {
    this.failures = this.error?.code === error.code ? this.failures + 1 : 1;
    this.error = error;
    if (this.outdated) this.value = undefined;
    // A request that has just ended is missing for a moment. Any other wrong question stays wrong.
    const wrong = error.code === "invalid_parameter" || error.code === "request_not_found";
    return wrong && (!this.value || this.failures >= MOST_REFUSALS) ? Infinity : RETRY;
  }
}
