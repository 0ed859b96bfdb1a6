// The client's channels by name, and whose turn it is to send.

import { Feed } from "./feed.js";
import { bare } from "./wire.js";

/** @import { MoorlineError } from "./errors.js" */
/** @import { Reader } from "./reader.js" */
/** @import { Position } from "./types.js" */

/** @typedef {[channel: string, cursor: string, done: Position][]} SavedCursors */

export class Feeds {
  /** @type {Map<string, Feed>} */
  byName = new Map();
  /** @type {SavedCursors} What the page before this one had handled, until a reader takes over. */
  restored = [];
  /** @type {Set<Feed>} */
  #turns = new Set();
  /** @type {[Reader, (user: string) => string][]} Readers that wait to know the user. */
  #early = [];
  /** @type {string | undefined} */
  #user;
  #wake;

  /** @param {() => void} wake */
  constructor(wake) {
    this.#wake = wake;
  }

  get oweAcks() {
    return [...this.byName.values()].some((feed) => feed.owesAck);
  }

  get #readers() {
    return [...this.byName.values()].flatMap((feed) => feed.readers);
  }

  /**
   * @param {Reader} reader
   * @param {(user: string) => string} nameFor Gives the channel.
   */
  subscribe(reader, nameFor) {
    if (this.#user === undefined) return void this.#early.push([reader, nameFor]);
    if (reader.isEnded) return;
    const channel = nameFor(this.#user);
    const feed = this.byName.get(channel) ?? new Feed(channel, this.#schedule);
    const index = this.restored.findIndex((saved) => saved[0] === channel && saved[1] === reader.options.cursor);
    this.byName.set(channel, feed);
    feed.add(reader, index < 0 ? undefined : this.restored.splice(index, 1)[0][2]);
  }

  /** @param {string} user */
  welcomed(user) {
    this.#user = user;
    for (const early of this.#early.splice(0)) this.subscribe(...early);
  }

  /** The next frame to send, if there is one. */
  poll() {
    for (const feed of this.#turns) {
      // A handler may finish after its channel has been forgotten.
      const isKnown = this.byName.get(feed.channel) === feed;
      const text = isKnown && feed.poll();
      if (text) return text;
      this.#turns.delete(feed);
      if (isKnown && feed.isFinished) this.byName.delete(feed.channel);
    }
  }

  disconnected() {
    for (const feed of this.byName.values()) feed.disconnected();
  }

  /** @param {MoorlineError} [error] */
  end(error) {
    for (const reader of [...this.#early.splice(0).map(([early]) => early), ...this.#readers]) {
      reader.end(error);
    }
  }

  /**
   * How far each cursor has been handled, which its last ack may not have told the gateway.
   * @returns {SavedCursors}
   */
  snapshot() {
    const saved = [...this.restored];
    for (const { feed, options, handledTo } of this.#readers) {
      if (feed && options.cursor && handledTo) saved.push([feed.channel, options.cursor, bare(handledTo)]);
    }
    return saved.sort((a, b) => a[2].offset - b[2].offset);
  }

  /** @param {Feed} feed */
  #schedule = (feed) => {
    this.#turns.add(feed);
    this.#wake();
  };
}
