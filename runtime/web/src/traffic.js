// The frames of one welcomed connection: which goes next, and whom each that comes concerns.

import { toFrame } from "./body.js";
import { refusal } from "./errors.js";
import { clock } from "./time.js";
import { stringify } from "./util.js";
import { demand } from "./wire.js";

/** @import { Frame, Limits } from "./wire.js" */

export class Traffic {
  /** @type {string[]} Frames that go before any other. */
  #urgent = [];
  #isByeSent = false;
  #machine;
  #socket;
  #since;
  #limits;
  /** The resume token just used stays good, to a thief too, until we send something. */
  #isUnconfirmed;

  /**
   * @param {import("./machine.js").Machine} machine
   * @param {import("./socket.js").Socket} socket
   * @param {number} now
   * @param {Limits} limits
   * @param {boolean} isResumed
   */
  constructor(machine, socket, now, limits, isResumed) {
    this.#machine = machine;
    this.#socket = socket;
    this.#since = now;
    this.#limits = limits;
    this.#isUnconfirmed = isResumed;
  }

  /** @param {import("./body.js").Body} body */
  signal(body) {
    if (this.#socket.isFull) return false;
    this.#urgent.push(toFrame('{"type":"signal"', body, this.#limits));
    this.#machine.liveness.prober.carried(clock());
    return true;
  }

  /**
   * Queues a heartbeat. Its ack tells the round trip, with nothing remembered.
   * @param {number} now
   */
  probe(now) {
    this.#urgent.push(`{"type":"heartbeat","seq":${now - this.#since + 1}}`);
  }

  /**
   * Sends all that there is. From then on it counts as possibly sent.
   * @param {number} now
   */
  flush(now) {
    for (let text; (text = this.#urgent.shift() ?? this.#next(now)); this.#isUnconfirmed = false) {
      this.#machine.liveness.sentAt = now;
      this.#socket.send(text);
    }
  }

  /**
   * Hands a frame to the part of the client that it concerns.
   * @param {number} now
   * @param {Frame} frame
   * @param {string} text
   */
  receive(now, frame, text) {
    const { credentials, feeds, histories, liveness, outbox, warn } = this.#machine;
    const { type, seq } = frame;
    const topic = type === "error" ? frame.op : type;
    if (type === "heartbeat") {
      if (!this.#isByeSent) this.#urgent.push(stringify({ type: "heartbeat_ack", seq }));
    } else if (type === "heartbeat_ack") {
      liveness.stalls = 0;
      if (seq) liveness.prober.measured(now - this.#since + 1 - seq);
    } else {
      liveness.prober.carried(now);
      if (topic === "published" || topic === "publish") {
        liveness.setbacks = 0;
        outbox.receive(frame);
      } else if (topic === "history") {
        histories.receive(frame, text);
      } else if (topic === "refreshed") {
        demand(frame.expires_in_ms >= 0);
        credentials.granted(now, frame.expires_in_ms);
      } else if (type !== "error" || /^((un)?subscribe|ack)$/.test(topic)) {
        feeds.byName.get(frame.channel)?.receive(frame, text, warn);
      } else {
        if (topic === "refresh") credentials.tokenFailed(now);
        warn(refusal(frame));
      }
    }
  }

  /** @param {number} now */
  #next(now) {
    if (this.#isByeSent) return;
    const { prober } = this.#machine.liveness;
    const text = this.#request(now);
    // The one frame that draws no answer, so that a crowd's resuming sets off no heartbeats.
    if (!text) return this.#isUnconfirmed && '{"type":"heartbeat_ack","seq":0}';
    prober.expect(now);
    prober.carried(now);
    return text;
  }

  /** @param {number} now */
  #request(now) {
    const { credentials, feeds, histories, outbox } = this.#machine;
    const token = credentials.spend();
    if (token) return stringify({ type: "refresh", token });
    // A socket does not say when it has room again, but an answer brings a turn.
    const isHeldUp = outbox.written && this.#socket.isFull;
    const text = feeds.poll() ?? histories.poll() ?? (isHeldUp ? undefined : outbox.poll(now, this.#limits));
    if (text) return text;
    if ((this.#isByeSent = this.#machine.isDone)) return '{"type":"bye"}';
  }
}
