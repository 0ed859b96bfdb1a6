// The HTTP API, with its key. The key is sent in headers only, never in a URL.

/** Longer than any wait that the console asks for. */
const TIMEOUT_MS = 15_000;

/** The gateway refused a request, or did not answer it. */
export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request could work later. */
  get isPassing() {
    return this.status === 0 || this.status >= 500;
  }
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Record<string, string | number | undefined>} [query] Empty values are left out, as they are of headers.
 * @property {Record<string, string>} [headers]
 * @property {string} [body]
 * @property {AbortSignal} [signal]
 */

export class Api {
  #key;
  #onRefused;

  /**
   * @param {string} key
   * @param {() => void} [onRefused] Called when the gateway does not take the key.
   */
  constructor(key, onRefused) {
    this.#key = key;
    this.#onRefused = onRefused;
  }

  /**
   * @template T
   * @param {string[]} path The segments after `/v1`, not encoded.
   * @param {Options} [options]
   * @returns {Promise<T>}
   */
  async json(path, options) {
    return JSON.parse(await this.text(path, options));
  }

  /**
   * @param {string[]} path
   * @param {Options} [options]
   */
  async text(path, { method = "GET", query = {}, headers = {}, body, signal } = {}) {
    if (path.some((segment) => segment === "." || segment === "..")) {
      throw new ApiError(400, "A browser cannot put the name . or .. in a URL. Use curl --path-as-is.");
    }
    // Relative, so that a proxy may put the API under a prefix.
    const url = new URL(`../v1/${path.map(encodeURIComponent).join("/")}`, import.meta.url);
    for (const [name, value] of filled(query)) url.searchParams.set(name, value);
    const request = new Request(url, {
      method,
      body: body ?? null,
      headers: filled({ ...headers, Authorization: `Bearer ${this.#key}` }).map(([name, value]) => [name, utf8(value)]),
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    });
    let response, text;
    try {
      response = await fetch(request);
      text = await response.text();
    } catch {
      const doubt = method === "GET" ? "" : " The request may have taken effect.";
      throw new ApiError(0, `The gateway is not answering.${doubt}`);
    }
    if (response.status === 401) this.#onRefused?.();
    if (!response.ok) throw new ApiError(response.status, cause(response.status, text));
    return text;
  }

  /** Opens a WebSocket that the API's port passes on to the client port. */
  socket() {
    const key = btoa(utf8(this.#key)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
    return new WebSocket(SOCKET_URL, ["moorline", `key.${key}`]);
  }
}

export const SOCKET_URL = new URL("ws", import.meta.url).href.replace(/^http/, "ws");

/**
 * Runs `step` again and again, until `signal` aborts or the gateway refuses it for good. A step
 * that takes long, such as one that lists a great many cursors, is run less often.
 * @param {AbortSignal} signal
 * @param {(error: unknown) => void} report Gets each step's failure, or `undefined`.
 * @param {() => Promise<number | void>} step It may give the milliseconds until the next.
 */
export async function poll(signal, report, step) {
  while (!signal.aborted) {
    const began = performance.now();
    let pause = 1000;
    try {
      const asked = await step();
      const took = performance.now() - began;
      pause = asked ?? Math.min(Math.max(pause - took, 5 * took), 10_000);
      report(undefined);
    } catch (error) {
      if (signal.aborted) return;
      report(error);
      if (!(error instanceof ApiError && error.isPassing)) return;
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
    // Nobody is looking, and a long poll would hold one of the browser's few connections.
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

/**
 * @param {Record<string, string | number | undefined>} fields
 * @returns {[string, string][]}
 */
function filled(fields) {
  return Object.entries(fields).flatMap(([name, value]) => ((value ?? "") === "" ? [] : [[name, String(value)]]));
}

/**
 * A character for each byte, as headers and `btoa` want it.
 * @param {string} text
 */
function utf8(text) {
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");
}

/**
 * @param {number} status
 * @param {string} body
 */
function cause(status, body) {
  try {
    /** @type {{ msg: string }} */
    const { msg } = JSON.parse(body);
    return `${msg.charAt(0).toUpperCase()}${msg.slice(1)}.`;
  } catch {
    return `Something in front of the gateway answered with status ${status}.`;
  }
}
