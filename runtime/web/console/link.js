// A slow link that can be cut, between a real client and a real WebSocket.
//
// On loopback a frame is hardly ever on its way when a button is pressed. Here each is for
// `DELAY_MS`, so a cut loses some publishes before the gateway has them and the answers to others.

export const DELAY_MS = 300;

const [CONNECTING, OPEN, CLOSING, CLOSED] = [0, 1, 2, 3];
/** What a browser reports when a connection breaks. */
const ABNORMAL = 1006;

/**
 * @typedef {object} Watcher
 * @property {(way: "up" | "down", frame: string) => void} onSent A frame has entered the link.
 * @property {(frame: string) => void} onReceived A frame has reached the client.
 */

export class Link {
  isCut = false;
  /** @type {Set<Socket>} */
  sockets = new Set();

  /**
   * @param {() => WebSocket} dial
   * @param {Watcher} watcher
   */
  constructor(dial, watcher) {
    this.dial = dial;
    this.watcher = watcher;
    /** For the client's option of this name. */
    this.WebSocket = Socket.bind(null, this);
  }

  /** Loses all that is on its way, in both directions. New connections hang until `restore`. */
  cut() {
    this.isCut = true;
    for (const socket of this.sockets) socket.end(ABNORMAL, "");
  }

  restore() {
    this.isCut = false;
    for (const socket of this.sockets) socket.connect();
  }
}

/** The part of the `WebSocket` interface that the client uses. */
class Socket {
  readyState = CONNECTING;
  bufferedAmount = 0;
  /** @type {((event: Event) => void) | null} */
  onopen = null;
  /** @type {((event: MessageEvent) => void) | null} */
  onmessage = null;
  /** @type {((event: CloseEvent) => void) | null} */
  onclose = null;
  #link;
  /** @type {WebSocket | undefined} */
  #real;

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    link.sockets.add(this);
    if (!link.isCut) this.connect();
  }

  connect() {
    if (this.#real) return;
    const real = (this.#real = this.#link.dial());
    real.onopen = (event) => {
      this.readyState = OPEN;
      this.onopen?.(event);
    };
    real.onmessage = (event) => {
      if (this.readyState !== OPEN) return;
      this.#link.watcher.onSent("down", event.data);
      this.#later(() => {
        this.#link.watcher.onReceived(event.data);
        this.onmessage?.(event);
      });
    };
    real.onclose = ({ code, reason }) => this.#later(() => this.end(code, reason));
  }

  /** @param {string} frame */
  send(frame) {
    this.#link.watcher.onSent("up", frame);
    this.#later(() => this.#real?.readyState === OPEN && this.#real.send(frame));
  }

  close() {
    this.readyState = Math.max(this.readyState, CLOSING);
    this.#later(() => this.end(ABNORMAL, ""));
  }

  /**
   * @param {number} code
   * @param {string} reason
   */
  end(code, reason) {
    this.readyState = CLOSED;
    this.#link.sockets.delete(this);
    this.#real?.close();
    this.onclose?.(new CloseEvent("close", { code, reason }));
  }

  /** @param {() => unknown} arrive */
  #later(arrive) {
    setTimeout(() => this.readyState !== CLOSED && arrive(), DELAY_MS);
  }
}
