// One channel across connections: what the gateway was asked, its readers, and their acks.
//
// A connection has one subscription to a channel, so readers share it. It serves those that stand
// where it stands. For any other it subscribes again, and those that are ahead rejoin as it passes
// them. So whatever it cannot use now it drops: positions are all that it needs to go on.
//
// It has one request open at a time, so that every frame is known to belong to one `subscribe`.
// Others would see it leave a room, so there it replaces its subscription without an `unsubscribe`.

import { broken, invalid, refusal } from "./errors.js";
import { Room } from "./room.js";
import { min, stringify } from "./util.js";
import { Signal, agree, bare, demand, isAfter } from "./wire.js";

/** @import { Item, Reader } from "./reader.js" */
/** @import { Position } from "./types.js" */
/** @import { Frame } from "./wire.js" */

const OFF = 0;
const JOINING = 1;
const LIVE = 2;
const LEAVING = 3;
const START = { offset: 0 };

/**
 * The order in which readers get the subscription: the new, then the furthest behind.
 * @param {Reader} reader
 */
const rank = (reader) => (reader.handledTo && reader.queuedTo?.offset) ?? -1;

/**
 * Whether one `subscribe` serves both.
 * @param {Reader} a
 * @param {Reader} b
 */
const startAlike = ({ queuedTo, options }, b) =>
  b.queuedTo
    ? agree(queuedTo, b.queuedTo)
    : !queuedTo && options.cursor === b.options.cursor && options.last === b.options.last;

/** @param {Reader} reader */
const cursorOf = (reader) => reader.options.cursor;

export class Feed {
  /** @type {Reader[]} */
  readers = [];
  #channel;
  #wire = OFF;
  /** @type {Reader[]} Those for whom the last `subscribe` was sent. */
  #asked = [];
  /** Whether it named the cursor, and whether it asked for no messages. */
  #takesAcks = false;
  #isPaused = false;
  /** @type {Position} Where the subscription stands. */
  #at = START;
  /** The channel's newest offset when it began, and whether it has got there. */
  #head = 0;
  #isCaughtUp = false;
  /** @type {Room | undefined} */
  #room;
  /** @type {string | undefined} The cursor that the acks are for. */
  #cursor;
  /** @type {Position} The offsets of acks: `confirmed <= sent <= wanted`. */
  #wanted = START;
  #sent = 0;
  #confirmed = 0;
  /** Counts resets. An item from before the last names an offset that is now another message's. */
  #epoch = 0;

  /**
   * @param {string} channel
   * @param {(feed: Feed) => void} schedule Gives it a turn to send.
   */
  constructor(channel, schedule) {
    this.#channel = channel;
    this.schedule = () => schedule(this);
  }

  get owesAck() {
    return this.#wanted.offset > this.#confirmed;
  }

  /** Whether nobody reads it, and the gateway knows all that it needs to. */
  get isFinished() {
    return !this.readers.length && this.#wire === OFF && !this.owesAck;
  }

  get channel() {
    return this.#channel;
  }

