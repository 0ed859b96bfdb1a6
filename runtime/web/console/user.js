// One user: their sessions and cursors, and the way to revoke them.

import { poll } from "./api.js";
import { h, update } from "./dom.js";
import { count, span } from "./format.js";
import { Notice, button, card, link, lookUp, name, note, pill, table } from "./parts.js";

/** @typedef {import("./api.js").Api} Api */
/** @typedef {import("./types.js").Connection} Connection */
/** @typedef {import("./types.js").Profile} Profile */

/** The states, in the order in which sessions are listed. */
const STATES = /** @type {const} */ ({
  connected: [0, "good", "Connected"],
  idle: [1, "plain", "Idle"],
  revoked: [2, "bad", "Revoked"],
});

/**
 * @param {Api} api
 * @param {string} user
 * @param {AbortSignal} signal
 */
export function userView(api, user, signal) {
  const label = "User, as in a token's sub";
  if (!user) {
    const hint = note(
      "See a user's sessions, round trips and cursors, or revoke them. After a run of the playground, try ",
      link("users", "playground:alice"),
      ".",
    );
    return lookUp("users", label, user, h("h1", { class: "unseen" }, "Users"), hint);
  }
  const [notice, outcome] = [new Notice(), new Notice()];
  const found = h("div", { class: "stack" }, note("Looking…"));
  const actions = h(
    "div",
    { class: "row", hidden: true },
    h("span", { class: "note" }, "Inbox ", link("channels", `user:${user}`)),
    ...revoking(api, user, outcome),
  );
  /** @param {unknown} error */
  const report = (error) => {
    notice.report(error);
    found.classList.toggle("stale", error !== undefined);
    if (actions.hidden) update(found);
  };
  void poll(signal, report, async () => {
    /** @type {[Profile, { connections: Connection[] }]} */
    const [profile, { connections }] = await Promise.all([
      api.json(["users", user], { signal }),
      api.json(["users", user, "connections"], { signal }),
    ]);
    actions.hidden = false;
    update(found, sessionTable(profile.sessions, connections), cursorTable(profile.cursors));
  });
  const heading = h("div", { class: "heading" }, h("h1", {}, name(user)), actions);
  return lookUp("users", label, user, heading, notice.element, outcome.element, found);
}

/**
 * @param {Profile["sessions"]} sessions
 * @param {Connection[]} connections
 */
function sessionTable(sessions, connections) {
  const open = new Map(connections.map((connection) => [connection.session, connection]));
  const rows = table(
    sessions.toSorted((one, other) => STATES[one.state][0] - STATES[other.state][0]),
    {
      // The first digits are a time, and alike for all.
      Session: ({ id }) => h("code", { title: id }, `…${id.slice(-8)}`),
      State: ({ state }) => pill(STATES[state][1], STATES[state][2]),
      For: ({ state, since_ms }) => (state === "revoked" ? "–" : span(since_ms)),
      "Round trip": ({ id }) => roundTrip(open.get(id)),
      "Last seq": ({ last_seq }) => count(last_seq),
      "Rights end": ({ state, rights_for_ms }) =>
        state !== "revoked" && rights_for_ms ? `in ${span(rights_for_ms)}` : "Ended",
      Subscriptions: ({ id }) => subscriptions(open.get(id)),
    },
    "This user has no session. Names are compared exactly, letter case included.",
  );
  const isGuessed = connections.some(({ rtt }) => rtt && !rtt.measured);
  return card("Sessions", rows, isGuessed && note("≈ is from the handshake, until a heartbeat has measured it."));
}

/** @param {Connection | undefined} connection */
function roundTrip(connection) {
  if (!connection) return "–";
  const { rtt } = connection;
  return rtt ? `${rtt.measured ? "" : "≈ "}${count(rtt.ms)} ms` : "Not measured";
}

/** @param {Connection | undefined} connection */
function subscriptions(connection) {
  if (!connection?.subscriptions) return "–";
  const more = connection.subscriptions - connection.channels.length;
  const links = connection.channels.map((channel) => link("channels", channel));
  return h("span", { class: "list" }, ...links, more > 0 && `and ${count(more)} more`);
}

/** @param {Profile["cursors"]} cursors */
function cursorTable(cursors) {
  const rows = table(
    cursors.toSorted((one, other) => other.head - other.offset - (one.head - one.offset)),
    {
      Channel: ({ channel }) => link("channels", channel),
      Cursor: (cursor) => name(cursor.name),
      Offset: ({ offset }) => count(offset),
      Behind: ({ offset, head }) => count(Math.max(head - offset, 0)),
    },
    "This user has no cursor.",
  );
  return card("Cursors", rows);
}

/**
 * A button, and the question that it opens.
 * @param {Api} api
 * @param {string} user
 * @param {Notice} outcome
 */
function revoking(api, user, outcome) {
  const [ask, cancel, confirm] = [
    button("button", "Revoke…"),
    button("button", "Cancel"),
    button("button", "Revoke", "danger"),
  ];
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": "Revoke" },
    h("h2", {}, "Revoke ", name(user), "?"),
    h("p", {}, "All their sessions end, and the tokens issued so far are refused. A later token works."),
    h("div", { class: "row" }, cancel, confirm),
  );
  ask.addEventListener("click", () => dialog.showModal());
  cancel.addEventListener("click", () => dialog.close());
  confirm.addEventListener("click", () => {
    dialog.close();
    outcome.show("plain", "Revoking…");
    api
      .text(["users", user, "revoke"], { method: "POST" })
      .then(() => outcome.show("good", "Revoked."), outcome.report);
  });
  return [ask, dialog];
}
