// The pieces that views are put together from.

import { h, update } from "./dom.js";
import { count } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** The most rows that a table shows. */
export const ROWS = 100;

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);
}

/** @param {Child[]} children */
export function note(...children) {
  return h("p", { class: "note" }, ...children);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function pill(tone, text) {
  return h("span", { class: `pill ${tone}` }, text);
}

/**
 * @param {"button" | "submit"} type
 * @param {string} text
 * @param {"primary" | "danger"} [look]
 */
export function button(type, text, look) {
  return h("button", { type, class: look }, text);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** What keeps a browser from mending a name or a key as if it were prose. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * A name that someone else chose. It cannot turn the text around it right to left.
 * @param {string} text
 */
export function name(text) {
  return h("bdi", { class: "name" }, text);
}

/**
 * @param {"users" | "channels"} view
 * @param {string} text
 */
export function link(view, text) {
  return h("a", { href: `#/${view}/${encodeURIComponent(text)}` }, name(text));
}

/**
 * Figures under their labels.
 * @param {[label: string, value: Child, tone?: Tone][]} all
 */
export function figures(all) {
  const items = all.map(([label, value, tone]) => h("div", {}, h("dt", {}, label), h("dd", { class: tone }, value)));
  return h("dl", { class: "figures" }, ...items);
}

/**
 * On a narrow screen each row becomes a block, with its cells under their headings.
 * @template Row
 * @param {Row[]} rows
 * @param {Record<string, (row: Row) => Child>} columns
 * @param {string} empty What is said if there are no rows.
 * @param {number} [total] How many there are, if `rows` are only the first.
 */
export function table(rows, columns, empty, total = rows.length) {
  if (rows.length === 0) return note(empty);
  const [shown, all] = [rows.slice(0, ROWS), Object.entries(columns)];
  const head = h("tr", {}, ...all.map(([heading]) => h("th", { scope: "col" }, heading)));
  const body = shown.map((row) =>
    h("tr", {}, ...all.map(([heading, cell]) => h("td", { "data-label": heading }, cell(row)))),
  );
  return h(
    "div",
    {},
    h("table", {}, h("thead", {}, head), h("tbody", {}, ...body)),
    total > shown.length && note(`The first ${shown.length} of ${count(total)}.`),
  );
}

/** A place for one message, which a screen reader announces. It takes no room while it is empty. */
export class Notice {
  element = h("div", { role: "status" });

  /**
   * @param {Tone} tone
   * @param {Child[]} children
   */
  show(tone, ...children) {
    update(this.element, h("p", { class: `notice ${tone}` }, ...children));
  }

  /** @param {unknown} error With `undefined` the notice is cleared. */
  report = (error) => {
    if (error === undefined) update(this.element);
    else this.show("bad", error instanceof Error ? error.message : String(error));
  };
}

/**
 * Runs `work` when `form` is submitted, once at a time, and reports its failure in `notice`.
 * @param {HTMLFormElement} form
 * @param {Notice} notice
 * @param {() => Promise<void>} work
 */
export function onSubmit(form, notice, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    notice.report(undefined);
    work()
      .catch(notice.report)
      .finally(() => (form.ariaBusy = null));
  });
}

/**
 * The frame of a view that looks something up by name.
 * @param {"users" | "channels"} view
 * @param {string} label
 * @param {string} current
 * @param {Child[]} children
 */
export function lookUp(view, label, current, ...children) {
  const input = h("input", { ...VERBATIM, required: true, value: current, autofocus: !current });
  const form = h("form", { class: "row", role: "search" }, field(label, input), button("submit", "Look up", "primary"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = `#/${view}/${encodeURIComponent(input.value.toWellFormed())}`;
  });
  const isPadded = current !== current.trim();
  const hint = isPadded && note("This name begins or ends with a space, and names are compared exactly.");
  return h("div", { class: "stack" }, form, hint, ...children);
}
