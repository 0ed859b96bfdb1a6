// A user's program. The test of the package compiles and runs it outside the repository.

import { type Message, Moorline, MoorlineError, type Stored } from "moorline";
import { useSubscription } from "moorline/react";
import { WebSocket } from "ws";

type Order = { item: string };

const [url = "", token = ""] = process.argv.slice(2);
const client = new Moorline(url, { WebSocket, getToken: async () => token, outbox: { messages: 100 } });
const stored: Stored = await client.publish("orders", { item: "rope" }, { key: "order-1" });

const signal = AbortSignal.timeout(60_000);
for await (const message of client.subscribe<Order>("orders", { last: 1, signal })) {
  const { data, from }: Message<Order> = message;
  console.log(stored.offset, data.item, "from", from);
  client.subscribe("orders", { after: message }).unsubscribe();
  break;
}
await client.publish("*", 1).catch((error) => error instanceof MoorlineError && console.log(error.kind));
console.log(typeof useSubscription);
await client.close();

export function mistakes() {
  // @ts-expect-error It needs a source of tokens.
  new Moorline(url, {});
  // @ts-expect-error A key is text.
  client.publish("orders", 1, { key: 1 });
  // @ts-expect-error An order has no price.
  client.subscribe<Order>("orders", { onMessage: ({ data }) => data.price });
  // @ts-expect-error Nor in a hook.
  useSubscription<Order>(client, "orders", { onMessage: ({ data }) => data.price });
  // @ts-expect-error There is no such state.
  return client.state === "open";
}
