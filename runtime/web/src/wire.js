// The gateway's frames, and the messages and positions in them.

import { broken } from "./errors.js";
import { field } from "./json.js";

/** @import { Member, Position } from "./types.js" */

/**
 * What a `welcome` says to check before numbering a publish.
 * @typedef {Record<"data_bytes" | "data_depth" | "headers_bytes" | "frame_bytes", number>} Limits
 */

/**
 * The fields of every type of frame. Each type has only its own.
 * @typedef {Record<"type" | "op" | "channel" | "id" | "msg" | "session" | "resume" | "user", string>
 *   & Record<"seq" | "offset" | "time" | "head" | "code" | "users" | "sessions", number>
 *   & Record<"last_seq" | "expires_in_ms", number>
 *   & { data: any, from?: string, headers?: Record<string, string>, duplicate?: boolean,
 *       position: Position, reason: "expired" | "reset", messages: Frame[], limits: Limits,
 *       retry_after_ms?: number, presence?: boolean, version?: string, crowded?: boolean,
 *       members?: Member[], joined?: Member[], left?: Member[] }} Frame
 */

/**
 * The further fields of the client's own frames. The build keeps every name in this file as it is.
 * @typedef {"token" | "attempt" | "prompt" | "probes" | "after" | "last" | "cursor" | "paused"
 *   | "before" | "limit"} RequestField
 */

/**
 * A message that is not stored, such as a typing mark.
 * @template [T=any]
 */
export class Signal {
  #text;

  /**
   * @param {Frame} frame
   * @param {string} text
   */
  constructor(frame, text) {
    this.#text = text;
    /** The channel that it was sent to. */
    this.channel = frame.channel;
    /** The user who sent it. One from the HTTP API may have none. */
    this.from = frame.from;
    /** @type {T} Its JSON, parsed. */
    this.data = frame.data;
  }

  /** The JSON text of `data`, exactly as it was sent. Big integers keep their digits in it. */
  get raw() {
    return field(this.#text, "data");
  }
}

/**
 * A stored message. It is also the position to subscribe `after`.
 * @template [T=any]
 * @extends {Signal<T>}
 */
export class Message extends Signal {
  /**
   * @param {Frame} frame
   * @param {string} text
   * @param {boolean} [redelivered]
   */
  constructor(frame, text, redelivered = false) {
    super(frame, text);
    demand(frame.offset && frame.id);
    /** Its place in the channel, from 1. */
    this.offset = frame.offset;
    /** Its 64-bit id in decimal, which stays the same if it is ever delivered again. */
    this.id = frame.id;
    /** When it was stored, in milliseconds since 1970. */
    this.time = frame.time;
    /** The headers that it was published with. */
    this.headers = frame.headers ?? {};
    /** Whether the handler has already failed on it. */
    this.redelivered = redelivered;
  }
}

/**
 * Throws unless a frame has what its type requires.
 * @param {unknown} present
 */
export function demand(present) {
  if (!present) throw broken("a field is missing");
}

/**
 * A position with nothing else in it.
 * @param {Position} position
 * @returns {Position}
 */
export const bare = ({ offset, id }) => (id ? { offset, id } : { offset });

/**
 * Whether both name the same message, as far as their ids are known.
 * @param {Position | undefined} a
 * @param {Position} b
 */
export const agree = (a, b) => a?.offset === b.offset && (!a.id || !b.id || a.id === b.id);

/**
 * Whether `a` is the later. Ids decide, since they keep rising when a reset lowers the offsets.
 * @param {Position} a
 * @param {Position} b
 */
export const isAfter = (a, b) => (a.id && b.id ? BigInt(a.id) > BigInt(b.id) : a.offset > b.offset);
