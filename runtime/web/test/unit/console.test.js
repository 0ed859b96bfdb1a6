import assert from "node:assert/strict";
import { test } from "node:test";

import { sample } from "../../console/samples.js";
import { Tally, counts } from "../../console/tally.js";

function node(id, seconds, stored, commits, lag = 0) {
  const totals = { opened: 0, resumed: 0, stored, duplicates: 0, refused: 0, delivered: 0 };
  const commit_latency = { bounds_ms: [1, 3, 5], counts: commits };
  return { id, uptime_ms: seconds * 1000, connections: 10, totals, commit_latency, webhooks: [{ name: "shop", lag }] };
}

test("a sample adds the nodes' rates and histograms, and not their lags", () => {
  const before = [node("a", 1, 100, [7, 0, 0, 0]), node("b", 50, 0, [0, 0, 0, 0])];
  const now = sample(before, [node("b", 52, 40, [0, 50, 0, 2], 9), node("a", 2, 105, [32, 0, 23, 0], 8)]);
  assert.deepEqual([now.connections, now.rates.stored, now.median, now.p99, now.lag.get("shop")], [20, 25, 2, 5, 9]);
});

test("a node that has restarted gives no rate, and no commits give no latency", () => {
  const restarted = sample([node("a", 9, 100, [5, 0, 0, 0])], [node("b", 1, 3, [1, 0, 0, 0])]);
  assert.deepEqual([restarted.rates, restarted.median], [{}, undefined]);
  const quiet = sample([node("a", 1, 3, [1, 0, 0, 0])], [node("a", 2, 3, [1, 0, 0, 0])]);
  assert.deepEqual([quiet.rates.stored, quiet.p99], [0, undefined]);
});

test("the playground's tally notices a message that is doubled, late or missing", () => {
  const tally = new Tally();
  for (let n = 0; n < 4; n++) tally.add().fate.isAcknowledged = true;
  for (const n of [0, 1, 1, 1, 2, 3]) tally.transmitted(n);
  for (const n of [0, 2, 1, 1]) tally.delivered(n);
  assert.deepEqual(counts([tally]), {
    sent: 4,
    resent: 2,
    delivered: 4,
    twice: 1,
    underWay: 1,
    acknowledged: 4,
    repeats: 0,
    outOfOrder: 1,
  });
});
