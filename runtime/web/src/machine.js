// The client's life: getting a connection, keeping it, and what follows when it ends.
//
// Whatever happens only changes state and asks for a turn. A turn runs in a microtask: it does what
// is due, sends what there is, and sets the one timer. So nothing depends on a timer being punctual
// while frames still arrive, and the application is never called from the middle of a change.

import { Credentials, claim } from "./credentials.js";
import { MoorlineError, aborted, blamesGateway, closed, endsSession, isFinal, wrap } from "./errors.js";
import { Feeds } from "./feeds.js";
import { Gateways } from "./gateways.js";
import { Histories } from "./histories.js";
import { Liveness } from "./liveness.js";
import { Outbox, sessionShared } from "./outbox.js";
import { Page } from "./page.js";
import { DEAD, PROBE } from "./prober.js";
import { Socket } from "./socket.js";
import { after, backoff, clock } from "./time.js";
import { Traffic } from "./traffic.js";
import { defer, ignore, max, min, onAbort, parse, stringify } from "./util.js";
import { demand } from "./wire.js";

/** @import { HistoryOptions, Settings, State } from "./types.js" */
/** @import { Frame } from "./wire.js" */

const WAITING = 0;
const NEEDS_TOKEN = 1;
const DIALING = 2;
const GREETING = 3;
const WELCOMED = 4;
const OVER = 5;

/** @param {string} what */
const timedOut = (what) => new MoorlineError("timeout", `timed out waiting for ${what}`);

const otherUser = () => new MoorlineError("signed-out", "the token is for another user");

export class Machine {
  /** @type {State} */
  state = "connecting";
  /** @type {MoorlineError | undefined} Why the last connection, or the client, ended. */
  cause;
  /** @type {string | undefined} */
  user;
  /** @type {Set<import("./types.js").StateListener>} */
  watchers = new Set();
  settings;
  gateways;
  liveness;
  outbox;
  feeds;
  credentials = new Credentials();
  histories = new Histories();
  /** @type {import("./util.js").Deferred<void>} */
  stopped = defer();
  /** @type {Traffic | undefined} There is one while the phase is `WELCOMED`. */
  traffic;
  #phase = WAITING;
  /** When the phase began, and when it ends by itself. */
  #since = 0;
  #until = 0;
  /** The gateway asked for no attempt before this. */
  #notBefore = 0;
  #dialedIn = 0;
  /** Retries since a connection last stayed up. */
  #retries = 0;
  /** Once the application has closed the client: when it stops waiting for answers. */
  #closeAt = Infinity;
  /** @type {string | undefined} The `sub` of the first token. */
  #subject;
  /** Counts requests for a token, so that the answer to one that was given up is ignored. */
  #ticket = 0;
  /** @type {Socket | undefined} */
  #socket;
  #hasTurn = false;
  /** When the first frame since the last turn came, or 0. */
  #heardAt = 0;
  /** By the clock of timers, which may not count a sleep. */
  #timerAt = Infinity;
  #cancelTimer = ignore;
  #page;

  /** Asks for a turn. */
  wake = () => {
    if (this.#hasTurn) return;
    this.#hasTurn = true;
    Promise.resolve().then(this.#turn);
  };

  /** @param {Error} error Something that no caller is waiting for. */
  warn = (error) => queueMicrotask(() => this.settings.onError(error));

  /**
   * @param {readonly (string | URL)[]} urls
   * @param {Settings} settings
   */
  constructor(urls, settings) {
    this.settings = settings;
    this.gateways = new Gateways(urls);
    this.liveness = new Liveness(settings);
    this.outbox = new Outbox(settings.outbox);
    this.feeds = new Feeds(this.wake);
    this.#page = new Page(this);
    this.stopped.promise.catch(ignore);
    this.wake();
  }

  /** Whether every publish, ack and request has its answer. */
  get #isSettled() {
    return !this.#isAsking && !this.feeds.oweAcks;
  }

  get #isAsking() {
    return this.outbox.count || this.histories.requests.length;
  }

  /** Whether the application has closed the client, and nothing is left to wait for. */
  get isDone() {
    return this.#closeAt < Infinity && this.#isSettled;
  }

