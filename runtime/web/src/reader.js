// One subscriber: where it stands in its channel, a bounded queue, and the loop that empties it.

import { checkCount, checkName } from "./body.js";
import { MoorlineError, invalid } from "./errors.js";
import { after } from "./time.js";
import { admits, defer, ignore } from "./util.js";
import { Message, bare } from "./wire.js";

/** @import { Feed } from "./feed.js" */
/** @import { Member, Position, Presence, Settings, SubscribeOptions } from "./types.js" */
/** @import { Frame } from "./wire.js" */

/**
 * A `message` or a `gap`, and the position after it.
 * @typedef {Position & { frame: Frame, text: string, epoch: number }} Item
 */

export class Reader {
  /** @type {Feed | undefined} */
  feed;
  /** @type {Position | undefined} Of the last item queued, or else where it asked to start. */
  queuedTo;
  /** @type {Position | undefined} Of the last item handled, or else where it started. */
  handledTo;
  /** @type {Item | undefined} The last message handled. */
  lastDone;
  /** Whether the gateway is sending what follows `queuedTo`. */
  isAttached = false;
  /** Whether its queue has filled, and is not yet half empty. */
  isPaused = false;
  /** @type {Presence | undefined} */
  presence;
  /** @type {import("./util.js").Deferred<{ position: Position, head: number }>} */
  started = defer();
  /** @type {import("./util.js").Deferred<MoorlineError | undefined>} */
  finished = defer();
  /** @type {Member[]} */
  #listed = [];
  /** @type {Item[]} */
  #queue = [];
  #bytes = 0;
  isEnded = false;
  /** @type {MoorlineError | undefined} */
  #error;
  /** Whether a handler or a loop takes its messages, or it is too late for one. */
  #isTaken = false;
  /** Ends the wait for the next item, or for a retry. */
  #wake = ignore;
  #interrupt = ignore;
  #settings;
  #report;

  /**
   * @param {SubscribeOptions} options
   * @param {Settings} settings
   */
  constructor(options, settings) {
    const { cursor, after, last, onMessage } = (this.options = options);
    if (cursor !== undefined) checkName("cursor", cursor);
    checkCount("last", last);
    if ((after ?? undefined) !== undefined) checkCount("after.offset", after?.offset ?? -1);
    if (after?.id && !(typeof after.id === "string" && /^\d+$/.test(after.id))) {
      throw invalid("after.id must be a message's id");
    }
    this.queuedTo = after && bare(after);
    this.#settings = settings;
    this.#report = options.onError ?? settings.onError;
    this.started.promise.catch(ignore);
    if (onMessage) this.#serve(onMessage);
  }

  /**
   * The gateway has said where delivery starts.
   * @param {Position} position
   * @param {number} head
   */
  attach(position, head) {
    this.isAttached = true;
    if (this.handledTo) return;
    this.queuedTo = this.handledTo = position;
    this.started.resolve({ position: bare(position), head });
  }

  /** @param {Item} item */
  offer(item) {
    const { onSignal, onPresence, cursor } = this.options;
    if (!admits(this.#queue.length + 1, this.#bytes + item.text.length, this.#settings.unread)) {
      if (this.#isTaken || cursor || !(onSignal || onPresence)) {
        this.isAttached = false;
        this.isPaused = true;
        return;
      }
      // Nobody reads its messages, and a pause would stop the signals that it is there for.
      this.#serve(ignore);
    }
    this.queuedTo = item;
    this.#bytes += item.text.length;
    // Resolving a promise a second time is slow in Node.
    if (this.#queue.push(item) === 1) this.#wake();
  }

  /**
   * Calls a handler that has no order among the messages.
   * @template T
   * @param {((news: T) => unknown) | undefined} handler
   * @param {T} news
   */
  async tell(handler, news) {
    try {
      await undefined;
      if (!this.isEnded) await handler?.(news);
    } catch (error) {
      this.#fault(error);
    }
  }

  /** @param {import("./room.js").Room | undefined} room */
  showRoom(room) {
    const news = room?.news(this.presence, this.#listed);
    if (!news) return;
    this.#listed = news.members ?? this.#listed;
    this.tell(this.options.onPresence, (this.presence = news));
  }

  /**
   * Wants no more. With an error, what is queued is still handled first.
   * @param {MoorlineError} [error]
   */
  end(error) {
    if (!error) this.#queue = [];
    if (this.isEnded) return;
    this.isEnded = true;
    this.#error = error;
    this.feed?.remove(this);
    this.started.reject(error ?? new MoorlineError("closed", "unsubscribed"));
    this.finished.resolve(error);
    this.#wake();
    this.#interrupt();
    if (error && !this.#isTaken) this.#fault(error);
  }

  /** Each message counts as handled when the loop asks for the next. */
  async *iterate() {
    if (this.#isTaken) throw invalid("this subscription is already being read");
    this.#isTaken = true;
    try {
      while (this.#queue.length || (await this.#arrival())) {
        const item = this.#take();
        if (!item) continue;
        if (item.frame.reason) await this.#gap(item);
        else yield new Message(item.frame, item.text);
        this.#handled(item);
      }
      if (this.#error) throw this.#error;
    } finally {
      this.end();
    }
  }

  /** @param {(message: Message) => unknown} onMessage */
  async #serve(onMessage) {
    this.#isTaken = true;
    let isRetry = false;
    for (let item; item || this.#queue.length || (await this.#arrival());) {
      item ??= this.#take();
      if (!item) continue;
      try {
        /** @type {any} */
        const result = item.frame.reason ? this.#gap(item) : onMessage(new Message(item.frame, item.text, isRetry));
        if (result?.then) await result;
      } catch (error) {
        this.#fault(error);
        // A cursor must not pass what has not been handled, so later messages wait.
        if (this.options.cursor) {
          if (!this.isEnded) await this.#rest();
          if (this.isEnded) break;
          isRetry = true;
          continue;
        }
      }
      this.#handled(item);
      isRetry = false;
      item = undefined;
    }
    if (this.#error) this.#fault(this.#error);
  }

  #rest() {
    const { promise, resolve } = defer();
    const cancel = after(this.#settings.redeliveryTimeout, () => resolve(0));
    this.#interrupt = () => resolve(cancel());
    return promise;
  }

  #take() {
    const item = this.#queue.shift();
    if (!item) return;
    const { messages, bytes } = this.#settings.unread;
    this.#bytes -= item.text.length;
    if (this.isPaused && this.#queue.length <= messages / 2 && this.#bytes <= bytes / 2) {
      this.isPaused = false;
      this.feed?.schedule();
    }
    return item;
  }

  /** Waits for an item, and says whether one came. It stays queued, so unsubscribing still drops it. */
  async #arrival() {
    while (!this.#queue.length && !this.isEnded) {
      await new Promise((resolve) => (this.#wake = /** @type {() => void} */ (resolve)));
      this.#wake = ignore;
    }
    return this.#queue.length;
  }

  /** @param {Item} item */
  #gap({ frame: { channel, reason, position } }) {
    const { onGap } = this.options;
    if (onGap) return onGap({ channel, reason, position });
    this.#fault(new MoorlineError("gap", `messages of ${channel} were missed: ${reason}`));
  }

  /** @param {Item} item */
  #handled(item) {
    this.handledTo = item;
    if (!this.options.cursor || item.frame.reason) return;
    this.lastDone = item;
    this.feed?.acknowledge(this);
  }

  /** @param {any} error */
  #fault(error) {
    queueMicrotask(() => this.#report(error));
  }
}
