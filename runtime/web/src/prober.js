// When to probe a link with a heartbeat, and when to give it up.
//
// A link is probed only while something is expected of it: an answer, or more of a steady stream.
// Each wait starts when its probe is really sent, so a late timer costs no more than one miss.

import { max, min } from "./util.js";

/** Silence that says nothing about the link: a commit may take this long. */
const PAUSE = 1000;
/** The probes in a row that must go unanswered. */
const MISSES = 3;
/** Three of these outlast a stall of 2 s and a slow round trip, and with the pause fit in 5 s. */
const MIN_WAIT = 1200;
/** With nothing else expected there is no hurry, and a sleeping radio takes seconds to wake. */
const MIN_IDLE_WAIT = 3000;
const MAX_WAIT = 8000;

export const ALIVE = 0;
export const PROBE = 1;
export const DEAD = 2;

export class Prober {
  /** The mean of the last eight round trips. */
  rtt = 0;
  #deviation = 0;
  /** @type {number[]} */
  #trips = [];
  /** @type {number[]} Those of the last five seconds that had traffic. */
  #busy = [];
  /** When the present wait began: at the last probe, or when something became expected. */
  #since = 0;
  #unanswered = 0;
  #isExpecting = false;
  #isOn;

  /**
   * @param {boolean} isOn Without it, only the heartbeats of an idle link are probes.
   * @param {number} guess Stands in until a round trip is measured.
   */
  constructor(isOn, guess) {
    this.#isOn = isOn;
    this.measured(min(guess, MAX_WAIT));
    this.#trips = [];
  }

  get isSteady() {
    return this.#busy.length > 3;
  }

  /**
   * A frame arrived.
   * @param {number} now
   */
  heard(now) {
    this.#unanswered = 0;
    this.#isExpecting = false;
    this.#advance(now);
    if (this.isSteady) this.expect(now);
  }

  /**
   * Something other than a heartbeat or its ack was carried.
   * @param {number} now
   */
  carried(now) {
    const second = this.#advance(now);
    if (!this.#busy.includes(second)) this.#busy.push(second);
    if (this.isSteady) this.expect(now);
  }

  /**
   * The gateway owes us a frame.
   * @param {number} now
   */
  expect(now) {
    if (!this.#isOn || this.#isExpecting) return;
    this.#isExpecting = true;
    if (!this.#unanswered) this.#since = now;
  }

  /**
   * A heartbeat that was sent for another reason counts as the first probe, if none is out.
   * @param {number} now
   */
  begin(now) {
    if (this.#unanswered) return;
    this.#since = now;
    this.#unanswered = 1;
  }

  /** @param {number} trip One longer than any wait was held up by something other than the link. */
  measured(trip) {
    if (!(trip >= 0 && trip <= MAX_WAIT)) return;
    const trips = (this.#trips = [max(trip, 1), ...this.#trips.slice(0, 7)]);
    const mean = (/** @type {number[]} */ all) => all.reduce((a, b) => a + b) / all.length;
    this.rtt = mean(trips);
    this.#deviation = Math.sqrt(mean(trips.map((each) => (each - this.rtt) ** 2)));
  }

  /** @param {number} earliest Probing does not begin before this. */
  deadline(earliest) {
    const least = this.#isExpecting ? MIN_WAIT : MIN_IDLE_WAIT;
    const wait = min(max(Math.round(6 * this.rtt), least), MAX_WAIT);
    if (this.#unanswered) return this.#since + wait;
    if (!this.#isExpecting) return Infinity;
    const jitter = 1 + 0.15 * max((this.#deviation - 20) / 20, 0);
    const interval = max(2 * this.rtt, 100) * jitter * 0.5 ** (this.#busy.length / 5);
    return max(this.#since + PAUSE + min(Math.round(interval), wait), earliest);
  }

  /**
   * @param {number} now
   * @param {number} earliest
   */
  judge(now, earliest) {
    const late = now - this.deadline(earliest);
    if (late < 0) return ALIVE;
    // After a freeze of our own the answer may be lying unread. That is forgiven only once, or a
    // page whose timers are always late would never give a link up.
    if (this.#unanswered >= (late > PAUSE ? MISSES + 1 : MISSES)) return DEAD;
    this.#since = now;
    this.#unanswered++;
    return PROBE;
  }

  /** @param {number} now */
  #advance(now) {
    const second = Math.floor(now / 1000);
    while (this.#busy[0] <= second - 5) this.#busy.shift();
    return second;
  }
}