  /** Throws if the client takes no more work, and otherwise asks for a turn in which to do it. */
  begin() {
    if (this.#phase === OVER) throw closed(this.cause);
    if (this.#closeAt < Infinity) throw closed();
    this.wake();
  }

  /**
   * @param {string} channel
   * @param {HistoryOptions} options
   */
  history(channel, options) {
    this.begin();
    const { promise, reject } = this.histories.ask(channel, options);
    return onAbort(options.signal, promise, () => reject(aborted(options.signal)));
  }

  /**
   * Fails a publish with `error`, and says so, if it has never been sent.
   * @param {import("./outbox.js").Entry} entry
   * @param {MoorlineError} error
   */
  withdraw(entry, error) {
    this.#page.saveAt = 0;
    this.wake();
    return this.outbox.withdraw(entry, error);
  }

  close() {
    if (this.#phase === OVER || this.#closeAt < Infinity) return;
    this.#closeAt = min(clock() + this.settings.closeTimeout, Number.MAX_VALUE);
    this.#page.yieldRecord();
    this.feeds.end();
    if (this.#phase !== WELCOMED && this.#isSettled) this.#stop();
    this.wake();
  }

  /** The network may have changed, or the machine slept: finds out now rather than later. */
  nudge() {
    if (this.#phase === WELCOMED) this.liveness.prober.expect(clock());
    if (this.#phase === WAITING && this.#until < Infinity) this.#until = this.#notBefore;
    this.wake();
  }

  /** The page is leaving. If it comes back, a new token must show that the user is the same. */
  suspend() {
    const now = clock();
    this.#ticket++;
    this.credentials.hold(now, "");
    this.credentials.rightsEnd = 0;
    this.#hangUp(now, Infinity, new MoorlineError("suspended", "the page was left"));
  }

  proceed() {
    this.#until = 0;
    this.wake();
  }

  #turn = () => {
    const now = clock();
    const { credentials } = this;
    this.#heardAt = 0;
    this.#expire(now);
    this.#hasTurn = false;
    if (this.#phase === OVER) return;
    this.traffic?.flush(now);
    this.#page.keep(now);
    const deadline = min(
      this.#phase === WELCOMED ? min(this.liveness.wakeAt, credentials.refreshAt) : this.#until,
      credentials.askedUntil || Infinity,
      this.#closeAt,
      this.#page.saveAt,
    );
    // A timer that fires early costs one idle turn, which is less than moving it at every frame.
    const timerAt = performance.now() + deadline - now;
    if (timerAt >= this.#timerAt) return;
    this.#cancelTimer();
    this.#timerAt = timerAt;
    this.#cancelTimer = after(deadline - now, () => {
      this.#timerAt = Infinity;
      this.wake();
    });
  };

  /**
   * Does what is due.
   * @param {number} now
   */
  #expire(now) {
    const { credentials, traffic } = this;
    if (this.#closeAt <= now) this.#stop(timedOut("the last answers"));
    if (this.#phase === OVER) return;
    if (credentials.askedUntil && credentials.askedUntil <= now) {
      this.#tokenFailed(new MoorlineError("token", "getToken did not answer in time"));
    }
    if (traffic) {
      const verdict = this.liveness.judge(now);
      if (verdict === DEAD) return this.#disconnect(timedOut("a sign of life"));
      if (verdict === PROBE) traffic.probe(now);
      if (credentials.refreshAt <= now) this.#fetchToken(now);
    } else if (this.#until <= now) {
      if (this.#phase === WAITING) this.#connect(now);
      else this.#disconnect(timedOut(this.#phase === DIALING ? "a connection" : "the welcome"));
    }
  }

  /**
   * @param {number} phase
   * @param {number} now
   * @param {number} until
   */
  #enter(phase, now, until) {
    this.#phase = phase;
    this.#since = now;
    this.#until = until;
    this.wake();
  }

  /**
   * @param {State} state
   * @param {MoorlineError} [cause]
   */
  #announce(state, cause) {
    this.state = state;
    if (state !== "connecting") this.cause = cause;
    for (const watcher of this.watchers) {
      queueMicrotask(() => this.watchers.has(watcher) && watcher(state, cause));
    }
  }

  /** @param {number} now */
  #connect(now) {
    this.#announce("connecting");
    if (this.credentials.canGreet(now)) return this.#dial(now);
    this.#enter(NEEDS_TOKEN, now, Infinity);
    if (!this.credentials.askedUntil) this.#fetchToken(now);
  }

  /** @param {number} now */
  async #fetchToken(now) {
    const ticket = ++this.#ticket;
    this.credentials.askedUntil = now + this.settings.tokenTimeout;
    try {
      await undefined;
      const given = await this.settings.getToken();
      if (given === null) throw new MoorlineError("signed-out", "getToken gave null");
      const token = typeof given === "string" && given.trim();
      if (!token) throw new MoorlineError("token", "getToken must give a string");
      const takeOver = await this.#page.prepare(token);
      if (ticket !== this.#ticket) return;
      // What one user published must never leave under the name of the next.
      const subject = claim(token, "sub");
      if (subject && subject !== (this.#subject ??= subject)) return this.#stop(otherUser());
      takeOver();
      this.credentials.hold(clock(), token);
      if (this.#phase === NEEDS_TOKEN) this.#dial(clock());
      this.wake();
    } catch (cause) {
      if (ticket === this.#ticket) this.#tokenFailed(wrap("token", cause));
    }
  }

  /** @param {MoorlineError} error */
  #tokenFailed(error) {
    this.#ticket++;
    this.credentials.tokenFailed(clock());
    if (this.#phase === NEEDS_TOKEN) this.#disconnect(error);
    else this.warn(error);
    this.wake();
  }

  /** @param {number} now */
  #dial(now) {
    const { gateways, settings } = this;
    this.#enter(DIALING, now, now + gateways.patience(settings.connectTimeout));
    try {
      this.#socket = new Socket(settings.WebSocket, gateways.url, this.#greet, this.#receive, this.#disconnect);
    } catch (cause) {
      this.#disconnect(wrap("transport", cause));
    }
  }

  #greet = () => {
    const now = clock();
    const { settings } = this;
    this.#dialedIn = now - this.#since;
    this.#enter(GREETING, now, now + this.gateways.patience(settings.helloTimeout));
    const prompt = this.liveness.isPrompt || undefined;
    const probes = settings.probing || undefined;
    this.#socket?.send(stringify({ type: "hello", ...this.credentials.greeting(now), prompt, probes }));
  };

  /** @param {string} text */
  #receive = (text) => {
    // The frames of one read share a turn, and can share a reading of the clock.
    const now = (this.#heardAt ||= clock());
    const took = this.liveness.heard(now);
    this.wake();
    try {
      /** @type {Frame} */
      const frame = parse(text);
      // It says why the connection is about to close, and the close itself may be lost.
      if (frame.type === "error" && frame.code >= 1000) {
        return this.#disconnect(new MoorlineError("gateway", frame.msg, frame.code), frame.retry_after_ms);
      }
      if (this.traffic) this.traffic.receive(now, frame, text);
      else if (frame.type === "welcome") this.#welcomed(now, frame);
    } catch (cause) {
      return this.#disconnect(wrap("protocol", cause));
    }
    if (this.#isAsking) this.liveness.prober.expect(now);
    if (took < 0) return;
    this.gateways.answered(took);
    if (this.gateways.isWorthLeaving) this.#disconnect(timedOut("a gateway that is always late"));
  };

  /**
   * @param {number} now
   * @param {Frame} frame
   */
  #welcomed(now, frame) {
    const { credentials, liveness, outbox } = this;
    const greetedIn = now - this.#since;
    this.gateways.answered(max(greetedIn, this.#dialedIn));
    liveness.welcomed(now, min(greetedIn, this.#dialedIn));
    demand(frame.session && frame.resume && frame.limits && frame.expires_in_ms >= 0);
    if (frame.user !== (this.user ??= frame.user)) throw otherUser();
    const resumed = credentials.session;
    if (resumed && resumed.id !== frame.session) throw sessionShared();
    outbox.welcomed(frame.last_seq);
    credentials.welcomed(now, frame);
    if (!outbox.count) liveness.setbacks = 0;
    this.traffic = new Traffic(this, /** @type {Socket} */ (this.#socket), now, frame.limits, !!resumed);
    this.#page.saveAt = 0;
    this.#enter(WELCOMED, now, Infinity);
    this.feeds.welcomed(frame.user);
    this.#announce("connected");
  }

  /**
   * Ends the connection or the attempt. The next one waits at least `retryAfter`.
   * @param {MoorlineError} cause
   * @param {number} [retryAfter]
   */
  #disconnect = (cause, retryAfter = 0) => {
    const now = clock();
    const { credentials, settings } = this;
    if (cause.code === 4401) credentials.rightsEnd = 0;
    if (endsSession(cause) && credentials.session) {
      credentials.session = undefined;
      credentials.rightsEnd = this.#page.saveAt = 0;
      this.outbox.loseSession(now, cause);
      this.warn(cause);
    }
    const wasStable = this.#phase === WELCOMED && now - this.#since >= settings.stableAfter;
    if (wasStable) this.#retries = 0;
    if (isFinal(cause) || this.#retries >= settings.maxRetries || this.isDone) return this.#stop(cause);
    this.gateways.ended(wasStable, blamesGateway(cause));
    this.#notBefore = now + retryAfter;
    const { first, cap } = settings.backoff;
    this.#hangUp(now, this.#notBefore + backoff(first, cap, this.#retries++), cause);
  };

  /**
   * @param {number} now
   * @param {number} until
   * @param {MoorlineError} cause
   */
  #hangUp(now, until, cause) {
    this.#socket?.close();
    this.#socket = this.traffic = undefined;
    this.histories.written = 0;
    this.liveness.disconnected();
    this.credentials.disconnected();
    this.feeds.disconnected();
    this.#enter(WAITING, now, until);
    this.#announce("disconnected", cause);
  }

  /**
   * Stops for good. Whatever has no answer fails.
   * @param {MoorlineError} [cause]
   */
  #stop(cause) {
    if (this.#phase === OVER) return;
    if (this.isDone) cause = undefined;
    const error = closed(cause);
    this.#phase = OVER;
    this.#ticket++;
    this.#cancelTimer();
    this.#socket?.close();
    this.traffic = undefined;
    this.#page.close();
    this.credentials = new Credentials();
    this.outbox.fail(error);
    this.histories.fail(error);
    this.feeds.end(error);
    this.#announce(cause ? "failed" : "closed", cause);
    if (cause) this.stopped.reject(error);
    else this.stopped.resolve();
    if (cause && this.#closeAt === Infinity) this.warn(cause);
  }
}
