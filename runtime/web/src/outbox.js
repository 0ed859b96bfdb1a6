// Publishes that have no answer yet. Each gets exactly one, and it is never a guess.
//
// A publish is numbered only as it is handed to the socket, so one that is still waiting was surely
// never sent in this session, and one that is refused here uses no `seq`.

import { addKey, toFrame } from "./body.js";
import { MoorlineError, broken, refusal, unknown } from "./errors.js";
import { admits, defer, randomId } from "./util.js";

/** @import { Body } from "./body.js" */
/** @import { Bound, Stored } from "./types.js" */
/** @import { Deferred } from "./util.js" */
/** @import { Frame, Limits } from "./wire.js" */

/** How long a key is relied on: half of the 48 hours for which the gateway keeps it. */
const KEY_LIFE = 864e5;
/**
 * Connections lost with publishes unanswered, after which each starts slowly. A link that always
 * breaks within a burst would otherwise carry the same publishes for ever, and never an answer.
 */
const SLOW_AFTER = 3;

/**
 * @typedef {object} Entry
 * @property {Body} body
 * @property {Deferred<Stored>} answer
 * @property {number} size What it counts for against the bound.
 * @property {number} expiry When it is too late to send it for the first time, or 0.
 * @property {number} firstSent When it may first have been sent, or 0.
 * @property {boolean} carried Whether an earlier session may have stored it.
 * @property {boolean} isCall
 * @property {MoorlineError} [withheld] Why only its `seq` was last sent.
 */

/**
 * The highest `seq` answered, how many entries are numbered, and all of them.
 * @typedef {[number, number, [Body, number, number, boolean][]]} SavedOutbox
 */

export class Outbox {
  /** The highest `seq` that has its answer. */
  #answered = 0;
  /** @type {Entry[]} The publishes whose `seq`s follow it. */
  #numbered = [];
  /** @type {Entry[]} */
  #waiting = [];
  /** How many may be unanswered. Each answer adds one, which doubles it every round trip. */
  #window = Infinity;
  #setbacks = 0;
  #bound;
  /** How many of the numbered the present connection has been given. */
  written = 0;
  /** The sum of the entries' sizes. */
  held = 0;
  /** Whether a reply would be heard. Until then a call waits, and so does all that follows it. */
  mayCall = false;
  /** Whether it differs from what was last saved. */
  isDirty = false;

  /** @param {Bound} bound */
  constructor(bound) {
    this.#bound = bound;
  }

  get count() {
    return this.#numbered.length + this.#waiting.length;
  }

