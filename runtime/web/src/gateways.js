// Which of several gateways to connect to.
//
// Each has a breaker, whose probes are the attempts to connect and the heartbeats. The client starts
// with the first, stays while it works, and otherwise goes to the healthiest of the next.

import { invalid, wrap } from "./errors.js";
import { min } from "./util.js";

/** A probe that takes longer than this counts against its gateway. */
const SLOW = 1500;
/** One that takes this long is a miss. */
const LOST = 3000;
/** The slow or missed probes in a row that break what was healthy. */
const STRIKES = 3;

const HEALTHY = 0;
const SOFT_BROKEN = 1;
const HARD_BROKEN = 2;

/** @param {string | URL} text */
function socketUrl(text) {
  let url;
  try {
    url = new URL(text, globalThis.location?.href);
  } catch (cause) {
    throw wrap("invalid", cause);
  }
  if (!text || !/^(ws|http)s?:$/.test(url.protocol)) throw invalid("the URL must be ws:// or wss://");
  url.hash = "";
  if (url.pathname === "/") url.pathname = "/ws";
  return url.href.replace(/^http/, "ws");
}

export class Gateways {
  #all;
  #current = 0;
  /** Attempts in a row that gave no connection that stayed up. */
  #failures = 0;

  /** @param {readonly (string | URL)[]} urls */
  constructor(urls) {
    this.#all = (urls.length ? urls : [""]).map((url) => ({
      url: socketUrl(url),
      health: HEALTHY,
      strikes: 0,
    }));
  }

  get url() {
    return this.#all[this.#current].url;
  }

  /** Whether a connection that still works should be left for another gateway. */
  get isWorthLeaving() {
    const isBroken = this.#all[this.#current].health === HARD_BROKEN;
    return isBroken && this.#all.some(({ health }) => health === HEALTHY);
  }

  /**
   * How long a step of an attempt may take. It is cut short while another gateway is still to be
   * tried, and not after that, since the slowness may be our own link's.
   * @param {number} timeout
   */
  patience(timeout) {
    return this.#failures + 1 < this.#all.length ? min(timeout, LOST) : timeout;
  }

  /** @param {number} took How long the present gateway took to answer. */
  answered(took) {
    const gateway = this.#all[this.#current];
    if (took <= SLOW) gateway.health = gateway.strikes = 0;
    else if (gateway.health) gateway.health = took < LOST ? SOFT_BROKEN : HARD_BROKEN;
    else if (++gateway.strikes === STRIKES) gateway.health = SOFT_BROKEN;
  }

  /**
   * The connection or the attempt has ended.
   * @param {boolean} wasStable
   * @param {boolean} isAtFault
   */
  ended(wasStable, isAtFault) {
    if (wasStable) this.#failures = 0;
    if (!isAtFault) return;
    this.answered(LOST);
    if (!wasStable) this.#failures++;
    const all = this.#all;
    // One that has served us until now may be the best still. Once as many attempts have failed as
    // there are gateways, the broken get their turns too: nothing else could mend them.
    const candidates = !this.#failures ? all.length : this.#failures < all.length ? all.length - 1 : 1;
    const next = Array.from({ length: candidates }, (_, step) => (this.#current + step + 1) % all.length);
    this.#current = next.sort((a, b) => all[a].health - all[b].health)[0];
  }
}
