// Options, addresses and tokens.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Rig, settle } from "../support/rig.js";

const tokenFor = (sub) => `h.${Buffer.from(`{"sub":${sub}}`).toString("base64url")}.s`;

test("an address may be written as people do", async () => {
  for (const [given, dialed] of [
    ["ws://gateway.test:7400", "ws://gateway.test:7400/ws"],
    [" HTTPS://Gateway.test/\n", "wss://gateway.test/ws"],
    [new URL("wss://gateway.test/live?x=1#top"), "wss://gateway.test/live?x=1"],
  ]) {
    const rig = new Rig({}, given);
    await rig.attempt();
    assert.equal(rig.socket.url, dialed);
  }
});

test("a bad option or address is refused at once, by name", () => {
  for (const [message, options, url] of [
    [/getToken/, { getToken: "eyJ" }],
    [/getToken/, { getToken: undefined }],
    [/maxRetrys/, { maxRetrys: 3 }],
    [/heartbeat/, { heartbeat: "25s" }],
    [/messages/, { outbox: { messages: -1 } }],
    [/outbox/, { outbox: 100 }],
    [/URL/, {}, "gateway.test:7400"],
    [/URL/, {}, []],
  ]) {
    assert.throws(() => new Rig(options, url), { kind: "invalid", message });
  }
});

test("states are told in order, with the cause of a disconnection", async () => {
  const told = [];
  const rig = await Rig.connected({ onState: (state, cause) => told.push(cause ? `${state} ${cause.code}` : state) });
  await rig.cut(1012);
  assert.equal(rig.client.error.code, 1012);
  await rig.accept();
  assert.equal(rig.client.error, undefined);
  assert.deepEqual(told, ["connecting", "connected", "disconnected 1012", "connecting", "connected"]);
});

test("a source that throws, hangs or gives no text is asked again, and a late answer is ignored", async () => {
  let answerLate;
  const answers = [
    () => Promise.reject(new Error("502")),
    () => ({ token: "t" }),
    () => new Promise((resolve) => (answerLate = resolve)),
    () => new Promise((resolve) => answerLate("late") ?? setTimeout(() => resolve(" fresh\n"), 10)),
  ];
  const causes = [];
  const rig = new Rig({
    getToken: () => answers.shift()(),
    onState: (_, cause) => cause && causes.push(cause.message),
  });
  assert.equal((await rig.accept()).token, "fresh");
  assert.deepEqual(causes, ["Error: 502", "getToken must give a string", "getToken did not answer in time"]);
});

test("a user who has signed out stops the client", async () => {
  const rig = new Rig({ getToken: () => null });
  await assert.rejects(rig.client.publish("c", 1), { kind: "closed" });
  assert.deepEqual([rig.client.state, rig.client.error.kind, rig.socket], ["failed", "signed-out", undefined]);
});

test("what one user published never leaves with the token of the next", async () => {
  const users = ["9007199254740992", "9007199254740993"];
  const rig = await Rig.connected({ getToken: () => tokenFor(users.shift()) });
  await rig.cut(4410);
  const refused = assert.rejects(rig.client.publish("c", 1), { kind: "closed", message: /another user/ });
  await rig.pass(1000);
  await refused;
  assert.deepEqual([rig.socket, rig.sent], [undefined, []]);
});

test("a frame that makes no sense ends the connection, and an unknown type is ignored", async () => {
  for (const [text, state] of [
    ["<html>", "disconnected"],
    ["null", "disconnected"],
    ['{"type":"refreshed"}', "disconnected"],
    ['{"type":"future"}', "connected"],
  ]) {
    const rig = await Rig.connected();
    await rig.say(text);
    assert.equal(rig.client.state, state, text);
  }
});

test("a client that is closed before it has connected asks for nothing", async () => {
  const rig = new Rig();
  await rig.client.close();
  await settle();
  assert.deepEqual([rig.tokens, rig.socket, rig.client.state], [0, undefined, "closed"]);
  assert.throws(() => rig.client.subscribe("c"), { kind: "closed" });
});
