// Turns two readings of `/v1/stats` into what happened between them, over all nodes.

/** @typedef {import("./types.js").NodeStats} NodeStats */

/**
 * @typedef {object} Sample
 * @property {number} connections
 * @property {Partial<import("./types.js").Totals>} rates Per second; none until a node has been read twice.
 * @property {number | undefined} median Of the commits' milliseconds, if there were any.
 * @property {number | undefined} p99
 * @property {Map<string, number>} lag By webhook.
 */

const TOTALS = /** @type {const} */ (["opened", "resumed", "stored", "duplicates", "refused", "delivered"]);

/**
 * @param {NodeStats[]} before
 * @param {NodeStats[]} nodes
 * @returns {Sample}
 */
export function sample(before, nodes) {
  /** @type {Sample["rates"]} */
  const rates = {};
  /** @type {number[]} */
  const commits = [];
  for (const node of nodes) {
    // A node that has restarted has a new id, so its totals are never taken for a fall.
    const last = before.find(({ id }) => id === node.id);
    if (!last || node.uptime_ms <= last.uptime_ms) continue;
    const seconds = (node.uptime_ms - last.uptime_ms) / 1000;
    for (const total of TOTALS) {
      rates[total] = (rates[total] ?? 0) + (node.totals[total] - last.totals[total]) / seconds;
    }
    node.commit_latency.counts.forEach((count, bucket) => {
      commits[bucket] = (commits[bucket] ?? 0) + count - (last.commit_latency.counts[bucket] ?? 0);
    });
  }
  const bounds = nodes[0]?.commit_latency.bounds_ms ?? [];
  return {
    connections: sum(nodes.map((node) => node.connections)),
    rates,
    median: quantile(0.5, bounds, commits),
    p99: quantile(0.99, bounds, commits),
    lag: new Map(webhooks(nodes).map(({ name, lag }) => [name, lag])),
  };
}

/**
 * Each webhook over all nodes: their counts added, and the worst of their lags and breakers.
 * @param {NodeStats[]} nodes
 */
export function webhooks(nodes) {
  const all = nodes.flatMap((node) => node.webhooks);
  const groups = [...new Set(all.map(({ name }) => name))].map((name) => ({
    name,
    each: all.filter((it) => it.name === name),
  }));
  return groups.map(({ name, each }) => ({
    name,
    backend: /** @type {const} */ (["hard_broken", "soft_broken"]).find((bad) => each.some((it) => it.backend === bad)),
    lag: Math.max(...each.map((it) => it.lag)),
    delivered: sum(each.map((it) => it.delivered)),
    rejected: sum(each.map((it) => it.rejected)),
    failures: sum(each.map((it) => it.failures)),
  }));
}

/** @param {number[]} values */
export function sum(values) {
  return values.reduce((all, value) => all + value, 0);
}

/**
 * Takes the values in a bucket to be spread evenly, and those beyond the last bound to be at it.
 * @param {number} share
 * @param {number[]} bounds
 * @param {number[]} counts
 */
function quantile(share, bounds, counts) {
  let rank = share * sum(counts);
  for (const [bucket, count] of counts.entries()) {
    const low = bounds[bucket - 1] ?? 0;
    if (count > 0 && rank <= count) return low + ((bounds[bucket] ?? low) - low) * (rank / count);
    rank -= count;
  }
  return undefined;
}
