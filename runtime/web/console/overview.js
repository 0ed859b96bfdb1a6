// Live plots of the gateway's figures, and a line for each node and webhook.

import { poll } from "./api.js";
import { h, update } from "./dom.js";
import { count, counted, span } from "./format.js";
import { Notice, card, link, name, pill, table } from "./parts.js";
import { Plot, WINDOW_MS } from "./plot.js";
import { sample, sum, webhooks } from "./samples.js";

/** @typedef {import("./types.js").NodeStats} NodeStats */
/** @typedef {import("./plot.js").Series} Series */

/**
 * @typedef {object} Chart
 * @property {Plot} plot
 * @property {(nodes: NodeStats[]) => Series[]} series
 * @property {(nodes: NodeStats[]) => string} foot
 */

/**
 * @param {import("./api.js").Api} api
 * @param {AbortSignal} signal
 */
export function overview(api, signal) {
  const [notice, all, tables] = [new Notice(), charts(), h("div", { class: "stack" })];
  /** @type {NodeStats[]} */
  let nodes = [];
  let complete = true;
  /** @type {import("./plot.js").Point[]} */
  let points = [];

  /** @param {unknown} error */
  const draw = (error) => {
    const now = performance.now();
    points = points.filter(({ at }) => now - at <= WINDOW_MS);
    for (const { plot, series, foot } of all) plot.show(series(nodes), points, now, nodes.length ? foot(nodes) : "");
    tables.classList.toggle("stale", error !== undefined);
    if (nodes.length) update(tables, nodeTable(nodes), webhookTable(nodes));
    const news = error === undefined && headline(nodes, complete);
    if (news) notice.show(...news);
    else notice.report(error);
  };
  draw(undefined);
  void poll(signal, draw, async () => {
    /** @type {{ nodes: NodeStats[], complete: boolean }} */
    const stats = await api.json(["stats"], { signal });
    points.push({ at: performance.now(), sample: sample(nodes, stats.nodes) });
    ({ nodes, complete } = stats);
  });
  const grid = h("div", { class: "plots" }, ...all.map(({ plot }) => plot.element));
  return h("div", { class: "stack" }, h("h1", { class: "unseen" }, "Overview"), notice.element, grid, tables);
}

/**
 * What should be seen without scrolling to the tables, if there is anything.
 * @param {NodeStats[]} nodes
 * @param {boolean} complete
 * @returns {Parameters<Notice["show"]> | undefined}
 */
function headline(nodes, complete) {
  if (nodes.some((node) => node.store !== "healthy"))
    return ["bad", "The store is slow or failing, so new work is turned away."];
  if (!complete) return ["warn", "Not every node is answering, so these figures leave some out."];
  const failing = webhooks(nodes).find((webhook) => webhook.backend);
  if (failing)
    return ["warn", "The backend of the webhook ", name(failing.name), " is failing. Its messages are kept."];
  if (nodes.length === 0 || total(nodes, "stored") > 0 || nodes.some((node) => node.connections > 0)) return undefined;
  const invitation = h("a", { href: "#/playground" }, "Try to lose a message in the playground.");
  return ["plain", "Nothing has been published since the gateway started. ", invitation];
}

/**
 * @param {NodeStats[]} nodes
 * @param {keyof NodeStats["totals"]} which
 */
function total(nodes, which) {
  return sum(nodes.map((node) => node.totals[which]));
}

/**
 * @param {Record<string, keyof NodeStats["totals"]>} labelled
 * @returns {() => Series[]}
 */
function rates(labelled) {
  return () => Object.entries(labelled).map(([label, which]) => [label, (it) => it.rates[which]]);
}

/** @returns {Chart[]} */
function charts() {
  return [
    {
      plot: new Plot("Connections", "", count),
      series: () => [["Open", (it) => it.connections]],
      foot: (nodes) => counted(sum(nodes.map((node) => node.subscriptions)), "subscription"),
    },
    {
      plot: new Plot("Messages", "/s"),
      series: rates({ Stored: "stored", Delivered: "delivered", Refused: "refused" }),
      foot: (nodes) => `${count(total(nodes, "stored"))} stored since the start`,
    },
    {
      plot: new Plot("Commit latency", "ms"),
      series: () => [
        ["Median", (it) => it.median],
        ["99th percentile", (it) => it.p99],
      ],
      foot: () => "From a publish's arrival until it is stored",
    },
    {
      plot: new Plot("Suppressed duplicates", "/s"),
      series: rates({ "Not stored again": "duplicates" }),
      foot: (nodes) => `${count(total(nodes, "duplicates"))} since the start`,
    },
    {
      plot: new Plot("Sessions", "/s"),
      series: rates({ Opened: "opened", Resumed: "resumed" }),
      foot: (nodes) => `${count(total(nodes, "resumed"))} resumed since the start`,
    },
    {
      plot: new Plot("Webhook lag", "", count),
      series: (nodes) => webhooks(nodes).map(({ name }) => [name, (it) => it.lag.get(name)]),
      foot: (nodes) => (webhooks(nodes).length ? "Messages that wait for each backend" : "No webhook is configured"),
    },
  ];
}

/** @param {import("./types.js").Health} [state] */
function health(state = "healthy") {
  return state === "healthy"
    ? pill("good", "Healthy")
    : state === "soft_broken"
      ? pill("warn", "Failing")
      : pill("bad", "Away");
}

/** @param {NodeStats[]} nodes */
function nodeTable(nodes) {
  const rows = table(
    nodes,
    {
      Node: (node) => name(node.id),
      Store: (node) => health(node.store),
      Connections: (node) => `${count(node.connections)} of ${count(node.most_connections)}`,
      "Up for": (node) => span(node.uptime_ms),
      Version: (node) => node.version,
    },
    "",
  );
  return card("Nodes", rows);
}

/** @param {NodeStats[]} nodes */
function webhookTable(nodes) {
  const all = webhooks(nodes);
  const rows = table(
    all,
    {
      Webhook: (it) => name(it.name),
      Backend: (it) => health(it.backend),
      Waiting: (it) => count(it.lag),
      Delivered: (it) => count(it.delivered),
      "Failed requests": (it) => count(it.failures),
      Rejected: (it) => h("span", {}, count(it.rejected), ...(it.rejected ? [", in ", link("channels", "$dead")] : [])),
    },
    "",
  );
  return all.length > 0 && card("Webhooks", rows);
}
