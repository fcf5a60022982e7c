import { ApiError } from "./api.js";
import { SECOND } from "./format.js";

const RETRY = 2 * SECOND;

/**
 * Keeps one reply fresh while the tab is visible.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} the last good reply */
  value;
  /** @type {ApiError | undefined} why the last attempt failed */
  error;
  /** Whether value answers an earlier question than the one now asked. */
  outdated = false;
  /** @type {string | undefined} */
  #question;
  #abort = new AbortController();
  #timer = 0;
  #load;
  #interval;
  #changed;

  /**
   * @param {(signal: AbortSignal) => Promise<T>} load
   * @param {(value: T) => number} interval the time until the next load; Infinity for none
   * @param {() => void} changed
   */
  constructor(load, interval, changed) {
    this.#load = load;
    this.#interval = interval;
    this.#changed = changed;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** Loads afresh if the question differs from the last one. With none, the feed stops and forgets. @param {string} [question] */
  ask(question) {
    if (question === this.#question) return;
    this.#question = question;
    this.outdated = true;
    this.error = undefined;
    if (question === undefined) this.value = undefined;
    this.refresh();
  }

  async refresh() {
    this.#abort.abort();
    clearTimeout(this.#timer);
    if (this.#question === undefined || document.hidden) return;
    const { signal } = (this.#abort = new AbortController());
    const began = performance.now();
    let wait = RETRY;
    try {
      const value = await this.#load(signal);
      if (signal.aborted) return;
      [this.value, this.error, wait] = [value, undefined, this.#interval(value)];
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      this.error = error;
      if (this.outdated) this.value = undefined;
      // A request that has just ended is missing for a moment. Any other wrong question stays wrong.
      else if (!this.value && (error.status === 400 || error.status === 404)) wait = Infinity;
    }
    this.outdated = false;
    // A slow answer is asked for less often, so that an open dashboard stays a small load.
    const rest = Math.min(4 * (performance.now() - began), 30 * SECOND);
    if (wait < Infinity) this.#timer = setTimeout(() => this.refresh(), Math.max(wait, rest));
    this.#changed();
  }
}
