// Everything that the chat does with Moorline. A conversation is a "#room" or an "@person".

import { Moorline, url } from "./gateway.js";
import * as view from "./view.js";

/** @typedef {import("./gateway.js").Message<{ text?: unknown, to?: unknown } | null>} Message */

/** How much of each conversation's past is shown. */
const PAST = 50;

// Each tab has its own `sessionStorage`, so each can be someone else.
const me = sessionStorage.getItem("user");
if (me) chat(me);
else {
  view.askForName((name) => {
    sessionStorage.setItem("user", name);
    location.reload();
  });
}

/** @param {string} me */
function chat(me) {
  const client = new Moorline(url, {
    async getToken() {
      const response = await fetch(`/token?user=${encodeURIComponent(me)}`, { method: "POST" });
      if (!response.ok) throw new Error(await response.text());
      return response.text();
    },
    onState: view.showState,
    onError: view.showProblem,
    // What was still in the outbox when the page was reloaded.
    onRestored({ channel, data, stored }) {
      if (channel === channelOf(data.to)) view.conversation(data.to).showPending(data.text, stored);
    },
  });

  const rooms = new Set();
  /** @param {string} name */
  function join(name) {
    if (!name.startsWith("#") || rooms.has(name)) return;
    const conversation = view.conversation(name);
    /** @type {import("./gateway.js").Subscription} */
    const room = client.subscribe(channelOf(name), {
      last: PAST,
      /** @param {Message} message */
      onMessage: async (message) => conversation.add(message, message.offset > (await room.ready).head),
      onSignal: ({ from }) => from !== me && conversation.showTyping(from),
      onPresence: (presence) => conversation.showPresence(presence),
      onGap: () => view.showProblem(new Error(`some messages in ${name} expired before they reached you`)),
    });
    rooms.add(name);
  }

  /**
   * Only the gateway can set `from`, so `to` is believed only in the copies that we sent ourselves.
   * @param {Message} message
   */
  const partner = ({ from, data }) => view.conversation(from === me ? String(data?.to) : `@${from ?? "backend"}`);

  // The gateway keeps the inbox's cursor, so whatever came while no tab was open comes now.
  const inbox = client.inbox({
    /** @param {Message} message */
    onMessage: (message) => partner(message).add(message, message.from !== me),
    onSignal: ({ from }) => from !== me && view.conversation(`@${from}`).showTyping(from),
  });
  inbox.ready
    .then(({ position }) => client.history(`user:${me}`, { before: position.offset + 1, limit: PAST }))
    .then((past) => past.forEach((message) => partner(message).add(message, false)))
    .catch(view.showProblem);

  ["#lobby", "#random"].forEach(join);
  view.start(me, {
    onOpen: join,
    onTyping: (to) => client.signal(channelOf(to), "typing"),
    onSend(to, text) {
      // Offline, this waits in the outbox. There is nothing to retry.
      view.conversation(to).showPending(text, client.publish(channelOf(to), { to, text }));
      if (to.startsWith("@") && to !== `@${me}`) client.publish(`user:${me}`, { to, text }).catch(view.showProblem);
    },
    async onLeave() {
      await client.close().catch(view.showProblem);
      sessionStorage.removeItem("user");
      location.replace("/");
    },
  });
}

/** @param {string} conversation */
function channelOf(conversation) {
  return `${conversation.startsWith("#") ? "room" : "user"}:${conversation.slice(1)}`;
}
