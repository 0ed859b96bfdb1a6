// The record in `sessionStorage` by which a session and its outbox outlive the page.
//
// A duplicated tab has a copy of the record while its owner lives on. So a record is taken over only
// if its page released it on leaving, or if its Web Lock shows that the page has died. A copy that is
// taken over all the same does no harm: each publish in it has a `seq`, which the gateway checks
// against the session, or a key.

import { wrap } from "./errors.js";
import { ignore, parse, randomId, stringify } from "./util.js";

/**
 * @typedef {[session: import("./credentials.js").Session | null | undefined,
 *   user: string | null | undefined, import("./outbox.js").SavedOutbox,
 *   import("./feeds.js").SavedCursors]} Saved
 */

/**
 * This page's shelves, by key. Two with one name are told apart by the order of their making.
 * @type {Map<string, Shelf>}
 */
const inUse = new Map();

export class Shelf {
  /** Whether the record is ours to write. Until a token has named the user, it is not. */
  isOurs = false;
  /** Whether a new client may have its key, under which the next page will look for that client. */
  isYielding = false;
  #key;
  #owner = "";
  /** Names the lock, and stays the same through reloads. */
  #id = randomId();
  /** @type {string | null} What we last left in the storage. */
  #text = null;
  #unlock = ignore;
  #isLocked = false;
  #isFailing = false;
  #warn;

  /**
   * @param {string} name
   * @param {(error: Error) => void} warn
   */
  constructor(name, warn) {
    let count = 0;
    do this.#key = `moorline:1:${count++}:${name}`;
    while (inUse.get(this.#key)?.isYielding === false);
    inUse.get(this.#key)?.close();
    inUse.set(this.#key, this);
    this.#warn = warn;
  }

  /**
   * Looks at the record, and gives a function that makes it ours. That returns what `owner` may take
   * over, `undefined` if there is nothing, or `true` if the record is as this client left it.
   * @param {string} owner
   * @returns {Promise<() => Saved | true | undefined>}
   */
  async inspect(owner) {
    /** @type {Saved | true | undefined} */
    let found;
    let id = randomId();
    try {
      const text = sessionStorage.getItem(this.#key);
      const [savedOwner, savedId, isReleased, saved] = parse(text ?? "[]");
      if (this.#owner && text === this.#text) [found, id] = [true, this.#id];
      else if (savedOwner === owner && (isReleased || (await isDead(savedId)))) [found, id] = [saved, savedId];
    } catch {
      // The storage is blocked, or the record is damaged.
    }
    return () => {
      if (inUse.get(this.#key) !== this) return true;
      this.isOurs = true;
      this.#owner = owner;
      this.#id = id;
      return found;
    };
  }

  /**
   * @param {Saved} saved
   * @param {boolean} isReleased Whether the page is leaving.
   */
  save(saved, isReleased) {
    this.#lock(!isReleased);
    try {
      const text = stringify([this.#owner, this.#id, isReleased, saved]);
      sessionStorage.setItem(this.#key, text);
      this.#text = text;
      this.#isFailing = false;
    } catch (cause) {
      // An old record must not pass for the present one.
      this.#erase();
      if (!this.#isFailing) this.#warn(wrap("storage", cause));
      this.#isFailing = true;
    }
  }

  close() {
    if (this.isOurs) this.#erase();
    this.isOurs = false;
    this.#lock(false);
    if (inUse.get(this.#key) === this) inUse.delete(this.#key);
  }

  #erase() {
    this.#text = null;
    try {
      sessionStorage.removeItem(this.#key);
    } catch {
      // Storage that is blocked holds nothing.
    }
  }

  /** @param {boolean} isWanted */
  #lock(isWanted) {
    if (isWanted === this.#isLocked) return;
    this.#isLocked = isWanted;
    if (!isWanted) return this.#unlock();
    const held = new Promise((resolve) => (this.#unlock = /** @type {() => void} */ (resolve)));
    navigator.locks?.request(this.#id, { mode: "shared" }, () => held).catch(ignore);
  }
}

/**
 * Whether no page holds the lock. Without Web Locks, as on plain HTTP, that cannot be known.
 * @param {string} id
 */
const isDead = (id) => navigator.locks?.request(id, { ifAvailable: true }, (lock) => !!lock);
