// Makes one buffer and one write of the messages that are sent together. The `ws` package makes two
// of each for every message, which costs more than all that the client does for a publish.

import { Buffer } from "node:buffer";
import { randomFillSync } from "node:crypto";

/** The first byte of a text frame that is a whole message (RFC 6455, section 5.2). */
const WHOLE_TEXT = 0x81;
const MASKED = 0x80;
const LONGEST_HEADER = 14;

/** Masks are drawn many at a time, since each draw has a cost of its own. */
const masks = Buffer.alloc(8192);
let masksUsed = 0;

/** @type {WeakMap<object, any>} */
const made = new WeakMap();

/**
 * A subclass that batches, if `WebSocket` is that of `ws`. Any other is given back, and so is an
 * application's own subclass, whose `send` must not be passed by.
 * @param {any} WebSocket
 */
export function batching(WebSocket) {
  if (!Object.hasOwn(WebSocket?.prototype ?? {}, "ping") || !WebSocket.prototype.terminate) return WebSocket;
  if (!made.has(WebSocket)) made.set(WebSocket, extend(WebSocket));
  return made.get(WebSocket);
}

/** @param {new (url: string) => Pick<import("ws").WebSocket, "readyState" | "OPEN" | "on" | "removeAllListeners">} WebSocket */
const extend = (WebSocket) =>
  class extends WebSocket {
    /** @type {import("node:net").Socket | undefined} */
    #stream;
    /** @type {string[]} */
    #batch = [];
    #bytes = 0;

    /** @param {string} url */
    constructor(url) {
      super(url);
      this.on("upgrade", (response) => (this.#stream = response.socket));
    }

    /** @param {(event: { data: string }) => void} handler It is spared the making of a whole event. */
    set onmessage(handler) {
      this.removeAllListeners("message").on("message", (bytes) => handler({ data: bytes.toString() }));
    }

    get bufferedAmount() {
      return this.#bytes + (this.#stream?.writableLength ?? 0);
    }

    /** @param {string} text */
    send(text) {
      if (this.#batch.push(text) === 1) Promise.resolve().then(this.#flush);
      this.#bytes += LONGEST_HEADER + Buffer.byteLength(text);
    }

    #flush = () => {
      if (this.readyState === this.OPEN) this.#stream?.write(frames(this.#batch, this.#bytes));
      this.#batch = [];
      this.#bytes = 0;
    };
  };

/**
 * @param {string[]} texts
 * @param {number} most Bytes that are sure to be enough.
 */
function frames(texts, most) {
  const out = Buffer.allocUnsafe(most);
  let at = 0;
  for (const text of texts) {
    // The payload is put beyond the longest header, and moves up to the real one as it is masked.
    const from = at + LONGEST_HEADER;
    const length = out.write(text, from);
    out[at++] = WHOLE_TEXT;
    out[at++] = MASKED | (length < 126 ? length : length < 65536 ? 126 : 127);
    if (length >= 65536) at = out.writeBigUInt64BE(BigInt(length), at);
    else if (length >= 126) at = out.writeUInt16BE(length, at);
    masksUsed %= masks.length;
    if (!masksUsed) randomFillSync(masks);
    const mask = at;
    while (at < mask + 4) out[at++] = masks[masksUsed++];
    for (let index = 0; index < length; index++) out[at + index] = out[from + index] ^ out[mask + (index & 3)];
    at += length;
  }
  return out.subarray(0, at);
}
