// Broken links and a broken gateway, in Node.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, follow } from "../support/clients.js";
import { freePorts, startGateway } from "../support/gateway.js";
import { startProxy } from "../support/proxy.js";
import { range, until } from "../support/wait.js";

const gateway = await startGateway({ config: "[[channels]]\npattern = 'room:*'\npresence = true" });
after(() => gateway.stop());

const stored = async (channel) => (await gateway.log(channel)).map(({ data }) => data);

/** Gives whole numbers below a bound, the same ones in every run. */
const dice = (seed) => (bound) => (seed = (seed * 48271) % 2147483647) % bound;

test("a burst through a link that is cut every few kilobytes is stored and seen once, in order", async (t) => {
  const [proxy, roll] = [await startProxy(gateway.port), dice(1)];
  proxy.allowance = () => [600 + roll(4000), 900 + roll(6000)];
  const client = connect(t, gateway, "alice", { url: proxy.url, backoff: { first: 1, cap: 1 } });
  t.after(() => proxy.stop());
  const { seen } = follow(client, "burst", { cursor: "phone" });
  await Promise.all(range(1, 300).map((n) => client.publish("burst", n)));
  await until("all", () => seen.length >= 300);
  assert.deepEqual([seen, await stored("burst"), client.errors], [range(1, 300), range(1, 300), []]);
  assert.ok(proxy.connections > 5);
});

for (const channel of ["shared", "room:shared"]) {
  test(`subscribers to ${channel} that start anywhere, dawdle and leave each get their own unbroken run`, async (t) => {
    const [proxy, roll] = [await startProxy(gateway.port), dice(channel.length)];
    const client = connect(t, gateway, "bob", { url: proxy.url, unread: { messages: 8 } });
    t.after(() => proxy.stop());
    const readers = [];
    for (let head = 0; head < 300; head += 10) {
      const starts = [{}, { last: roll(30) }, { after: { offset: roll(head + 1) } }, { cursor: "phone" }];
      const [seen, isSlow] = [[], !roll(3)];
      const onMessage = ({ data }) => seen.push(data) && isSlow && !roll(4) && sleep(2);
      readers.push({ seen, subscription: client.subscribe(channel, { ...starts[roll(4)], onMessage }) });
      await Promise.all(range(head + 1, head + 10).map((n) => client.publish(channel, n)));
      if (!roll(5)) proxy.cut();
      if (!roll(4)) readers.splice(roll(readers.length), 1)[0].subscription.unsubscribe();
    }
    for (const { seen, subscription } of readers) {
      const { position } = await subscription.ready;
      await until("the end", () => subscription.position.offset === 300);
      assert.deepEqual(seen, range(position.offset + 1, 300));
    }
    await client.close();
    const { cursors } = await gateway.request("GET", `/v1/channels/${channel}`);
    assert.deepEqual([cursors.map(({ offset }) => offset), client.errors], [[300], []]);
  });
}

test("a gateway that is down is passed over", async (t) => {
  const [port] = await freePorts(1);
  const client = connect(t, gateway, "carol", { url: [`ws://127.0.0.1:${port}`, `http://127.0.0.1:${gateway.port}`] });
  assert.equal((await client.publish("failover", 1)).offset, 1);
});

test("a store that was wiped is reported to readers, and what has a key is still stored", async (t) => {
  const client = connect(t, gateway, "dave");
  const { seen } = follow(client, "wiped", { after: { offset: 0 }, onGap: ({ reason }) => seen.push(reason) });
  await Promise.all([1, 2].map((n) => client.publish("wiped", n)));
  await until("both", () => seen.length === 2);
  await gateway.kill();
  const later = client.publish("wiped", 3, { key: "k" });
  await gateway.wipe();
  await gateway.start();
  assert.equal((await later).offset, 1);
  await until("the third", () => seen.length === 4);
  assert.deepEqual([seen, client.errors.map(({ code }) => code)], [[1, 2, "reset", 3], [4410]]);
});