  /**
   * @param {Body} body
   * @param {number} expiry
   * @param {boolean} isCall
   */
  enqueue(body, expiry, isCall) {
    const entry = entryOf(body, expiry, 0, false, isCall);
    if (!admits(this.count + 1, this.held + entry.size, this.#bound)) {
      throw new MoorlineError("full", "the outbox is full");
    }
    this.held += entry.size;
    this.isDirty = true;
    this.#waiting.push(entry);
    return entry;
  }

  /**
   * Fails a publish with `error`, and says so, if it has never been sent.
   * @param {Entry} entry
   * @param {MoorlineError} error
   */
  withdraw(entry, error) {
    const index = entry.firstSent ? -1 : this.#waiting.indexOf(entry);
    if (index >= 0) this.#settle(this.#waiting.splice(index, 1)[0], error);
    return index >= 0;
  }

  /**
   * Starts again from the oldest unanswered publish, if the gateway's count agrees with ours.
   * @param {number} lastSeq
   */
  welcomed(lastSeq) {
    if (this.written) this.#setbacks++;
    this.#window = this.#setbacks < SLOW_AFTER ? Infinity : 1;
    this.written = 0;
    if (lastSeq < this.#answered) throw dataLost();
    // A 409 would then confirm somebody else's publish as ours.
    if (lastSeq > this.#answered + this.#numbered.length) throw sessionShared();
  }

  /**
   * The next frame to send, if there is one.
   * @param {number} now
   * @param {Limits} limits
   */
  poll(now, limits) {
    const head = `{"type":"publish","seq":${this.#answered + this.written + 1}`;
    while (this.written < this.#window) {
      const again = this.#numbered[this.written];
      const entry = again ?? this.#waiting[0];
      if (!entry || (!again && entry.isCall && !entry.carried && !this.mayCall)) return;
      let text = `${head}}`;
      entry.withheld = undefined;
      try {
        if (entry.expiry && entry.expiry <= now) throw expired();
        if (entry.carried && !keyHolds(entry, now)) {
          throw new MoorlineError("expired", "its key is over 24 hours old");
        }
        text = toFrame(head, entry.body, limits);
      } catch (error) {
        // The limits may have shrunk since it was numbered, or its key grown old. Its bare `seq`
        // stores nothing, and still draws the answer that it had, if it had one.
        entry.withheld = /** @type {MoorlineError} */ (error);
      }
      if (!again) {
        this.#waiting.shift();
        if (entry.withheld) {
          this.#settle(entry, entry.withheld);
          continue;
        }
        entry.firstSent ||= now;
        entry.expiry = 0;
        this.isDirty = true;
        this.#numbered.push(entry);
      }
      this.written++;
      return text;
    }
  }

  /** @param {Frame} frame A `published`, or an `error` about a publish. */
  receive(frame) {
    const { seq, code, offset, id } = frame;
    if (code === 412) throw dataLost();
    if (!this.written || seq !== this.#answered + 1) throw broken(`seq ${seq} is out of turn`);
    const entry = /** @type {Entry} */ (this.#numbered.shift());
    this.written--;
    this.#answered++;
    this.#window++;
    if (!this.count) {
      this.#window = Infinity;
      this.#setbacks = 0;
    }
    if (!code || code === 409) this.#settle(entry, { offset, id, duplicate: !!frame.duplicate });
    else if (code === 410) this.#settle(entry, unknown(refusal(frame)));
    else this.#settle(entry, entry.withheld ?? refusal(frame));
  }

  /**
   * Keeps, in order, what is safe to send in a new session, and fails the rest.
   * @param {number} now
   * @param {MoorlineError} cause
   */
  loseSession(now, cause) {
    this.#waiting = [...this.#numbered.splice(0), ...this.#waiting].filter((entry) => {
      if (!entry.firstSent) return true;
      if (keyHolds(entry, now)) return (entry.carried = true);
      this.#settle(entry, unknown(cause));
    });
    this.#answered = this.written = this.#setbacks = 0;
  }

  /** @param {MoorlineError} error Of the kind `closed`. */
  fail(error) {
    for (const entry of [...this.#numbered.splice(0), ...this.#waiting.splice(0)]) {
      this.#settle(entry, entry.firstSent ? unknown(error) : error);
    }
  }

  /**
   * What a later page needs. Copies of it may come to life in two tabs, so whatever has no `seq`
   * yet gets a key, by which the gateway stores it once whoever sends it.
   * @param {number} now
   * @param {boolean} isReleased Whether the next page may send it all, while this one lies in the cache.
   * @returns {SavedOutbox}
   */
  snapshot(now, isReleased) {
    for (const entry of this.#waiting) {
      if (!entry.body.key) addKey(entry.body, randomId());
      if (isReleased) entry.firstSent ||= now;
    }
    const entries = [...this.#numbered, ...this.#waiting];
    return [
      this.#answered,
      this.#numbered.length,
      entries.map((entry) => [entry.body, entry.expiry, entry.firstSent || now, entry.carried]),
    ];
  }

  /**
   * Puts an earlier page's publishes before those of this one, which has numbered none. All count as
   * possibly sent.
   * @param {SavedOutbox} saved
   */
  restore([answered, numbered, saved]) {
    const entries = saved.map((fields) => entryOf(...fields, false));
    for (const entry of entries) this.held += entry.size;
    this.#answered = answered;
    this.#numbered = entries.slice(0, numbered);
    this.#waiting = [...entries.slice(numbered), ...this.#waiting];
    return entries;
  }

  /**
   * @param {Entry} entry
   * @param {Stored | MoorlineError} outcome
   */
  #settle({ answer, size, carried }, outcome) {
    this.held -= size;
    this.isDirty = true;
    if (!(outcome instanceof MoorlineError)) return answer.resolve(outcome);
    // Only a key bound to other data shows that the earlier session stored nothing either.
    const isOpen = carried && outcome.code !== 422 && outcome.kind !== "unknown";
    answer.reject(isOpen ? unknown(outcome) : outcome);
  }
}

export const expired = () => new MoorlineError("expired", "its time ran out before it was sent");

export const sessionShared = () => new MoorlineError("session-shared", "another client has used this session");

const dataLost = () => new MoorlineError("data-lost", "the gateway's store has lost publishes");

/**
 * @param {Entry} entry
 * @param {number} now
 */
const keyHolds = (entry, now) => entry.body.key && now - entry.firstSent < KEY_LIFE;

/**
 * @param {Body} body
 * @param {number} expiry
 * @param {number} firstSent
 * @param {boolean} carried
 * @param {boolean} isCall
 * @returns {Entry}
 */
function entryOf(body, expiry, firstSent, carried, isCall) {
  const size = body.channel.length + body.headers.length + body.data.length;
  return { body, answer: defer(), size, expiry, firstSent, carried, isCall, withheld: undefined };
}