  /**
   * @param {Reader} reader
   * @param {Position} [done] How far its cursor had been handled by the page before this one.
   */
  add(reader, done) {
    const { cursor, last } = reader.options;
    this.schedule();
    if (cursor && this.readers.some((other) => (cursorOf(other) ?? cursor) !== cursor)) {
      return reader.end(invalid(`${this.#channel} is being read with another cursor`));
    }
    if (done && !reader.queuedTo) {
      reader.queuedTo = this.#wanted = done;
      this.#cursor = cursor;
    }
    const isLive = this.#wire === LIVE && this.#isCaughtUp && this.readers.some((it) => it.isAttached);
    if (isLive && !cursor && !last && !reader.queuedTo) reader.attach(this.#at, this.#at.offset);
    reader.feed = this;
    this.readers = [...this.readers, reader];
    reader.showRoom(this.#room);
  }

  /** @param {Reader} reader */
  remove(reader) {
    this.readers = this.readers.filter((other) => other !== reader);
    const other = this.readers.find(cursorOf);
    if (other) this.acknowledge(other);
    this.schedule();
  }

  /**
   * Moves the cursor as far as `reader` and all others with it have got.
   * @param {Reader} reader
   */
  acknowledge(reader) {
    let least = reader.lastDone;
    for (const other of this.readers) {
      const done = other.lastDone;
      if (cursorOf(other) && least && !(done && done.offset >= least.offset)) least = done;
    }
    const isOurs = least?.epoch === this.#epoch && cursorOf(reader) === this.#cursor;
    if (least && isOurs && least.offset > this.#wanted.offset) {
      this.#wanted = least;
      this.schedule();
    }
  }

  /** The next frame to send, if there is one. */
  poll() {
    if (this.#wire === JOINING || this.#wire === LEAVING) return;
    const { readers } = this;
    const isLive = this.#wire === LIVE;
    const canAck = isLive && this.#takesAcks && this.#at.offset >= this.#wanted.offset;
    if (canAck && this.#wanted.offset > this.#sent) {
      this.#sent = this.#wanted.offset;
      return this.#frame("ack", bare(this.#wanted));
    }
    // An ack needs a subscription, so one stays after its reader has left, until the ack is saved.
    const lingers = this.owesAck && !readers.some((reader) => cursorOf(reader) && reader.handledTo);
    if (lingers && canAck) return;
    const hungry = readers.filter((reader) => !reader.isPaused);
    const served = hungry.filter((reader) => reader.isAttached);
    const [stray] = hungry.filter((reader) => !reader.isAttached).sort((a, b) => rank(a) - rank(b));
    const stays = this.#room && readers[0];
    if (isLive) {
      const canWait = !stray || (!this.#isCaughtUp && stray.handledTo);
      const isRight = served[0]
        ? canWait && this.#takesAcks === served.some(cursorOf)
        : !stray && stays && this.#isPaused;
      if (isRight && !lingers) return;
      if (!stays) {
        this.#wire = LEAVING;
        return this.#frame("unsubscribe");
      }
    }
    if (lingers) return this.#subscribe([], this.#wanted, this.#cursor);
    const lead = stray ?? served[0] ?? stays;
    if (!lead) return;
    const asked = (hungry[0] ? hungry : readers).filter((reader) => startAlike(reader, lead));
    const cursor = asked.map(cursorOf).find(Boolean);
    if (cursor && !this.owesAck && asked.some((reader) => !reader.handledTo)) this.#forgetAcks();
    return this.#subscribe(asked, lead.queuedTo, cursor, lead.options.last, !hungry[0]);
  }

  /**
   * @param {Frame} frame
   * @param {string} text
   * @param {(error: Error) => void} warn
   */
  receive(frame, text, warn) {
    const { type, op, position } = frame;
    const wire = this.#wire;
    if (type === "message" && wire === LIVE) {
      this.#message(frame, text);
    } else if (type === "gap" && wire === LIVE) {
      demand(position && frame.reason);
      if (frame.reason === "reset" && this.#takesAcks) {
        this.#epoch++;
        this.#forgetAcks();
      }
      this.#advance({ ...bare(position), frame, text, epoch: this.#epoch });
    } else if (type === "signal" && wire === LIVE) {
      for (const reader of this.readers) reader.tell(reader.options.onSignal, new Signal(frame, text));
    } else if (type === "presence" && wire === LIVE) {
      this.#presence(frame);
    } else if (type === "subscribed" && wire === JOINING) {
      this.#subscribed(frame);
    } else if (type === "acked" || op === "ack") {
      const offset = op ? this.#sent : min(frame.offset, this.#sent);
      if (offset > this.#confirmed) this.#confirmed = offset;
      if (op) warn(refusal(frame));
    } else if (op === "subscribe" && (wire === JOINING || wire === LIVE)) {
      const refused = wire === LIVE ? this.readers : this.#asked;
      this.disconnected();
      // It may be about the subscription that was being replaced, so the new one may live.
      if (this.#room && wire === JOINING) this.#wire = LIVE;
      this.#takesAcks = this.#isPaused = false;
      for (const reader of refused) reader.end(refusal(frame));
      this.#epoch++;
      this.#forgetAcks();
    } else if (wire === LEAVING && (type === "unsubscribed" || op === "unsubscribe")) {
      this.#wire = OFF;
      this.#room = undefined;
    }
    this.schedule();
  }

  disconnected() {
    this.#wire = OFF;
    for (const reader of this.readers) reader.isAttached = false;
    this.schedule();
  }

  /**
   * @param {string} type
   * @param {object} [fields]
   */
  #frame(type, fields) {
    return stringify({ type, channel: this.#channel, ...fields });
  }

  #forgetAcks() {
    this.#wanted = START;
    this.#sent = this.#confirmed = 0;
  }

  /**
   * @param {Reader[]} asked
   * @param {Position | undefined} after
   * @param {string | undefined} cursor
   * @param {number} [last]
   * @param {boolean} [paused]
   */
  #subscribe(asked, after, cursor, last, paused = false) {
    this.#wire = JOINING;
    this.#asked = asked;
    this.#isPaused = paused;
    this.#takesAcks = !!cursor;
    this.#cursor = cursor ?? this.#cursor;
    this.#sent = this.#confirmed;
    return this.#frame("subscribe", {
      ...(after ? { after: bare(after) } : { last }),
      cursor,
      paused: paused || undefined,
      presence: this.#room?.version,
    });
  }

  /** @param {Frame} frame */
  #subscribed({ position, head, presence }) {
    demand(position);
    this.#wire = LIVE;
    this.#room = presence ? (this.#room ?? new Room()) : undefined;
    this.#at = position;
    this.#head = head;
    this.#isCaughtUp = position.offset === head;
    for (const reader of this.readers) {
      reader.isAttached = false;
      const isHere = agree(reader.queuedTo, position) || (!reader.handledTo && this.#asked.includes(reader));
      if (isHere && !reader.isPaused && !this.#isPaused) reader.attach(position, head);
    }
  }

  /**
   * @param {Frame} frame
   * @param {string} text
   */
  #message(frame, text) {
    const { offset, id } = frame;
    const last = this.#at.offset;
    demand(id);
    if (offset === last + 1) this.#advance({ offset, id, frame, text, epoch: this.#epoch });
    else if (offset > last || isAfter(frame, this.#at)) {
      throw broken(`offset ${offset} followed ${last} with no gap`);
    }
  }

  /** @param {Item} item */
  #advance(item) {
    this.#at = item;
    this.#isCaughtUp ||= item.offset >= this.#head;
    for (const reader of this.readers) {
      if (reader.isAttached) reader.offer(item);
      else reader.isAttached = !!reader.handledTo && !reader.isPaused && agree(reader.queuedTo, item);
    }
  }

  /** @param {Frame} frame */
  #presence(frame) {
    (this.#room ??= new Room()).receive(frame);
    for (const reader of this.readers) reader.showRoom(this.#room);
  }
}
