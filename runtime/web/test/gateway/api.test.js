// Each part of the interface, against the real gateway.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";

import { connect, follow } from "../support/clients.js";
import { listen, startGateway } from "../support/gateway.js";
import { range, until } from "../support/wait.js";

const orders = [];
const backend = createServer(async (request, response) => {
  const { messages } = await json(request);
  const reply = messages.map(({ id, data }) => ({ id, data: { order: orders.push(data) } }));
  response.end(JSON.stringify({ reply }));
});
const gateway = await startGateway({
  config: `
    [[channels]]
    pattern = "room:*"
    presence = true
    [[webhooks]]
    name = "shop"
    channels = ["orders"]
    url = "http://127.0.0.1:${await listen(backend)}/"
    secret = "whsec_${randomBytes(32).toString("base64")}"`,
});
after(async () => {
  await gateway.stop();
  backend.close();
});

const cursors = async (channel) => (await gateway.request("GET", `/v1/channels/${channel}`)).cursors;

test("a message arrives with all that was said of it, and its data digit for digit", async (t) => {
  const client = connect(t, gateway, "älice");
  const text = '{"n": 12345678901234567890, "s":"\\u00e9}"}';
  const stored = await client.publish("exact ☃", text, { raw: true, headers: { trace: "a1" } });
  for await (const message of client.subscribe("exact ☃", { last: 1 })) {
    const { time, ...rest } = message;
    assert.ok(Math.abs(time - Date.now()) < 60e3);
    const said = { channel: "exact ☃", from: "älice", data: JSON.parse(text), headers: { trace: "a1" } };
    assert.deepEqual(rest, { ...said, offset: 1, id: stored.id, redelivered: false });
    assert.equal(message.raw, text);
    break;
  }
  assert.equal((await client.history("exact ☃"))[0].raw, text);
  assert.deepEqual([client.user, client.state, client.pending], ["älice", "connected", 0]);
});

test("a key holds across clients, and refusals name their cause", async (t) => {
  const [first, second] = [0, 1].map(() =>
    connect(t, gateway, "bob", { claims: { publish: ["keyed"], subscribe: [] } }),
  );
  const stored = await first.publish("keyed", 1, { key: "k" });
  assert.deepEqual(await second.publish("keyed", 1, { key: "k" }), { ...stored, duplicate: true });
  await assert.rejects(second.publish("keyed", 2, { key: "k" }), { kind: "refused", code: 422 });
  await assert.rejects(second.publish("other", 2), { kind: "refused", code: 403 });
  await assert.rejects(second.publish("keyed", "x".repeat(3 << 20)), { kind: "refused", code: 413 });
  await assert.rejects(second.subscribe("keyed").ready, { kind: "refused", code: 403 });
  await assert.rejects(second.history("keyed"), { kind: "refused", code: 403 });
  assert.equal((await second.publish("keyed", 3)).offset, 2);
});

test("an inbox message is acknowledged only once its handler has resolved", async (t) => {
  for (const n of [1, 2, 3]) await gateway.publish("user:carol", n);
  const client = connect(t, gateway, "carol", { redeliveryTimeout: 10 });
  const tries = [];
  client.inbox({
    async onMessage({ data, redelivered }) {
      tries.push([data, redelivered]);
      if (data === 2 && !redelivered) throw new Error("not now");
      if (data === 3) await new Promise(() => {});
    },
  });
  await until("the third", () => tries.length === 4);
  await client.close();
  assert.deepEqual(tries, [
    [1, false],
    [2, false],
    [2, true],
    [3, false],
  ]);
  assert.deepEqual(client.errors.map(String), ["Error: not now"]);
  assert.deepEqual(await cursors("user:carol"), [{ user: "carol", name: "inbox", offset: 2 }]);
  const { value } = await connect(t, gateway, "carol").inbox()[Symbol.asyncIterator]().next();
  assert.equal(value.data, 3);
});

test("a cursor takes more than the gateway sends without an ack", async (t) => {
  const client = connect(t, gateway, "dave");
  await Promise.all(range(1, 2500).map((n) => client.publish("long", n)));
  const { seen } = follow(client, "long", { cursor: "worker" });
  await until("all", () => seen.length >= 2500);
  await client.close();
  assert.deepEqual([seen, (await cursors("long"))[0].offset], [range(1, 2500), 2500]);
});

test("history is read page by page", async (t) => {
  const client = connect(t, gateway, "erin");
  await Promise.all(range(1, 25).map((n) => client.publish("past", n)));
  const all = [];
  for (let page; (page = await client.history("past", { before: all[0]?.offset, limit: 10 })).length;)
    all.unshift(...page);
  assert.deepEqual(
    all.map(({ data }) => data),
    range(1, 25),
  );
});

test("a call gets its reply, and one that repeats its key gets the same", async (t) => {
  const client = connect(t, gateway, "frank");
  const replies = await Promise.all([client.call("orders", "rope", { key: "é\n1" }), client.call("orders", "tar")]);
  assert.deepEqual(
    replies.map(({ data }) => data.order),
    [1, 2],
  );
  const later = connect(t, gateway, "frank");
  assert.deepEqual((await later.call("orders", "rope", { key: "é\n1" })).data, { order: 1 });
  await assert.rejects(later.call("orders", "other", { key: "é\n1" }), { kind: "refused", code: 422 });
  assert.deepEqual(orders, ["rope", "tar"]);
});

test("a room shows who comes, signals and goes", async (t) => {
  const [here, there] = [connect(t, gateway, "gail"), connect(t, gateway, "hugh")];
  const signals = [];
  const room = here.subscribe("room:1", { onSignal: ({ from, data }) => signals.push([from, data]) });
  const users = () => room.presence?.members.map(({ user }) => user).join();
  await until("gail", () => users() === "gail");
  await there.subscribe("room:1").ready;
  await until("both", () => users() === "gail,hugh");
  assert.deepEqual(room.presence.joined, [{ user: "hugh", session: there.session }]);
  assert.equal(there.signal("room:1", "typing"), true);
  await until("the signal", () => signals.length);
  await there.close();
  await until("hugh to leave", () => users() === "gail");
  assert.deepEqual(signals, [["hugh", "typing"]]);
});

test("messages that were erased show as a gap", async (t) => {
  for (const n of [1, 2, 3]) await gateway.publish("erased", n);
  await gateway.request("DELETE", "/v1/channels/erased/messages?through=2");
  const client = connect(t, gateway, "ivy");
  const heedless = follow(client, "erased", { after: { offset: 0 } });
  const gaps = [];
  const heedful = follow(client, "erased", { after: { offset: 0 }, onGap: (gap) => gaps.push(gap) });
  await until("the rest", () => heedless.seen.length && heedful.seen.length);
  assert.deepEqual([heedless.seen, heedful.seen], [[3], [3]]);
  assert.deepEqual(
    gaps.map(({ reason, position }) => [reason, position.offset]),
    [["expired", 2]],
  );
  assert.deepEqual(
    client.errors.map(({ kind }) => kind),
    ["gap"],
  );
});

test("a revoked client fails, and a loop over its messages throws", async (t) => {
  const client = connect(t, gateway, "jack");
  const subscription = client.subscribe("quiet");
  await subscription.ready;
  const ended = assert.rejects(subscription[Symbol.asyncIterator]().next(), { kind: "closed" });
  await gateway.request("POST", "/v1/users/jack/revoke");
  await ended;
  assert.deepEqual([client.state, client.error.code], ["failed", 4403]);
});
