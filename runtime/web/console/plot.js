// A plot of the last two minutes at most. The pointer or the arrow keys pick the moment that its legend reads.

import { h, svg, update } from "./dom.js";
import { short, span } from "./format.js";
import { card, name } from "./parts.js";

/** @typedef {import("./samples.js").Sample} Sample */
/** @typedef {{ at: number, sample: Sample }} Point */
/** @typedef {[label: string, read: (sample: Sample) => number | undefined]} Series */

export const WINDOW_MS = 120_000;
/** A plot widens by this as it fills, so that it is not all but empty for its first minute. */
const STEP_MS = 30_000;
/** A line is broken where the gateway was not read for this long. */
const GAP_MS = 5000;
/** How many `series-N` classes there are. */
const COLOURS = 4;

export class Plot {
  #legend = h("dl", { class: "figures legend" });
  #area = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  #scale = h("div", { class: "scale", "aria-hidden": "true" });
  #start = h("span");
  #moment = h("span");
  #foot = h("p", { class: "note" });
  #unit;
  #format;
  /** @type {Series[]} */
  #series = [];
  /** @type {Point[]} */
  #points = [];
  #now = 0;
  /** The time from its left edge to its right. */
  #width = STEP_MS;
  /**
   * How long ago the picked moment was.
   * @type {number | undefined}
   */
  #ago;

  /**
   * @param {string} title
   * @param {string} unit
   * @param {(value: number) => string} [format]
   */
  constructor(title, unit, format = short) {
    this.#unit = unit;
    this.#format = format;
    const label = `${title}: the arrow keys go back in time`;
    const frame = h("div", { class: "frame", tabindex: 0, role: "img", "aria-label": label }, this.#area);
    const axis = h("div", { class: "axis" }, this.#start, this.#moment);
    this.element = card(title, this.#legend, h("div", { class: "plot" }, this.#scale, frame, axis), this.#foot);

    frame.addEventListener("pointermove", ({ clientX }) => {
      const { right, width } = frame.getBoundingClientRect();
      this.#pick(((right - clientX) / width) * this.#width);
    });
    frame.addEventListener("keydown", ({ key }) => {
      if (key === "ArrowLeft" || key === "ArrowRight")
        this.#pick((this.#ago ?? 0) + (key === "ArrowLeft" ? 1000 : -1000));
    });
    for (const end of ["pointerleave", "blur"]) frame.addEventListener(end, () => this.#pick(undefined));
  }

  /**
   * @param {Series[]} series
   * @param {Point[]} points
   * @param {number} now
   * @param {string} foot A line under the plot.
   */
  show(series, points, now, foot) {
    [this.#series, this.#points, this.#now] = [series, points, now];
    this.#width = STEP_MS * Math.max(Math.ceil((now - (points[0]?.at ?? now)) / STEP_MS), 1);
    update(this.#start, `${span(this.#width)} ago`);
    update(this.#foot, foot);
    this.#draw();
  }

  /** @param {number | undefined} ago */
  #pick(ago) {
    this.#ago = ago === undefined ? undefined : Math.min(Math.max(ago, 0), this.#width);
    this.#draw();
  }

  #draw() {
    const values = this.#series.flatMap(([, read]) => this.#points.map(({ sample }) => read(sample) ?? 0));
    const top = ceiling(Math.max(...values));
    const lines = this.#series.map(([, read], index) =>
      svg("path", { class: `line series-${index % COLOURS}`, d: this.#path(read, top) }),
    );
    const cursor = this.#ago !== undefined && svg("path", { class: "cursor", d: `M${this.#x(this.#ago)} 0V100` });
    update(this.#area, svg("path", { class: "rules", d: "M0 0H100M0 50H100M0 100H100" }), ...lines.reverse(), cursor);
    update(this.#scale, ...[top, top / 2, 0].map((value) => h("span", {}, short(value))));
    update(this.#moment, this.#ago ? `${span(this.#ago)} ago` : "now");

    const at = this.#now - (this.#ago ?? 0);
    const picked = this.#points.findLast((point) => point.at <= at && at - point.at < GAP_MS / 2);
    const entries = this.#series.map(([label, read], index) => {
      const value = picked && read(picked.sample);
      const shown = value === undefined ? ["–"] : [this.#format(value), h("small", {}, this.#unit)];
      return h("div", {}, h("dt", { class: `series-${index % COLOURS}` }, name(label)), h("dd", {}, ...shown));
    });
    update(this.#legend, ...entries);
  }

  /**
   * @param {Series[1]} read
   * @param {number} top
   */
  #path(read, top) {
    let [path, last] = ["", -Infinity];
    for (const { at, sample } of this.#points) {
      const value = read(sample);
      if (value === undefined) continue;
      const place = `${this.#x(this.#now - at)} ${(100 - (100 * value) / top).toFixed(2)}`;
      // A line of no length is drawn as a dot, so that a lone value shows.
      path += at - last < GAP_MS ? `L${place}` : `M${place}h0`;
      last = at;
    }
    return path;
  }

  /** @param {number} ago */
  #x(ago) {
    return (100 - (100 * ago) / this.#width).toFixed(2);
  }
}

/**
 * A round number that is not below `most`, and whose half is whole.
 * @param {number} most
 */
function ceiling(most) {
  const least = Math.max(most, 2);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= least) ?? 10);
}
