// What opens, resumes and prolongs a session: tokens, the resume token, and when rights end.
//
// Expiry is reckoned from `expires_in_ms`, so a wrong wall clock changes nothing. A token is sent
// once, since the gateway may have spent it even if no answer came.

import { field } from "./json.js";
import { backoff } from "./time.js";
import { max, min } from "./util.js";

/** How long an unsent token is kept: well within the 5 minutes for which it works. */
const SHELF_LIFE = 120e3;
/** Rights are refreshed with a fifth of their life left, but no earlier than this before they end. */
const MAX_MARGIN = 600e3;
/** Keeps a source whose tokens are all about to expire from being asked in a tight loop. */
const MIN_LIFE = 250;

/** @typedef {{ id: string, resume: string, attempt: number }} Session */

/**
 * The text of a token's claim, taken on trust. Parsing would make two big numeric users one.
 * @param {string} token
 * @param {string} name
 */
export function claim(token, name) {
  try {
    const claims = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return field(claims, name).replace(/^"|"$/g, "");
  } catch {
    return "";
  }
}

export class Credentials {
  /** @type {Session | undefined} */
  session;
  rightsEnd = 0;
  /** While a token is being fetched, when that is given up. Otherwise 0. */
  askedUntil = 0;
  /** A token that has not been sent. */
  #token = "";
  #heldSince = 0;
  /** Whether one went out on the present connection, and has no answer yet. */
  #isSent = false;
  #margin = 0;
  #refreshAt = 0;
  #failures = 0;

  /** When a connected client should ask for a token. */
  get refreshAt() {
    return this.askedUntil || this.#token || this.#isSent ? Infinity : this.#refreshAt;
  }

  /**
   * Whether a `hello` has what it needs. While rights last, that takes no call to the backend.
   * @param {number} now
   */
  canGreet(now) {
    this.#discardStale(now);
    return now < this.rightsEnd || this.#token;
  }

  /**
   * @param {number} now
   * @param {string} token `""` forgets the one that is held or asked for.
   */
  hold(now, token) {
    this.askedUntil = 0;
    this.#token = token;
    this.#heldSince = now;
  }

  /**
   * The source gave no token, or the gateway refused it. A refresh is tried again later, more gently
   * than a connection, since rights still hold and it is the backend that is failing.
   * @param {number} now
   */
  tokenFailed(now) {
    this.hold(now, "");
    this.#isSent = false;
    this.#refreshAt = now + backoff(1000, 30e3, this.#failures++);
  }

  /** The token to send, if one is held. */
  spend() {
    const token = this.#token;
    this.#token = "";
    this.#isSent ||= !!token;
    return token || undefined;
  }

  /**
   * The fields of a `hello` that say who we are.
   * @param {number} now
   */
  greeting(now) {
    const { session } = this;
    const token = now < this.rightsEnd ? undefined : this.spend();
    return { token, resume: session?.resume, attempt: session && ++session.attempt };
  }

  /**
   * @param {number} now
   * @param {import("./wire.js").Frame} welcome
   */
  welcomed(now, welcome) {
    const attempt = this.session?.attempt ?? 0;
    this.session = { id: welcome.session, resume: welcome.resume, attempt };
    this.granted(now, welcome.expires_in_ms);
    this.#discardStale(now);
  }

  /**
   * The gateway said that rights last for `left`.
   * @param {number} now
   * @param {number} left
   */
  granted(now, left) {
    if (this.#isSent) this.#margin = this.#failures = 0;
    this.#isSent = false;
    // Resuming under the same rights must not put their refresh off.
    this.#margin = max(this.#margin, min(MAX_MARGIN, left / 5));
    this.rightsEnd = now + left;
    this.#refreshAt = now + max(left - this.#margin, MIN_LIFE);
  }

  disconnected() {
    this.#isSent = false;
  }

  /** @param {number} now */
  #discardStale(now) {
    if (now - this.#heldSince >= SHELF_LIFE) this.#token = "";
  }
}
