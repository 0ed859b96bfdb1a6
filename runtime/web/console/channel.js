// One channel: its newest messages, a form that publishes to it, and who reads it.

import { ApiError, poll } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted } from "./format.js";
import {
  Notice,
  ROWS,
  VERBATIM,
  button,
  card,
  field,
  figures,
  link,
  lookUp,
  name,
  note,
  onSubmit,
  table,
} from "./parts.js";
import { tail } from "./tail.js";

/** @typedef {import("./api.js").Api} Api */
/** @typedef {import("./types.js").ChannelInfo} ChannelInfo */
/** @typedef {import("./types.js").Member} Member */
/** @typedef {import("./types.js").Presence} Presence */

/**
 * @param {Api} api
 * @param {string} channel
 * @param {AbortSignal} signal
 */
export function channelView(api, channel, signal) {
  if (!channel) {
    const system = ["The gateway's own are ", link("channels", "$events"), " and ", link("channels", "$dead"), "."];
    const hint = note("Follow a channel, publish to it, and see who reads it. ", ...system);
    return lookUp("channels", "Channel", channel, h("h1", { class: "unseen" }, "Channels"), hint);
  }
  const [notice, summary, readers] = [new Notice(), h("div"), h("div", { class: "stack" })];
  const messages = h("div", { class: "stack" }, note("Looking…"));
  let [isFound, isRoom] = [false, true];

  /** @returns {Promise<Presence | undefined>} */
  const presence = async () => {
    try {
      return isRoom ? await api.json(["channels", channel, "presence"], { query: { limit: ROWS }, signal }) : undefined;
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      isRoom = false;
      return undefined;
    }
  };
  /** @param {unknown} error */
  const report = (error) => {
    notice.report(error);
    for (const part of [summary, readers]) part.classList.toggle("stale", error !== undefined);
    if (!isFound) update(messages);
  };
  void poll(signal, report, async () => {
    /** @type {[ChannelInfo, { members: Member[] }, Presence | undefined]} */
    const [info, { members }, room] = await Promise.all([
      api.json(["channels", channel], { signal }),
      api.json(["channels", channel, "members"], { query: { limit: ROWS }, signal }),
      presence(),
    ]);
    if (!isFound) messages.replaceChildren(tail(api, channel, signal));
    if (!isFound) readers.before(publishing(api, channel));
    isFound = true;
    update(summary, extent(info));
    update(readers, cursorTable(info), room && presenceTable(room), members.length > 0 && memberTable(members));
  });
  const heading = h("div", { class: "heading" }, h("h1", {}, name(channel)), summary);
  const columns = h("div", { class: "columns" }, messages, h("div", { class: "stack" }, readers));
  return lookUp("channels", "Channel", channel, heading, notice.element, columns);
}

/** @param {ChannelInfo} info */
function extent({ head, oldest }) {
  return figures([
    ["Newest offset", count(head.offset)],
    ["Messages kept", count(head.offset + 1 - oldest)],
  ]);
}

/** @param {ChannelInfo} info */
function cursorTable({ head, cursors }) {
  const rows = table(
    cursors.toSorted((one, other) => one.offset - other.offset),
    {
      User: ({ user }) => (user === null ? h("span", { class: "note" }, "Backend") : link("users", user)),
      Cursor: (cursor) => name(cursor.name),
      Offset: ({ offset }) => count(offset),
      Behind: ({ offset }) => count(Math.max(head.offset - offset, 0)),
    },
    "No reader keeps a cursor here.",
  );
  return card("Cursors", rows);
}

/** @param {Presence} room */
function presenceTable({ users, sessions, members }) {
  const rows = table(
    [...Map.groupBy(members, ({ user }) => user)],
    { User: ([user]) => link("users", user), Sessions: ([, all]) => count(all.length) },
    "Nobody is here.",
    users,
  );
  return card("Present", users > 0 && note(`${counted(users, "user")} in ${counted(sessions, "session")}`), rows);
}

/** @param {Member[]} members */
function memberTable(members) {
  const rows = table(
    members,
    {
      User: ({ user }) => link("users", user),
      Rights: ({ rights }) => rights.join(", ") || "None",
      "From offset": ({ from }) => count(from),
    },
    "",
  );
  return card("Members", rows, members.length === ROWS && note(`The first ${ROWS}.`));
}

/**
 * @param {Api} api
 * @param {string} channel
 */
function publishing(api, channel) {
  const outcome = new Notice();
  const data = h("textarea", { ...VERBATIM, rows: 3, required: true, placeholder: '{"text": "hello"}' });
  const [from, key] = [h("input", VERBATIM), h("input", VERBATIM)];
  const form = h(
    "form",
    { class: "stack" },
    field("Data, as JSON", data),
    h("div", { class: "row" }, field("From (optional)", from), field("Idempotency key (optional)", key)),
    h("div", { class: "row" }, button("submit", "Publish", "primary")),
    outcome.element,
  );
  data.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  onSubmit(form, outcome, async () => {
    /** @type {{ offset: number, duplicate?: boolean }} */
    const { offset, duplicate } = await api.json(["channels", channel, "messages"], {
      method: "POST",
      query: { from: from.value },
      headers: { "Idempotency-Key": key.value.trim() },
      body: data.value,
    });
    if (duplicate) outcome.show("plain", `A repeat of #${count(offset)}, so it was not stored again.`);
    else outcome.show("good", `Stored as #${count(offset)}.`);
  });
  return card("Publish", form);
}
