// Shows one client of the playground: its link, its counts, and a cell for each of its messages.

import { h, update } from "./dom.js";
import { count } from "./format.js";
import { DELAY_MS } from "./link.js";
import { button, figures, link, pill } from "./parts.js";
import { counts } from "./tally.js";

/** @typedef {import("./tally.js").Fate} Fate */

/** How many messages each client sends in a run. */
export const MESSAGES = 100;

const calm = matchMedia("(prefers-reduced-motion: reduce)");

export class Panel {
  /** Cuts the link or restores it. */
  switch = button("button", "Cut the link");
  #state = h("span");
  #lanes = h("div", { class: "lanes" });
  #counts = h("div");
  #cells = h("div", { class: "cells", "aria-hidden": "true" });
  #peer;

  /**
   * @param {string} name
   * @param {string} peer
   */
  constructor(name, peer) {
    this.#peer = peer;
    const title = h("h2", {}, name, " ", this.#state);
    const user = link("users", `playground:${name.toLowerCase()}`);
    this.element = h(
      "section",
      { class: "card", "aria-label": name },
      h("div", { class: "heading" }, title, this.switch),
      h("div", { class: "wire" }, user, this.#lanes, "gateway"),
      this.#counts,
      this.#cells,
    );
  }

  /** @param {import("./player.js").Player | undefined} player */
  show(player) {
    const isCut = player?.link.isCut ?? false;
    this.switch.disabled = !player;
    update(this.switch, isCut ? "Restore the link" : "Cut the link");
    this.#lanes.classList.toggle("cut", isCut);
    if (isCut) this.#lanes.replaceChildren();
    update(this.#state, player && state(player));

    const { sent, resent, repeats, delivered } = counts(player ? [player.tally] : []);
    const all = figures([
      ["Sent", count(sent)],
      ["Resent", count(resent)],
      ["Already stored", count(repeats)],
      [`Delivered to ${this.#peer}`, count(delivered)],
    ]);
    update(this.#counts, all);
    update(this.#cells, ...Array.from({ length: MESSAGES }, (_, n) => cell(player?.tally.fates[n])));
  }

  /**
   * Moves a dot along the link.
   * @param {"up" | "down"} way
   */
  carry(way) {
    if (calm.matches || document.hidden || !this.element.isConnected) return;
    const dot = this.#lanes.appendChild(h("i", { class: way }));
    const direction = way === "up" ? "normal" : "reverse";
    dot.animate({ left: ["0%", "100%"] }, { duration: DELAY_MS, direction }).onfinish = () => dot.remove();
  }
}

/** @param {import("./player.js").Player} player */
function state(player) {
  if (player.failure) return pill("bad", "Stopped");
  if (player.link.isCut) return pill("bad", "Cut off");
  return player.isConnected ? pill("good", "Connected") : pill("warn", "Connecting");
}

/** @param {Fate | undefined} fate */
function cell(fate) {
  if (!fate) return h("span", { class: "cell" });
  const { deliveries, hasFailed, isAcknowledged, transmissions } = fate;
  const underWay = isAcknowledged ? "stored" : "waiting";
  const look = deliveries > 1 || hasFailed ? "wrong" : deliveries ? "delivered" : underWay;
  return h(
    "span",
    { class: `cell ${look}${transmissions > 1 ? " resent" : ""}` },
    deliveries > 0 && String(deliveries),
  );
}

/** What the cells mean. */
export function key() {
  /** @type {[look: string, text: string, meaning: string][]} */
  const all = [
    ["waiting", "", "In the sender's outbox"],
    ["stored", "", "Stored, and waiting for its reader"],
    ["delivered", "1", "Delivered, this many times"],
    ["delivered resent", "1", "Resent after a cut"],
  ];
  const items = all.map(([look, text, meaning]) => h("span", {}, h("span", { class: `cell ${look}` }, text), meaning));
  return h("div", { class: "key note", "aria-hidden": "true" }, ...items);
}
