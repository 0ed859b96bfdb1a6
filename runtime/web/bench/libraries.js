// The two clients behind one interface, and the load. Both run on the `ws` package, without compression.

import { Moorline } from "moorline";
import { io } from "socket.io-client";
import { WebSocket } from "ws";

/** About 128 bytes of JSON. */
export const payload = (n) => ({ n, user: "alice", text: "The quick brown fox jumps over the lazy dog. ".repeat(2) });

export const libraries = {
  async moorline(url, token) {
    const client = new Moorline(url, { WebSocket, getToken: () => token });
    await new Promise((resolve) => client.watch((state) => state === "connected" && resolve()));
    return {
      publish: (channel, data) => client.publish(channel, data),
      subscribe: (channel, take) => client.subscribe(channel, { onMessage: ({ data }) => take(data) }).ready,
      close: () => client.close(),
    };
  },

  async "socket.io-client"(url) {
    const socket = io(url, { transports: ["websocket"], forceNew: true });
    await new Promise((resolve) => socket.once("connect", resolve));
    return {
      publish: (channel, data) => socket.emitWithAck("publish", channel, data),
      subscribe: (channel, take) => socket.on(channel, take).emitWithAck("subscribe", channel),
      close: () => socket.close(),
    };
  },
};

/** Calls `send` with 0, 1, 2 and so on below `count`, with `inFlight` of its promises open at a time. */
export function keepInFlight(count, inFlight, send) {
  let next = 0;
  const lane = async () => {
    while (next < count) await send(next++);
  };
  return Promise.all(Array.from({ length: inFlight }, lane));
}
