// When the client sends a heartbeat, and when it gives a connection up.
//
// The prober judges the link. This adds the idle heartbeat, a machine that slept, and a message that
// needs ever more time to get through.

import { ALIVE, DEAD, PROBE, Prober } from "./prober.js";
import { max, min } from "./util.js";

/** A heartbeat this late means sleep, and that the gateway has closed the connection meanwhile. */
const OVERSLEPT = 65e3;
/** The silence that one setback excuses. Each further one adds twice as much as the last. */
const EXCUSED = 5000;
/** Excuses over 5 minutes, in which 1 MiB crosses a 32 kbit/s link. */
const MAX_SETBACKS = 6;

export class Liveness {
  prober = new Prober(false, 0);
  sentAt = 0;
  /** Connections given up since a publish was last answered. */
  setbacks = 0;
  /**
   * Connections given up since a heartbeat was last answered. A WebSocket shows nothing of a message
   * until all of it has come, so a large one on a slow link looks like silence, again and again.
   */
  stalls = 0;
  #heardAt = 0;
  /** When the last heartbeat was sent, and when the first since `heardAt` was. */
  #probedAt = 0;
  #askedAt = 0;
  #settings;

  /** @param {import("./types.js").Settings} settings */
  constructor(settings) {
    this.#settings = settings;
  }

  /** Whether to promise prompt answers. They would queue behind a message that is stuck. */
  get isPrompt() {
    return this.#settings.prompt && this.#level < 2;
  }

  get wakeAt() {
    return min(this.#heartbeatAt, this.prober.deadline(this.#excusedUntil));
  }

  get #level() {
    return min(max(this.setbacks, this.stalls - 1), MAX_SETBACKS);
  }

  get #excusedUntil() {
    return this.#heardAt + EXCUSED * (2 ** this.#level - 1);
  }

  get #heartbeatAt() {
    // A link that is never silent would otherwise never be measured.
    const quiet = min(this.sentAt, max(this.#heardAt, this.#probedAt));
    return (this.prober.isSteady ? this.#probedAt : quiet) + this.#settings.heartbeat;
  }

  /**
   * @param {number} now
   * @param {number} roundTrip The quicker step of the handshake.
   */
  welcomed(now, roundTrip) {
    this.prober = new Prober(this.#settings.probing, roundTrip);
    this.sentAt = this.#probedAt = now;
  }

  /**
   * A frame arrived. If it is the first since a heartbeat, gives how long it took, and otherwise -1.
   * @param {number} now
   */
  heard(now) {
    const took = this.#askedAt ? now - this.#askedAt : -1;
    this.#askedAt = 0;
    this.#heardAt = now;
    this.prober.heard(now);
    return took;
  }

  disconnected() {
    this.#askedAt = 0;
  }

  /** @param {number} now */
  judge(now) {
    if (now - this.sentAt - this.#settings.heartbeat >= OVERSLEPT) return DEAD;
    const verdict = this.prober.judge(now, this.#excusedUntil);
    if (verdict === DEAD) {
      this.setbacks++;
      this.stalls++;
      return DEAD;
    }
    if (verdict === ALIVE) {
      if (now < this.#heartbeatAt) return ALIVE;
      if (this.#excusedUntil <= now) this.prober.begin(now);
    }
    this.sentAt = this.#probedAt = now;
    this.#askedAt ||= now;
    return PROBE;
  }
}
