// The shipped client, with a gateway and a clock that are the test.

import assert from "node:assert/strict";
import { setImmediate as settle } from "node:timers/promises";

import { Moorline } from "moorline";

import { takeOverTime } from "./time.js";

export { settle };
export const time = takeOverTime();

const WELCOME = {
  type: "welcome",
  session: "s",
  user: "alice",
  resume: "r",
  last_seq: 0,
  expires_in_ms: 864e5,
  limits: { data_bytes: 100, data_depth: 3, headers_bytes: 200, frame_bytes: 400 },
};

/** The position of the message that `deliver` makes. */
export const at = (offset) => (offset ? { offset, id: `${offset * 10}` } : { offset });

export class Rig {
  /** The one socket that is open or opening. */
  socket;
  /** The frames that the client has sent and `take` has not taken. */
  sent = [];
  /** What the client has given to `onError`. */
  errors = [];
  tokens = 0;

  constructor(options = {}, url = "ws://gateway.test/0") {
    const rig = this;
    class WebSocket {
      bufferedAmount = 0;
      constructor(url) {
        assert.equal(rig.socket, undefined, "a second socket");
        this.url = url;
        rig.socket = this;
      }
      send = (text) => rig.sent.push(JSON.parse(text));
      close = () => (rig.socket = undefined);
    }
    time.forgetTimers();
    const onError = (error) => this.errors.push(error);
    this.client = new Moorline(url, { WebSocket, getToken: () => `t${++this.tokens}`, onError, ...options });
  }

  static async connected(options) {
    const rig = new Rig(options);
    await rig.accept();
    return rig;
  }

  /** The frames sent since this was last called. */
  async take() {
    await settle();
    return this.sent.splice(0);
  }

  /** Lets time pass, with punctual timers. */
  async pass(span) {
    const end = time.now + span;
    for (await settle(); time.next <= end; await settle()) time.jump(time.next - time.now);
    time.jump(end - time.now);
  }

  /** Waits for the next attempt to connect, and gives how long that took. */
  async attempt() {
    const since = time.now;
    for (await settle(); !this.socket; await settle()) {
      assert.ok(time.next < Infinity, "the client will never connect");
      time.jump(time.next - time.now);
    }
    return time.now - since;
  }

  /** Opens and welcomes the next connection, and gives its `hello`. */
  async accept(changes) {
    await this.attempt();
    this.socket.onopen();
    const [hello] = await this.take();
    await this.welcome(changes);
    return hello;
  }

  welcome(changes) {
    return this.say({ ...WELCOME, ...changes });
  }

  say(frame) {
    this.socket.onmessage({ data: typeof frame === "string" ? frame : JSON.stringify(frame) });
    return settle();
  }

  async deliver(...offsets) {
    for (const offset of offsets) await this.say({ type: "message", channel: "c", ...at(offset), data: offset });
  }

  /** Expects a `subscribe` to "c", answers that it starts after `offset`, and gives it. */
  async confirm(offset, head = offset) {
    const [request, ...others] = await this.take();
    assert.deepEqual([request?.type, others], ["subscribe", []]);
    await this.say({ type: "subscribed", channel: "c", position: at(offset), head });
    return request;
  }

  /** Expects an `unsubscribe`, and answers it. */
  async confirmLeaving() {
    assert.deepEqual(await this.take(), [{ type: "unsubscribe", channel: "c" }]);
    await this.say({ type: "unsubscribed", channel: "c" });
  }

  cut(code = 1006) {
    this.socket.onclose({ code, reason: "" });
    return settle();
  }
}
