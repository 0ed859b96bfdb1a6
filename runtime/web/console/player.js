// One client of the playground: the published package, unchanged, on a link that can be cut.

import { Moorline } from "../moorline.js";
import { SOCKET_URL } from "./api.js";
import { Link } from "./link.js";

/** @typedef {import("./tally.js").Tally} Tally */

/** The gateway's answer to a `seq` that it has stored already. */
const REPEAT = 409;

export class Player {
  /**
   * Why it has stopped for good.
   * @type {string | undefined}
   */
  failure;
  /**
   * Why it has no connection, if that is not for a cut.
   * @type {string | undefined}
   */
  trouble;
  #client;
  #channel;
  #onChange;

  /**
   * @param {object} options
   * @param {import("./api.js").Api} options.api
   * @param {"alice" | "bob"} options.name
   * @param {string} options.channel
   * @param {Tally} options.tally Of its own messages.
   * @param {Tally} options.peer Of the other client's.
   * @param {(way: "up" | "down") => void} options.onFrame
   * @param {() => void} options.onChange
   */
  constructor({ api, name, channel, tally, peer, onFrame, onChange }) {
    this.tally = tally;
    this.#channel = channel;
    this.#onChange = onChange;
    this.link = new Link(() => api.socket(), {
      onSent(way, frame) {
        const { type, data } = JSON.parse(frame);
        if (type === "publish") tally.transmitted(data.n);
        onFrame(way);
      },
      onReceived(frame) {
        const { op, code } = JSON.parse(frame);
        if (op === "publish" && code === REPEAT) tally.repeats += 1;
      },
    });

    let hasConnected = false;
    const client = (this.#client = new Moorline(SOCKET_URL, {
      WebSocket: this.link.WebSocket,
      persist: false,
      async getToken() {
        /** @type {{ token: string }} */
        const { token } = await api.json(["playground", "tokens"], { method: "POST", query: { player: name } });
        return token;
      },
      onError: this.#fail,
      onState: (state, cause) => {
        hasConnected ||= state === "connected";
        if (state === "connected") this.trouble = undefined;
        if (state === "disconnected" && !this.link.isCut) this.trouble = explain(cause, hasConnected);
        if (state === "failed") this.#fail(cause);
        onChange();
      },
    }));
    client.subscribe(channel, {
      after: { offset: 0 },
      /** @param {import("../moorline.js").Message<{ n?: unknown } | null>} message */
      onMessage({ from, data }) {
        const isPeer = from?.startsWith("playground:") && from !== client.user;
        if (isPeer && typeof data?.n === "number") peer.delivered(data.n);
        onChange();
      },
    });
  }

  get isConnected() {
    return this.#client.state === "connected";
  }

  /** Publishes the next message, once. Whatever else it takes is the client's doing. */
  send() {
    const { n, fate } = this.tally.add();
    this.#client.publish(this.#channel, { n }).then(
      () => {
        fate.isAcknowledged = true;
        this.#onChange();
      },
      (error) => {
        fate.hasFailed = true;
        this.#fail(error);
      },
    );
    this.#onChange();
  }

  close() {
    this.link.restore();
    // The run is over, and nothing shows how its last messages fared.
    this.#client.close().catch(() => {});
  }

  /** @param {Error | undefined} error */
  #fail = (error) => {
    this.failure ??= `A client has stopped: ${error?.message}.`;
    this.#onChange();
  };
}

/**
 * @param {import("../moorline.js").MoorlineError | undefined} cause
 * @param {boolean} hasConnected
 */
function explain(cause, hasConnected) {
  if (cause?.kind === "token") return "The gateway gives no token. The clients keep trying.";
  if (hasConnected || cause?.kind === "gateway") {
    return `The gateway is away: ${cause?.message}. The clients keep their messages, and go on when it is back.`;
  }
  return `No WebSocket opens at ${SOCKET_URL}. Either the gateway is full, or a proxy in front of it does not pass WebSockets on.`;
}
