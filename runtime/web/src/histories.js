// Requests for history that have no answer yet. They are asked again on each connection.

import { checkCount, checkName } from "./body.js";
import { MoorlineError, refusal } from "./errors.js";
import { field, parts } from "./json.js";
import { defer, stringify } from "./util.js";
import { Message } from "./wire.js";

/** One for each subscription that a gateway allows by default. */
const MAX_REQUESTS = 1000;

export class Histories {
  /** @type {{ channel: string, text: string, answer: import("./util.js").Deferred<Message[]> }[]} */
  requests = [];
  /** How many of them the present connection has been given. */
  written = 0;

  /**
   * @param {string} channel
   * @param {import("./types.js").HistoryOptions} options
   */
  ask(channel, { before, limit }) {
    checkName("channel", channel);
    checkCount("before", before);
    checkCount("limit", limit);
    if (this.requests.length >= MAX_REQUESTS) throw new MoorlineError("full", "too many requests");
    const answer = defer();
    this.requests.push({ channel, text: stringify({ type: "history", channel, before, limit }), answer });
    return /** @type {import("./util.js").Deferred<Message[]>} */ (answer);
  }

  poll() {
    return this.requests[this.written] && this.requests[this.written++].text;
  }

  /**
   * Takes a `history` or its `error`. Answers keep their order only within a channel.
   * @param {import("./wire.js").Frame} frame
   * @param {string} text
   */
  receive(frame, text) {
    const index = this.requests.findIndex(({ channel }) => channel === frame.channel);
    if (index < 0 || index >= this.written) return;
    const { answer } = this.requests[index];
    if (frame.code) answer.reject(refusal(frame));
    else {
      const texts = parts(field(text, "messages"));
      answer.resolve(frame.messages.map((message, at) => new Message(message, texts[at])));
    }
    this.requests.splice(index, 1);
    this.written--;
  }

  /** @param {MoorlineError} error */
  fail(error) {
    for (const { answer } of this.requests.splice(0)) answer.reject(error);
  }
}
