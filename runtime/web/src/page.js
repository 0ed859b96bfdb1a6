// What a browser does to a page: it reloads, hides, caches and restores it, and its network changes.

import { claim } from "./credentials.js";
import { sessionShared } from "./outbox.js";
import { Shelf } from "./shelf.js";
import { clock } from "./time.js";
import { ignore, parse, stringify } from "./util.js";

/** An outbox up to this size is saved at every change, and a larger one once a second. */
const SMALL = 16384;

export class Page {
  /** When the record must be saved. */
  saveAt = Infinity;
  #machine;
  #shelf;
  #isAway = false;
  #listening = new AbortController();

  /** @param {import("./machine.js").Machine} machine */
  constructor(machine) {
    this.#machine = machine;
    const { persist } = machine.settings;
    if (persist && globalThis.document) {
      this.#shelf = new Shelf(persist === true ? machine.gateways.url : persist, machine.warn);
    }
    /** @type {(type: string, listener: () => void) => void} */
    const on = (type, listener) => globalThis.addEventListener?.(type, listener, { signal: this.#listening.signal });
    // None of these is believed, since a gateway on this machine works offline. They prompt a check.
    for (const type of ["online", "offline", "visibilitychange"]) on(type, () => machine.nudge());
    on("pagehide", () => {
      this.#isAway = true;
      machine.suspend();
      this.keep(clock(), true);
    });
    on("pageshow", () => {
      if (!this.#isAway) return;
      this.#isAway = false;
      // Another page of this tab may have taken the session over, or signed another user in.
      if (this.#shelf) this.#shelf.isOurs = false;
      machine.proceed();
    });
  }

  /**
   * Finds what the token's user left in this tab. The function that it gives takes that over.
   * @param {string} token
   */
  async prepare(token) {
    const shelf = this.#shelf;
    if (!shelf || shelf.isOurs) return ignore;
    const own = await shelf.inspect(stringify([claim(token, "iss"), claim(token, "sub")]));
    return () => {
      const saved = own();
      this.saveAt = 0;
      if (saved !== true) this.#takeOver(saved);
    };
  }

  /**
   * Saves the record if that is due.
   * @param {number} now
   * @param {boolean} [isUrgent]
   */
  keep(now, isUrgent) {
    const { outbox, credentials, feeds, user } = this.#machine;
    if (!this.#shelf?.isOurs) return void (this.saveAt = Infinity);
    if (outbox.isDirty && this.saveAt > now + 1000) this.saveAt = now + 1000;
    const isCheap = outbox.isDirty && (outbox.held <= SMALL || this.#isAway);
    if (!isUrgent && !isCheap && now < this.saveAt) return;
    this.saveAt = Infinity;
    outbox.isDirty = false;
    // After a crash the gateway's cursors are the fresher.
    const cursors = this.#isAway ? feeds.snapshot() : [];
    this.#shelf.save([credentials.session, user, outbox.snapshot(now, this.#isAway), cursors], this.#isAway);
  }

  /** The client is closing. It keeps its record only until another is made in its place. */
  yieldRecord() {
    if (this.#shelf) this.#shelf.isYielding = true;
  }

  close() {
    this.#listening.abort();
    this.#shelf?.close();
  }

  /** @param {import("./shelf.js").Saved} [saved] */
  #takeOver(saved) {
    const machine = this.#machine;
    const { outbox, credentials, feeds, settings, warn } = machine;
    outbox.loseSession(clock(), sessionShared());
    credentials.session = undefined;
    if (!saved) return;
    const [session, user, entries, cursors] = saved;
    for (const { body, answer } of outbox.restore(entries)) {
      const { channel, data, key } = body;
      const stored = answer.promise;
      stored.catch(settings.onRestored ? ignore : warn);
      queueMicrotask(() => settings.onRestored?.({ channel, data: parse(data), key, stored }));
    }
    credentials.session = session ?? undefined;
    machine.user ??= user ?? undefined;
    feeds.restored = cursors;
    if (!session) outbox.loseSession(clock(), sessionShared());
  }
}
