// The package's interface.

import { checkName, encode } from "./body.js";
import { Calls } from "./calls.js";
import { MoorlineError, aborted, unknown } from "./errors.js";
import { Machine } from "./machine.js";
import { expired } from "./outbox.js";
import { Reader } from "./reader.js";
import { checkSpan, settingsOf } from "./settings.js";
import { after, clock } from "./time.js";
import { onAbort } from "./util.js";
import { bare } from "./wire.js";

export { MoorlineError };

/** @typedef {import("./types.js").State} State */
/** @typedef {import("./types.js").StateListener} StateListener */
/** @typedef {import("./types.js").Position} Position */
/** @typedef {import("./types.js").Stored} Stored */
/** @typedef {import("./types.js").Gap} Gap */
/** @typedef {import("./types.js").Member} Member */
/** @typedef {import("./types.js").Presence} Presence */
/** @typedef {import("./types.js").Restored} Restored */
/** @typedef {import("./types.js").Options} Options */
/** @typedef {import("./types.js").PublishOptions} PublishOptions */
/** @typedef {import("./types.js").CallOptions} CallOptions */
/** @typedef {import("./types.js").HistoryOptions} HistoryOptions */
/**
 * @template [T=any]
 * @typedef {import("./types.js").SubscribeOptions<T>} SubscribeOptions
 */
/**
 * @template [T=any]
 * @typedef {import("./types.js").Subscription<T>} Subscription
 */
/**
 * @template [T=any]
 * @typedef {import("./wire.js").Message<T>} Message
 */
/**
 * @template [T=any]
 * @typedef {import("./wire.js").Signal<T>} Signal
 */

/**
 * Turns what `act` throws into a rejection. An `async` function would cost a publish two more turns.
 * @template T
 * @param {() => Promise<T>} act
 */
function attempt(act) {
  try {
    return act();
  } catch (error) {
    return Promise.reject(error);
  }
}

/** One session with a gateway, kept through lost connections, restarts and reloads. */
export class Moorline {
  #machine;
  #calls;

  /**
   * Starts connecting. The client can be used at once.
   * @param {string | URL | readonly (string | URL)[]} url The gateway, or several to fail over among.
   * @param {Options} options
   */
  constructor(url, options) {
    this.#machine = new Machine([url].flat(), settingsOf(options));
    this.#calls = new Calls(this.#machine);
    if (options.onState) this.watch(options.onState);
  }

  /** @returns {State} */
  get state() {
    return this.#machine.state;
  }

  /** Why the client is not connected, if a connection or an attempt has failed. */
  get error() {
    return this.#machine.cause;
  }

  /** Whom the gateway takes this client for, once it has said. */
  get user() {
    return this.#machine.user;
  }

  /** The session's id, as presence shows it. */
  get session() {
    return this.#machine.credentials.session?.id;
  }

  /** How many publishes have no answer yet. */
  get pending() {
    return this.#machine.outbox.count;
  }

  /** The mean of the latest round trips to the gateway, in milliseconds. */
  get rtt() {
    return this.#machine.liveness.prober.rtt;
  }

  /**
   * Calls `listener` at each change of state, until the function that it returns is called.
   * @param {StateListener} listener
   */
  watch(listener) {
    const { watchers } = this.#machine;
    watchers.add(listener);
    return () => void watchers.delete(listener);
  }

  /**
   * Resolves once `data` is stored. Publishes keep the order of their calls, and wait while there is
   * no connection. After any rejection but the kind `unknown`, it is surely not stored.
   * @param {string} channel
   * @param {unknown} data
   * @param {PublishOptions} [options]
   * @returns {Promise<Stored>}
   */
  publish(channel, data, options = {}) {
    return attempt(() => {
      const machine = this.#machine;
      const { ttl, signal } = options;
      machine.begin();
      checkSpan("ttl", ttl);
      const expiry = ttl === undefined ? 0 : clock() + ttl;
      const entry = machine.outbox.enqueue(encode(channel, data, options), expiry, false);
      const { promise, reject } = entry.answer;
      const answer = ttl ? promise.finally(after(ttl, () => machine.withdraw(entry, expired()))) : promise;
      return onAbort(signal, answer, () => {
        if (!machine.withdraw(entry, aborted(signal))) reject(unknown(aborted(signal)));
      });
    });
  }

  /**
   * Publishes, and resolves with the reply of the backend's webhook. A call that repeats a key is
   * stored no second time, and gets the first one's reply.
   * @template [T=any]
   * @param {string} channel
   * @param {unknown} data
   * @param {CallOptions} [options]
   * @returns {Promise<Message<T>>}
   */
  call(channel, data, options = {}) {
    return attempt(() => {
      this.#machine.begin();
      checkSpan("timeout", options.timeout);
      return this.#calls.place(encode(channel, data, options), options);
    });
  }

  /**
   * Sends `data` to whoever is subscribed now. It is neither stored nor sent again.
   * @param {string} channel
   * @param {unknown} data
   * @param {{ raw?: boolean }} [options]
   * @returns {boolean} False if it was dropped, for want of a connection with room for it.
   */
  signal(channel, data, { raw } = {}) {
    this.#machine.begin();
    const body = encode(channel, data, { raw });
    return !!this.#machine.traffic?.signal(body);
  }

  /**
   * The newest messages, oldest first. Only an empty page means that there is nothing older.
   * @template [T=any]
   * @param {string} channel
   * @param {HistoryOptions} [options]
   * @returns {Promise<Message<T>[]>}
   */
  history(channel, options = {}) {
    return attempt(() => this.#machine.history(channel, options));
  }

  /**
   * Gives each message once and in order, or a gap: to `onMessage`, or else to `for await`.
   * @template [T=any]
   * @param {string} channel
   * @param {SubscribeOptions<T>} [options]
   * @returns {Subscription<T>}
   */
  subscribe(channel, options = {}) {
    checkName("channel", channel);
    return this.#read(() => channel, options);
  }

  /**
   * Subscribes to the user's own inbox. A message is acknowledged once its handler has resolved.
   * Give each device its own `cursor` if each is to get every message.
   * @template [T=any]
   * @param {SubscribeOptions<T>} [options]
   * @returns {Subscription<T>}
   */
  inbox(options = {}) {
    return this.#read((user) => `user:${user}`, { ...options, cursor: options.cursor ?? "inbox" });
  }

  /**
   * Ends the subscriptions, waits for the answers to publishes and acks, and ends the session.
   * @returns {Promise<void>} Rejects if the client has failed, or answers did not come in time.
   */
  close() {
    this.#machine.close();
    return this.#machine.stopped.promise;
  }

  /**
   * @param {(user: string) => string} nameFor
   * @param {SubscribeOptions} options
   * @returns {Subscription}
   */
  #read(nameFor, options) {
    const machine = this.#machine;
    machine.begin();
    const reader = new Reader({ ...options }, machine.settings);
    const unsubscribe = () => reader.end();
    onAbort(options.signal, reader.finished.promise, unsubscribe);
    machine.feeds.subscribe(reader, nameFor);
    return {
      ready: reader.started.promise,
      get position() {
        return reader.handledTo && bare(reader.handledTo);
      },
      get presence() {
        return reader.presence;
      },
      unsubscribe,
      [Symbol.asyncIterator]: () => reader.iterate(),
    };
  }
}
