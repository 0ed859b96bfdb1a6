// Clients of a real gateway, in Node.

import { Moorline } from "moorline";
import { WebSocket } from "ws";

/** A client that the test `t` closes. Its `errors` has what it gave to `onError`. */
export function connect(t, gateway, user, { url = gateway.url, claims, ...options } = {}) {
  const errors = [];
  const getToken = () => gateway.token(user, claims);
  const onError = (error) => errors.push(error);
  const client = new Moorline(url, { WebSocket, getToken, onError, backoff: { first: 5, cap: 50 }, ...options });
  t.after(() => client.close().catch(() => {}));
  return Object.assign(client, { errors });
}

/** Subscribes, and gives the subscription with the `data` that it has `seen`. */
export function follow(client, channel, options) {
  const seen = [];
  return Object.assign(client.subscribe(channel, { onMessage: ({ data }) => seen.push(data), ...options }), { seen });
}
