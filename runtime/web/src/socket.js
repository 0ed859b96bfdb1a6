// One WebSocket. Once closed it reports nothing more, and nobody waits for it to finish closing.

import { MoorlineError } from "./errors.js";
import { ignore } from "./util.js";

/** Publishes wait in the outbox while the socket holds more, where they can still be withdrawn. */
const MAX_BUFFERED = 2 ** 20;

export class Socket {
  /** @type {any} The platform's, or that of the `ws` package, which can do more. */
  #socket;

  /**
   * @param {import("./types.js").WebSocketClass} WebSocket
   * @param {string} url
   * @param {() => void} opened
   * @param {(text: string) => void} received
   * @param {(cause: MoorlineError) => void} ended
   */
  constructor(WebSocket, url, opened, received, ended) {
    const socket = (this.#socket = /** @type {any} */ (new WebSocket(url)));
    socket.onopen = opened;
    socket.onmessage = (/** @type {MessageEvent} */ event) => received(event.data);
    // 1005 and 1006 stand for no code at all. A browser does not say why it failed.
    socket.onerror = socket.onclose = (/** @type {any} */ { code, reason, message }) =>
      ended(
        code && code !== 1005 && code !== 1006
          ? new MoorlineError("gateway", reason || `closed with ${code}`, code)
          : new MoorlineError("transport", message || "the connection failed"),
      );
  }

  get isFull() {
    return this.#socket.bufferedAmount > MAX_BUFFERED;
  }

  /** @param {string} text */
  send(text) {
    this.#socket.send(text);
  }

  close() {
    const socket = this.#socket;
    socket.onopen = socket.onmessage = socket.onerror = socket.onclose = ignore;
    socket.close();
    // `ws` would keep the process alive for half a minute, waiting for the peer.
    socket.terminate?.();
  }
}
