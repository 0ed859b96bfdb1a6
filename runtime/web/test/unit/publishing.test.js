// What only this client has to say about publishes. The rest is in the shared scenarios.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";

import { Rig, settle, time } from "../support/rig.js";

const outcome = (promise) =>
  promise.then(
    () => "stored",
    ({ kind }) => kind,
  );
const sent = async (rig) => (await rig.take()).map(({ seq, data }) => [seq, data]);

test("a time to live stops the first sending, and never a second", async () => {
  const rig = new Rig();
  const [late, timely] = [100, 5000].map((ttl) => outcome(rig.client.publish("c", ttl, { ttl })));
  await rig.pass(100);
  assert.deepEqual([await late, rig.client.pending], ["expired", 1]);
  await rig.accept();
  assert.deepEqual(await sent(rig), [[1, 5000]]);
  await rig.cut();
  await rig.pass(6000);
  await rig.accept();
  assert.deepEqual(await sent(rig), [[1, 5000]]);
  await rig.say({ type: "published", seq: 1, offset: 1, id: "10" });
  assert.equal(await timely, "stored");
});

test("a time to live runs during a sleep that timers do not count", async () => {
  const rig = new Rig();
  const answer = outcome(rig.client.publish("c", 1, { ttl: 5000 }));
  await rig.attempt();
  time.stepWall(6000);
  await rig.accept();
  assert.deepEqual([await sent(rig), await answer], [[], "expired"]);
});

test("aborting withdraws what has not left, and leaves the rest unknown", async () => {
  const rig = await Rig.connected();
  const controller = new AbortController();
  const { signal } = controller;
  const gone = outcome(rig.client.publish("c", 1, { signal }));
  const page = outcome(rig.client.history("c", { signal }));
  await rig.take();
  const here = outcome(rig.client.publish("c", 2, { signal }));
  controller.abort();
  const never = outcome(rig.client.call("c", 3, { signal }));
  assert.deepEqual(await Promise.all([gone, page, here, never]), ["unknown", "aborted", "aborted", "aborted"]);
  assert.deepEqual(
    (await rig.take()).filter(({ type }) => type === "publish"),
    [],
  );
});

test("a failure that nobody handles is an unhandled rejection, whatever the options", () => {
  const program = `
    import { Moorline } from "moorline";
    let count = 0;
    process.on("unhandledRejection", () => count++).on("exit", () => console.log(count));
    const client = new Moorline("ws://gateway.test", { WebSocket: class {}, getToken: () => null, onError() {} });
    const { signal } = new AbortController();
    for (const options of [{}, { ttl: 1e6 }, { signal }]) client.publish("c", 1, options);
    client.call("c", 1, { signal });
    client.history("c", { signal });`;
  const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module", "--eval", program], {
    cwd: new URL("../..", import.meta.url),
  });
  assert.equal(`${stdout}${stderr}`, "5\n");
});

test("what cannot be sent is refused at the call, with its cause", async () => {
  const rig = await Rig.connected();
  const circle = [];
  circle.push(circle);
  for (const [words, ...given] of [
    [/channel/, "a*", 1],
    [/channel/, "é".repeat(128), 1],
    [/channel/, "\ud800", 1],
    [/channel/, undefined, 1],
    [/not JSON/, "c", undefined],
    [/BigInt/, "c", 1n],
    [/circular/, "c", circle],
    [/JSON/, "c", '1,"seq":9', { raw: true }],
    [/JSON/, "c", { a: 1 }, { raw: true }],
    [/trace/, "c", 1, { headers: { trace: 1 } }],
    [/key/, "c", 1, { key: "a", headers: { "idempotency-key": "b" } }],
    [/ttl/, "c", 1, { ttl: "5s" }],
  ]) {
    await assert.rejects(rig.client.publish(...given), { name: "MoorlineError", kind: "invalid", message: words });
  }
  assert.deepEqual(await rig.take(), []);
});

test("publishes wait in the outbox while the socket is full", async () => {
  const rig = await Rig.connected();
  rig.socket.bufferedAmount = 2 ** 21;
  for (const n of [1, 2]) rig.client.publish("c", n);
  assert.deepEqual([await sent(rig), rig.client.signal("c", 1)], [[[1, 1]], false]);
  rig.socket.bufferedAmount = 0;
  await rig.say({ type: "published", seq: 1, offset: 1, id: "10" });
  assert.deepEqual(await sent(rig), [[2, 2]]);
});

test("the outbox is bounded in bytes too", async () => {
  const { client } = new Rig({ outbox: { bytes: 100 } });
  client.publish("c", "x".repeat(60));
  await assert.rejects(client.publish("c", "x".repeat(60)), { kind: "full" });
});

test("close may be told to wait for ever", async () => {
  const rig = await Rig.connected({ closeTimeout: Infinity });
  rig.client.close();
  await settle();
  assert.deepEqual(await rig.take(), [{ type: "bye" }]);
});
