// A channel's newest messages, as they come.

import { ApiError, poll } from "./api.js";
import { h } from "./dom.js";
import { count, counted, moment } from "./format.js";
import { Notice, button, link, note } from "./parts.js";

/** @typedef {import("./types.js").Position} Position */

/** How many messages are read at once, and how many lines are kept. */
const SHOWN = 50;
/** The characters of a payload that show before it is opened. */
const PREVIEW = 240;
const WAIT_SECONDS = 10;
/** Between reads, so that a busy channel costs the gateway four pages a second. */
const PAUSE_MS = 250;

/**
 * @param {import("./api.js").Api} api
 * @param {string} channel
 * @param {AbortSignal} signal
 */
export function tail(api, channel, signal) {
  const notice = new Notice();
  const list = h("ol", { class: "tail", "aria-label": "Newest first: the arrow keys go through them", tabindex: 0 });
  walkByArrows(list);
  const [pause, empty] = [button("button", "Pause"), note("No message is kept. New ones appear here.")];
  /** @type {Position | undefined} */
  let after;
  let [isPaused, isBehind] = [false, true];

  /** @param {HTMLElement} line */
  const add = (line) => {
    empty.remove();
    for (const stop of stops(line)) stop.tabIndex = -1;
    list.prepend(line);
    list.children[SHOWN + 1]?.remove();
  };
  /** A reader that cannot keep up shows the newest messages, and says what it left out. */
  const skipAhead = async () => {
    /** @type {import("./types.js").ChannelInfo} */
    const { head, oldest } = await api.json(["channels", channel], { signal });
    const offset = Math.max(head.offset - SHOWN, after ? 0 : oldest - 1);
    if (after && offset <= after.offset) return after;
    if (after) add(h("li", { class: "note" }, `${counted(offset - after.offset, "message")} not shown`));
    return { offset };
  };
  /** @param {unknown} error The view itself says when the gateway is away. */
  const report = (error) => notice.report(error instanceof ApiError && error.isPassing ? undefined : error);
  void poll(signal, report, async () => {
    if (isPaused) return PAUSE_MS;
    if (isBehind || !after) [after, isBehind] = [await skipAhead(), false];
    const query = { after: after.offset, after_id: after.id, limit: SHOWN, wait: WAIT_SECONDS };
    const { messages, gap } = parsePage(await api.text(["channels", channel, "messages"], { query, signal }));
    if (isPaused) return PAUSE_MS;
    if (gap) add(h("li", { class: "note" }, gap.reason === "reset" ? "The log was replaced" : "Messages expired"));
    messages.map(line).forEach(add);
    after = messages.at(-1) ?? gap?.position ?? after;
    isBehind = messages.length === SHOWN;
    return PAUSE_MS;
  });
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
  });
  const heading = h("div", { class: "heading" }, h("h2", {}, "Newest messages"), pause);
  return h("section", { class: "card", "aria-label": "Newest messages" }, heading, notice.element, empty, list);
}

/** @param {HTMLElement} part */
function stops(part) {
  return /** @type {HTMLElement[]} */ ([...part.querySelectorAll("a, summary")]);
}

/**
 * The list is one stop for Tab, or the form after it would be a hundred presses away.
 * @param {HTMLElement} list
 */
function walkByArrows(list) {
  list.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const all = stops(list);
    const next = step && all[all.findIndex((stop) => stop === event.target) + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

/**
 * Where the browser can, a number that JavaScript would round or respell keeps its own text.
 * @param {string} text
 * @returns {import("./types.js").Page}
 */
function parsePage(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (text: string) => unknown }} */ (JSON);
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keep = (_, value, context) =>
    typeof value === "number" && rawJSON && context && context.source !== String(value)
      ? rawJSON(context.source)
      : value;
  return JSON.parse(text, keep);
}

/** @param {import("./types.js").Message} message */
function line({ offset, id, time, from, headers, data }) {
  const text = JSON.stringify(data);
  const about = h(
    "span",
    { class: "about" },
    h("b", {}, `#${count(offset)}`),
    h("span", {}, moment(time)),
    from && link("users", from),
  );
  const preview = h("code", {}, text.length > PREVIEW ? `${text.slice(0, PREVIEW)}…` : text);
  const details = h("details", {}, h("summary", {}, preview));
  const open = () => details.append(h("pre", {}, JSON.stringify({ id, headers, data }, null, 2)));
  details.addEventListener("toggle", open, { once: true });
  return h("li", {}, about, details);
}
