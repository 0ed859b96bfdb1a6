// Runs the scenarios that the Rust client passes too. Their file explains its words.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Rig, settle, time } from "../support/rig.js";

const FILE = new URL("../../../../core/tests/client/scenarios.txt", import.meta.url);

const describe = ({ kind, code }) => (kind === "refused" ? `refused ${code}` : kind);

/** The client, with an application that writes down what it is told. Its methods are the inputs. */
class Stage {
  #rig;
  #answers = [];
  #read = [];
  #requests = 0;
  #subscription;
  #blockage;
  #callId = "CALL";
  #waited;

  async step(word, text) {
    const value = JSON.parse(text);
    if (word === "→") return assert.deepEqual(this.#nextFrame(), value);
    if (word === "answer") return assert.equal(this.#answers.shift(), value);
    if (word === "read") return assert.equal(this.#read.shift(), value);
    if (word === "state") return assert.equal(this.#rig.client.state, value);
    if (word === "waited") return assert.ok(value[0] <= this.#waited && this.#waited <= value[1], `${this.#waited}`);
    if (word !== "settings" && !this.#rig) await this.step("settings", "{}");
    this.assertAllExpected();
    await this[word](value ?? undefined, text);
    await settle();
  }

  assertAllExpected() {
    assert.deepEqual([...(this.#rig?.sent ?? []), ...this.#answers, ...this.#read], []);
  }

  settings({ gateways = 1, maxRetries, outbox, unread }) {
    const urls = Array.from({ length: gateways }, (_, index) => `ws://gateway.test/${index}`);
    this.#rig = new Rig({ maxRetries, outbox: { messages: outbox }, unread: { messages: unread } }, urls);
  }

  publish({ data, ...options }) {
    const stored = ({ offset, duplicate }) => `${duplicate ? "duplicate" : "stored"}${offset ? ` at ${offset}` : ""}`;
    this.#request(this.#rig.client.publish("c", data, options), stored);
  }

  call({ data, ...options }) {
    this.#request(this.#rig.client.call("c", data, options), (reply) => `reply ${reply.raw}`);
  }

  history(options) {
    this.#request(this.#rig.client.history("c", options), (page) => ["page", ...page.map(({ raw }) => raw)].join(" "));
  }

  subscribe(start) {
    const note = (...words) => void this.#read.push(words.join(" "));
    const marked = (mark, members) => members.map(({ user }) => mark + user);
    this.#subscription = this.#rig.client.subscribe("c", {
      ...start,
      onMessage: ({ offset }) => note(offset) ?? this.#blockage?.promise,
      onGap: ({ reason, position }) => note(reason, position.offset),
      onSignal: ({ raw }) => note("signal", raw),
      onPresence: ({ sessions, joined, left }) => note(sessions, "here", ...marked("+", joined), ...marked("-", left)),
      onError: (error) => note(describe(error)),
    });
  }

  signal = (data) => this.#rig.client.signal("c", data);
  unsubscribe = () => this.#subscription.unsubscribe();
  close = () => void this.#rig.client.close();

  hold() {
    const blockage = (this.#blockage = {});
    blockage.promise = new Promise((resolve) => (blockage.end = resolve));
  }

  release() {
    this.#blockage.end();
    this.#blockage = undefined;
  }

  open = async (gateway) => (await this.#attempt(gateway)).onopen();
  refuse = async (gateway) => (await this.#attempt(gateway)).onerror({});
  welcome = (changes) => this.#rig.welcome(changes);
  connect = async (changes) => assert.equal((await this.#rig.accept(changes)).token, "t1");
  "←" = (_, text) => this.#rig.say(text.replace("CALL", () => JSON.stringify(this.#callId).slice(1, -1)));
  deliver = (offsets) => this.#rig.deliver(...offsets);
  cut = () => this.#rig.cut();
  closed = (code) => this.#rig.cut(code);
  pass = (span) => this.#rig.pass(span);
  sleep = (span) => time.jump(span);

  async #attempt(gateway = 0) {
    this.#waited = await this.#rig.attempt();
    assert.equal(this.#rig.socket.url, `ws://gateway.test/${gateway}`);
    return this.#rig.socket;
  }

  #request(promise, inShort) {
    const number = ++this.#requests;
    promise.then(inShort, describe).then((text) => this.#answers.push(`${number} ${text}`));
  }

  #nextFrame() {
    const frame = this.#rig.sent.shift();
    this.#callId = frame?.headers?.["Call-Id"] ?? this.#callId;
    for (const name in frame?.headers) if (frame.headers[name] === this.#callId) frame.headers[name] = "CALL";
    return frame;
  }
}

const scenarios = readFileSync(FILE, "utf8").split("\n== ").slice(1);
assert.ok(scenarios.length);
for (const scenario of scenarios) {
  const [name, ...lines] = scenario.split(/\r?\n/).filter(Boolean);
  test(name, async (t) => {
    const stage = new Stage();
    for (const line of lines) {
      const [, word, text = "null"] = line.match(/^(\S+)(?: (.*))?$/);
      await stage.step(word, text).catch((error) => {
        t.diagnostic(`at: ${line}`);
        throw error;
      });
    }
    stage.assertAllExpected();
  });
}
