// Small tools that several modules share.

export const { stringify, parse } = JSON;
export const { min, max } = Math;

export function ignore() {}

/** 128 random bits. `crypto.randomUUID` is missing from pages on plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (word) => word.toString(36)).join("-");

/**
 * @template T
 * @typedef {object} Deferred
 * @property {Promise<T>} promise
 * @property {(value: T) => void} resolve
 * @property {(error: unknown) => void} reject
 */

/**
 * @template T
 * @returns {Deferred<T>}
 */
export function defer() {
  /** @type {any} */
  let resolve;
  /** @type {any} */
  let reject;
  const promise = new Promise((yes, no) => {
    resolve = yes;
    reject = no;
  });
  return { promise, resolve, reject };
}

/**
 * Runs `act` if `signal` aborts before `promise` settles. Hand on the promise that this gives, so
 * that a rejection which nobody handles is still reported by the platform.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {Promise<T>} promise
 * @param {() => void} act
 */
export function onAbort(signal, promise, act) {
  if (!signal) return promise;
  if (signal.aborted) act();
  signal.addEventListener("abort", act);
  return promise.finally(() => signal.removeEventListener("abort", act));
}

/**
 * Whether a queue may grow to this. An empty one takes any message, so being full always passes.
 * @param {number} messages
 * @param {number} bytes
 * @param {import("./types.js").Bound} bound
 */
export const admits = (messages, bytes, bound) => messages <= 1 || (messages <= bound.messages && bytes <= bound.bytes);
