// Two real clients send each other numbered messages while their links are cut.

import { h, update } from "./dom.js";
import { count, counted } from "./format.js";
import { DELAY_MS } from "./link.js";
import { MESSAGES, Panel, key } from "./panel.js";
import { Notice, button, figures, link, note } from "./parts.js";
import { Player } from "./player.js";
import { Tally, counts } from "./tally.js";

/** Each client sends one message a tick. */
const TICK_MS = 220;
/** At random, a link is cut about once in this many ticks, and for this many. */
const [TICKS_UP, TICKS_DOWN] = [16, 7];

/** One run: a new channel, two new sessions, and counts from 0. */
class Run {
  channel = `playground:${Math.random().toString(36).slice(2, 10)}`;
  cuts = 0;
  /** Whether both have subscribed. */
  #hasBegun = false;
  /**
   * The links that were cut at random, with the ticks until they are restored.
   * @type {Map<Player, number>}
   */
  #outages = new Map();

  /**
   * @param {import("./api.js").Api} api
   * @param {[Panel, Panel]} panels
   * @param {() => void} onChange
   */
  constructor(api, panels, onChange) {
    const [first, second] = [new Tally(), new Tally()];
    const common = { api, channel: this.channel, onChange };
    this.players = [
      new Player({ ...common, name: "alice", tally: first, peer: second, onFrame: (way) => panels[0].carry(way) }),
      new Player({ ...common, name: "bob", tally: second, peer: first, onFrame: (way) => panels[1].carry(way) }),
    ];
  }

  get counts() {
    return counts(this.players.map((player) => player.tally));
  }

  /** @param {boolean} cutsAtRandom */
  tick(cutsAtRandom) {
    this.#hasBegun ||= this.players.every((player) => player.isConnected);
    for (const player of this.players) {
      const isSending = this.#hasBegun && !player.failure && player.tally.fates.length < MESSAGES;
      if (isSending) player.send();
      const left = this.#outages.get(player);
      if (left === 0) this.toggle(player);
      else if (left) this.#outages.set(player, left - 1);
      else if (cutsAtRandom && isSending && player.isConnected && Math.random() * TICKS_UP < 1) {
        this.toggle(player);
        this.#outages.set(player, TICKS_DOWN);
      }
    }
  }

  /** @param {Player} player */
  toggle(player) {
    this.#outages.delete(player);
    if (player.link.isCut) return player.link.restore();
    this.cuts += 1;
    player.link.cut();
  }

  close() {
    for (const player of this.players) player.close();
  }
}

/**
 * @param {import("./api.js").Api} api
 * @param {AbortSignal} signal
 */
export function playground(api, signal) {
  /** @type {[Panel, Panel]} */
  const panels = [new Panel("Alice", "Bob"), new Panel("Bob", "Alice")];
  const [start, random] = [button("button", "Start", "primary"), h("input", { type: "checkbox", checked: true })];
  const [totals, verdict, log] = [h("div"), new Notice(), note()];
  /** @type {Run | undefined} */
  let run;
  let isDue = false;

  const draw = () => {
    isDue = false;
    panels.forEach((panel, index) => panel.show(run?.players[index]));
    update(start, run ? "Start again" : "Start");
    update(totals, summary(run));
    update(log, ...(run ? ["Compare with what is stored in ", link("channels", run.channel), "."] : []));
    verdict.show(...judge(run));
  };
  const redraw = () => {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  };
  start.addEventListener("click", () => {
    run?.close();
    run = new Run(api, panels, redraw);
    draw();
  });
  panels.forEach((panel, index) =>
    panel.switch.addEventListener("click", () => {
      const player = run?.players[index];
      if (player) run?.toggle(player);
      draw();
    }),
  );
  const ticks = setInterval(() => run?.tick(random.checked), TICK_MS);
  signal.addEventListener("abort", () => {
    clearInterval(ticks);
    run?.close();
  });
  draw();

  const about = `Alice and Bob are real clients of this gateway, on links that take ${DELAY_MS} ms each way. Each sends the other ${MESSAGES} messages. A cut loses whatever is on the link.`;
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "heading" },
      h("div", { class: "intro" }, h("h1", {}, "Try to lose a message"), h("p", {}, about)),
      h("div", { class: "row" }, h("label", { class: "check" }, random, "Cut links at random"), start),
    ),
    h("section", { class: "card verdict", "aria-label": "Both together" }, totals, verdict.element),
    h("div", { class: "players" }, ...panels.map((panel) => panel.element)),
    h("div", { class: "heading" }, key(), log),
  );
}

/** @param {Run | undefined} run */
function summary(run) {
  const { sent, resent, delivered, underWay, twice, outOfOrder } = run?.counts ?? counts([]);
  /** @param {number} faults */
  const tone = (faults) => (faults ? "bad" : delivered ? "good" : undefined);
  return figures([
    ["Cuts", count(run?.cuts ?? 0)],
    ["Sent", count(sent)],
    ["Resent", count(resent)],
    ["Under way", count(underWay)],
    ["Delivered", count(delivered)],
    ["Delivered twice", count(twice), tone(twice)],
    ["Out of order", count(outOfOrder), tone(outOfOrder)],
  ]);
}

/**
 * One sentence, which changes seldom, since a screen reader says each.
 * @param {Run | undefined} run
 * @returns {[import("./parts.js").Tone, string]}
 */
function judge(run) {
  if (!run)
    return [
      "plain",
      "Press Start, then cut a link whenever you like. You may also kill the gateway and start it again.",
    ];
  const { sent, resent, acknowledged, underWay, twice, outOfOrder } = run.counts;
  if (twice || outOfOrder) return ["bad", "A message arrived twice or out of order. That is a bug in Moorline."];
  const failure = run.players.find((player) => player.failure)?.failure;
  if (failure) return ["bad", failure];
  if (acknowledged === 2 * MESSAGES && underWay === 0) {
    return [
      "good",
      `All ${sent} messages arrived once and in order, through ${counted(run.cuts, "cut")} and ${counted(resent, "resend")}.`,
    ];
  }
  const trouble = run.players.find((player) => player.trouble)?.trouble;
  if (trouble) return ["warn", trouble];
  if (sent === 2 * MESSAGES && run.players.some((player) => player.link.isCut)) {
    return ["warn", "Messages are waiting for a link that is cut. Restore it, and they arrive."];
  }
  return [
    "plain",
    sent ? "Running. Every message so far has arrived once and in order, or is under way." : "Connecting…",
  ];
}
