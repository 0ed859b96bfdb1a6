// A client's settings, with their defaults.

import { invalid } from "./errors.js";

/**
 * @param {string} name
 * @param {unknown} span
 */
export function checkSpan(name, span = 0) {
  if (!(typeof span === "number" && span >= 0)) throw invalid(`${name} must be a number, not below 0`);
}

/**
 * `defaults`, with what is given in their place.
 * @param {any} defaults
 * @param {any} given
 */
function merge(defaults, given) {
  for (const [name, value] of Object.entries(given ?? {})) {
    const usual = defaults[name];
    if (!(name in defaults)) throw invalid(`there is no option ${name}`);
    if (typeof usual === "object" && typeof (value ?? usual) !== "object") throw invalid(`${name} must be an object`);
    if (typeof usual === "number") checkSpan(name, value);
    defaults[name] = typeof usual === "object" ? merge(usual, value) : (value ?? usual);
  }
  return defaults;
}

/**
 * @param {import("./types.js").Options} options
 * @returns {import("./types.js").Settings}
 */
export function settingsOf(options) {
  const defaults = {
    getToken: undefined,
    onState: undefined,
    onRestored: undefined,
    onError: console.error,
    WebSocket: globalThis.WebSocket,
    persist: true,
    backoff: { first: 100, cap: 3000 },
    maxRetries: Infinity,
    stableAfter: 10e3,
    tokenTimeout: 30e3,
    connectTimeout: 10e3,
    helloTimeout: 20e3,
    heartbeat: 25e3,
    probing: true,
    prompt: true,
    redeliveryTimeout: 5000,
    closeTimeout: 10e3,
    outbox: { messages: 10e3, bytes: 2 ** 24 },
    unread: { messages: 10e3, bytes: 2 ** 22 },
  };
  const settings = merge(defaults, options);
  for (const name of ["getToken", "WebSocket"]) {
    if (typeof settings[name] !== "function") throw invalid(`the option ${name} is needed`);
  }
  return settings;
}
