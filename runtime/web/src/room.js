// A channel's copy of its room. Frames change the copy, and each subscriber is given the difference
// from what it was last told, so a reconnect that changed nothing shows nothing.

import { broken } from "./errors.js";

/** @import { Member, Presence } from "./types.js" */

/**
 * @param {Member[]} members
 * @param {Member[]} others
 */
function without(members, others) {
  const sessions = new Set(others.map(({ session }) => session));
  return members.filter(({ session }) => !sessions.has(session));
}

/**
 * @param {Member} a
 * @param {Member} b
 */
const byName = (a, b) => ((a.user === b.user ? a.session < b.session : a.user < b.user) ? -1 : 1);

export class Room {
  /** @type {string | undefined} Names the members held, so that they need not be sent again. */
  version;
  /** @type {Member[] | undefined} There are none before the first frame, or in a crowded room. */
  #members;
  /** @type {{ users: number, sessions: number } | undefined} */
  #count;

  /** @param {import("./wire.js").Frame} frame */
  receive({ crowded, members, joined = [], left = [], users, sessions, version }) {
    if (!crowded && !members && this.#members) {
      members = [...without(this.#members, [...left, ...joined]), ...joined];
    }
    this.#members = members?.sort(byName);
    // With no version, the next subscription gets the whole list.
    this.version = undefined;
    if (!crowded && members?.length !== sessions) throw broken("presence does not add up");
    this.version = members && version;
    this.#count = { users, sessions };
  }

  /**
   * What a subscriber has not been told, if there is anything.
   * @param {Presence | undefined} told
   * @param {Member[]} listed The last list that it was given.
   * @returns {Presence | undefined}
   */
  news(told, listed) {
    const members = this.#members;
    const count = this.#count;
    const joined = members ? without(members, listed) : [];
    const isSame = told?.users === count?.users && told?.sessions === count?.sessions && !told?.members === !members;
    if (!count || (isSame && !joined.length)) return;
    return { ...count, members, joined, left: members ? without(listed, members) : [] };
  }
}
