// Handlers, loops, and several subscribers to one channel.

import assert from "node:assert/strict";
import { test } from "node:test";

import { follow } from "../support/clients.js";
import { Rig, at, settle } from "../support/rig.js";

test("subscribers share one subscription, which ends with the last of them", async () => {
  const rig = await Rig.connected();
  const first = follow(rig.client, "c");
  await rig.confirm(0);
  await rig.deliver(1);
  const second = follow(rig.client, "c");
  await rig.deliver(2);
  first.unsubscribe();
  await rig.deliver(3);
  assert.deepEqual([first.seen, second.seen, await rig.take()], [[1, 2], [2, 3], []]);
  second.unsubscribe();
  await rig.confirmLeaving();
});

test("a subscriber who starts further back shows the others nothing twice", async () => {
  const rig = await Rig.connected();
  const live = follow(rig.client, "c");
  await rig.confirm(2);
  await rig.deliver(3);
  const late = follow(rig.client, "c", { last: 2 });
  await rig.confirmLeaving();
  assert.equal((await rig.confirm(1, 3)).last, 2);
  await rig.deliver(2, 3, 4);
  assert.deepEqual(
    [live.seen, late.seen],
    [
      [3, 4],
      [2, 3, 4],
    ],
  );
});

test("a shared cursor moves as far as its slowest reader, and a second cursor is refused", async () => {
  const rig = await Rig.connected();
  let finish;
  follow(rig.client, "c", { cursor: "a" });
  follow(rig.client, "c", { cursor: "a", onMessage: () => new Promise((resolve) => (finish = resolve)) });
  await assert.rejects(follow(rig.client, "c", { cursor: "b" }).ready, { kind: "invalid" });
  await rig.confirm(0);
  await rig.deliver(1, 2);
  assert.deepEqual(await rig.take(), []);
  finish();
  assert.deepEqual(await rig.take(), [{ type: "ack", channel: "c", ...at(1) }]);
});

test("a handler that throws is reported, and tried again only if there is a cursor", async () => {
  for (const [cursor, expected] of [
    [undefined, [1, 2]],
    ["a", [1, 1, 2]],
  ]) {
    const rig = await Rig.connected({ probing: false });
    const tries = [];
    const onMessage = ({ data }) => assert.notEqual(tries.push(data), 1);
    rig.client.subscribe("c", { cursor, onMessage });
    await rig.confirm(0);
    await rig.deliver(1, 2);
    await rig.pass(4999);
    assert.deepEqual(await rig.take(), []);
    await rig.pass(1);
    assert.deepEqual([tries, rig.errors.length], [expected, 1]);
  }
});

test("nothing is handled after unsubscribing, even from another subscriber's handler", async () => {
  const rig = await Rig.connected();
  const controller = new AbortController();
  follow(rig.client, "c", { onMessage: () => controller.abort() });
  const other = follow(rig.client, "c", { signal: controller.signal });
  await rig.confirm(0);
  await rig.deliver(1);
  assert.deepEqual([other.seen, other.position], [[], at(0)]);
});

test("a loop acknowledges a message when it asks for the next, and leaving it unsubscribes", async () => {
  const rig = await Rig.connected();
  const loop = rig.client.subscribe("c", { cursor: "a" })[Symbol.asyncIterator]();
  await rig.confirm(0);
  await rig.deliver(1, 2);
  assert.deepEqual([(await loop.next()).value.data, await rig.take()], [1, []]);
  assert.deepEqual([(await loop.next()).value.data, await rig.take()], [2, [{ type: "ack", channel: "c", ...at(1) }]]);
  await rig.say({ type: "acked", channel: "c", offset: 1 });
  await loop.return();
  await rig.confirmLeaving();
});

test("a subscriber for signals alone is not paused by the messages that it ignores", async () => {
  const rig = await Rig.connected({ unread: { messages: 2 } });
  rig.client.subscribe("c", { onSignal() {} });
  await rig.confirm(0);
  await rig.deliver(1, 2, 3, 4, 5);
  assert.deepEqual(await rig.take(), []);
});

test("a bad start is refused at the call", async () => {
  const rig = await Rig.connected();
  for (const options of [{ last: -1 }, { last: "5" }, { cursor: "" }, { after: 5 }, { after: { offset: 1, id: 10 } }]) {
    assert.throws(() => rig.client.subscribe("c", options), { kind: "invalid" });
  }
  await settle();
  assert.deepEqual(rig.sent, []);
});

test("a start at offset 0 that is written as a number is not taken for the head", async () => {
  const { client } = await Rig.connected();
  assert.throws(() => client.subscribe("c", { after: 0 }), { kind: "invalid", message: /after/ });
});
