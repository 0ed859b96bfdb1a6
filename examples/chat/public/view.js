// The page. Names and messages come from other people, so they only ever become text nodes.

/** A typing mark is sent at most this often, and shown for twice as long. */
const TYPING_MS = 1500;
/** The most messages that are kept of a conversation. */
const KEPT = 200;

/** @type {Map<string, Conversation>} */
const conversations = new Map();
/** @type {Conversation | undefined} */
let current;

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {(Node | string)[]} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

class Conversation {
  /** @type {{ offset: number, line: HTMLElement }[]} */
  #messages = [];
  /** @type {Set<HTMLElement>} */
  #pending = new Set();
  /** @type {Map<string, ReturnType<typeof setTimeout>>} */
  #typing = new Map();
  /** @type {(Node | string)[]} */
  #present = [];
  #unread = 0;
  #link = element("a");

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    if (name.startsWith("@")) this.#present = ["If they are offline, your messages wait in their inbox."];
    this.#link.setAttribute("href", address(name));
    part("conversations").append(element("li", this.#link));
    this.draw();
  }

  /**
   * @param {import("./chat.js").Message} message
   * @param {boolean} isNew
   */
  add({ offset, time, from = "backend", data }, isNew) {
    const when = new Date(time).toLocaleTimeString([], { timeStyle: "short" });
    const text = typeof data?.text === "string" ? data.text : JSON.stringify(data);
    const line = element("li", element("b", element("bdi", from)), " ", element("small", when), element("p", text));
    this.#messages = [...this.#messages, { offset, line }].sort((a, b) => a.offset - b.offset).slice(-KEPT);
    this.#unread += Number(isNew);
    this.#stopTyping(from);
  }

  /**
   * @param {string} text
   * @param {Promise<unknown>} stored
   */
  showPending(text, stored) {
    const line = element("li", element("small", "Sending…"), element("p", text));
    line.className = "pending";
    this.#pending.add(line);
    this.draw();
    stored.then(
      () => this.#pending.delete(line) && this.draw(),
      (error) => line.firstChild?.replaceWith(element("small", `Failed: ${error.message}`)),
    );
  }

  showTyping(from = "backend") {
    clearTimeout(this.#typing.get(from));
    this.#typing.set(
      from,
      setTimeout(() => this.#stopTyping(from), 2 * TYPING_MS),
    );
    this.draw();
  }

  /** @param {string} from */
  #stopTyping(from) {
    clearTimeout(this.#typing.get(from));
    this.#typing.delete(from);
    this.draw();
  }

  /** @param {import("./gateway.js").Presence} presence */
  showPresence({ users, members = [] }) {
    const links = [...new Set(members.map(({ user }) => user))].flatMap((user, index) => {
      const link = element("a", element("bdi", user));
      link.setAttribute("href", address(`@${user}`));
      return [index ? ", " : ": ", link];
    });
    this.#present = [`${users} here`, ...links];
    this.draw();
  }

  draw() {
    if (this === current) this.#unread = 0;
    this.#link.ariaCurrent = this === current ? "page" : null;
    this.#link.replaceChildren(element("span", this.name), this.#unread ? element("b", String(this.#unread)) : "");
    if (this !== current) return;
    part("title").textContent = this.name;
    fill(part("present"), this.#present);
    fill(part("messages"), [...this.#messages.map(({ line }) => line), ...this.#pending]);
    const typing = [...this.#typing.keys()];
    part("typing").textContent = typing.length
      ? `${typing.join(", ")} ${typing.length > 1 ? "are" : "is"} typing…`
      : "";
  }
}

/**
 * Leaves in place what is there already, so that a screen reader says only what is new.
 * @param {HTMLElement} parent
 * @param {(Node | string)[]} children
 */
function fill(parent, children) {
  for (const node of [...parent.childNodes]) if (!children.includes(node)) node.remove();
  children.forEach((child, index) => {
    const there = parent.childNodes[index];
    if (!there) parent.append(child);
    else if (there !== child) there.before(child);
  });
}

/** @param {string} name */
export function conversation(name) {
  const found = conversations.get(name) ?? new Conversation(name);
  conversations.set(name, found);
  return found;
}

/** @param {string} name */
const address = (name) => `#${new URLSearchParams({ in: name })}`;

/**
 * The gateway compares names exactly, and people do not.
 * @param {string} text
 */
const tidy = (text) =>
  text
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim()
    .toLowerCase();

/**
 * Calls `use` with the text of a form's one field, and clears it.
 * @param {string} id
 * @param {(text: string) => void} use
 */
function onSubmit(id, use) {
  const input = /** @type {HTMLInputElement} */ (part(id).querySelector("input"));
  part(id).addEventListener("submit", (event) => {
    event.preventDefault();
    if (tidy(input.value)) use(input.value);
    input.value = "";
  });
  return input;
}

/** @param {(name: string) => void} onName */
export function askForName(onName) {
  part("join").hidden = false;
  onSubmit("join", (name) => onName(tidy(name))).focus();
}

/**
 * @param {string} me
 * @param {object} actions
 * @param {(name: string) => void} actions.onOpen
 * @param {(to: string) => void} actions.onTyping
 * @param {(to: string, text: string) => void} actions.onSend
 * @param {() => void} actions.onLeave
 */
export function start(me, { onOpen, onTyping, onSend, onLeave }) {
  part("chat").hidden = false;
  part("me").textContent = me;
  part("leave").addEventListener("click", onLeave);
  onSubmit("open", (name) => (location.hash = address(name)));

  let markedAt = -Infinity;
  const compose = onSubmit("compose", (text) => {
    markedAt = -Infinity;
    part("scroller").scrollTop = 0;
    if (current) onSend(current.name, text);
  });
  compose.addEventListener("input", ({ timeStamp }) => {
    if (timeStamp - markedAt < TYPING_MS || !current) return;
    markedAt = timeStamp;
    onTyping(current.name);
  });

  const open = () => {
    const asked = tidy(new URLSearchParams(location.hash.slice(1)).get("in") ?? "");
    const [, mark, rest] = /^([#@]?) ?([^*]{1,60})$/u.exec(asked) ?? ["", "#", "lobby"];
    const previous = current;
    current = conversation(`${mark || "#"}${rest}`);
    previous?.draw();
    current.draw();
    compose.focus();
    onOpen(current.name);
  };
  addEventListener("hashchange", open);
  open();
}

/** @param {import("./gateway.js").State} state */
export function showState(state) {
  part("state").textContent =
    { connected: "online", closed: "", failed: "stopped" }[String(state)] ?? "offline, reconnecting";
  if (state === "connected") part("problem").textContent = "";
}

/** @param {Error} error */
export function showProblem(error) {
  part("problem").textContent = `Problem: ${error.message}`;
}
