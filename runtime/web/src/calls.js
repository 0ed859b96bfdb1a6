// Calls: publishes that wait for the backend's reply, which has their `Call-Id` and comes in the
// channel `$re:<user>`.
//
// The first call subscribes to that, and no call is sent before the subscription has a position.
// From there it misses nothing, however often the connection or the gateway fails.

import { addHeaders, addKey } from "./body.js";
import { MoorlineError, aborted, closed, invalid, unknown } from "./errors.js";
import { Reader } from "./reader.js";
import { after, clock } from "./time.js";
import { defer, ignore, onAbort, randomId, stringify } from "./util.js";

/** @import { Message } from "./wire.js" */

/** Messages asked for at a time, in the search for a reply that came earlier. */
const SEARCH_PAGE = 200;

/** @param {Record<string, string>} headers */
const callId = (headers) => Object.entries(headers).find(([name]) => /^call-id$/i.test(name))?.[1];

/** @param {string} user */
const replies = (user) => `$re:${user}`;

export class Calls {
  /** @type {Map<string, Set<(reply: Message) => void>>} By id. Calls with one key have one id. */
  #waiting = new Map();
  /** @type {Set<(error: MoorlineError) => void>} Each ends an open call. */
  #open = new Set();
  /** @type {Reader | undefined} */
  #reader;
  #machine;

  /** @param {import("./machine.js").Machine} machine */
  constructor(machine) {
    this.#machine = machine;
  }

  /**
   * @param {import("./body.js").Body} body
   * @param {import("./types.js").CallOptions} options
   * @returns {Promise<Message>}
   */
  place(body, { headers = {}, timeout = 30e3, signal }) {
    if (callId(headers) !== undefined) throw invalid("a call sets Call-Id itself");
    const machine = this.#machine;
    // An earlier call may have had the application's key, and then its reply is ours too.
    const mayRepeat = body.key;
    const id = mayRepeat ? stringify([body.channel, body.key]) : randomId();
    addHeaders(body, { "Call-Id": id });
    // With a key it can be sent again even if the session is lost.
    if (!mayRepeat) addKey(body, id);
    const entry = machine.outbox.enqueue(body, clock() + timeout, true);
    const stored = entry.answer.promise;
    const { promise, resolve, reject } = defer();
    let isStored = false;

    /** @param {Message} reply It counts only if the publish is not refused for having other data. */
    const hear = (reply) => void (mayRepeat ? stored.then(() => resolve(reply), ignore) : resolve(reply));
    /** @param {MoorlineError} error */
    const giveUp = (error) => {
      if (isStored) reject(new MoorlineError("no-reply", "the call is stored, and has no reply yet"));
      else reject(machine.withdraw(entry, error) ? error : unknown(error));
    };
    const listeners = this.#waiting.get(id) ?? new Set();
    this.#waiting.set(id, listeners.add(hear));
    this.#open.add(giveUp);
    const cancel = after(timeout, () => giveUp(new MoorlineError("expired", "the call timed out")));
    const answer = onAbort(signal, promise, () => giveUp(aborted(signal))).finally(() => {
      cancel();
      this.#open.delete(giveUp);
      listeners.delete(hear);
      if (!listeners.size) this.#waiting.delete(id);
    });
    /** @param {import("./types.js").Stored} first Looks back for the reply, as far as this message. */
    const search = async (first) => {
      isStored = true;
      if (!mayRepeat || (first.id && !first.duplicate)) return;
      for (let before; this.#open.has(giveUp);) {
        const page = await machine.history(replies(machine.user ?? ""), { before, limit: SEARCH_PAGE });
        const reply = page.find(({ headers }) => callId(headers) === id);
        if (reply) return resolve(reply);
        if (!page[0] || (first.id && BigInt(page[0].id) <= BigInt(first.id))) return;
        before = page[0].offset;
      }
    };
    stored.then(search, reject).catch(ignore);
    this.#listen();
    return /** @type {Promise<Message>} */ (answer);
  }

  /** @param {Message} reply */
  #hear = (reply) => this.#waiting.get(callId(reply.headers) ?? "")?.forEach((hear) => hear(reply));

  #listen() {
    if (this.#reader) return;
    const { outbox, feeds, settings, wake } = this.#machine;
    // Whether a reply was in a gap or is yet to come, only the timeout can tell.
    const reader = new Reader({ onMessage: this.#hear, onGap: ignore, onError: ignore }, settings);
    this.#reader = reader;
    reader.started.promise.then(() => {
      outbox.mayCall = true;
      wake();
    }, ignore);
    reader.finished.promise.then((error) => {
      this.#reader = undefined;
      outbox.mayCall = false;
      for (const giveUp of this.#open) giveUp(error ?? closed());
    });
    feeds.subscribe(reader, replies);
  }
}
