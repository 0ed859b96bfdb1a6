// Failures that users of other systems have met, in Chromium with real sockets. Where a case takes
// minutes, the page's clock and timers are the test's.

/* global app, time */

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";

import { WebSocketServer } from "ws";

import { listen } from "../support/gateway.js";
import { holds, startWorld } from "../support/tabs.js";
import { takeOverTime } from "../support/time.js";
import { range, until } from "../support/wait.js";

const { gateway, site, visit } = await startWorld();

/** A tab whose time stands still until the test moves it. */
async function visitInStillTime(t) {
  const tab = await visit(t);
  await tab.page.evaluate(`globalThis.time = (${takeOverTime})()`);
  return tab;
}

/** Moves the page's time to its next timer, and gives how far that was. */
const fireNext = (page) =>
  page.evaluate(() => {
    const span = time.next - time.now;
    time.jump(span);
    return span;
  });

/** Fires timers until the client has given up its connection and begun the next. Gives the time taken. */
async function untilItRedials(page) {
  let taken = 0;
  while ((await page.evaluate(() => app.states.length)) < 4) taken += await fireNext(page);
  return taken;
}

test("a handler that is blocked while the client reconnects sees each message once", async (t) => {
  const tab = await visit(t);
  await tab.start();
  await tab.page.evaluate((channel) => {
    const blockage = new Promise((resolve) => (app.release = resolve));
    return app.follow(channel, (n) => n === 3 && blockage);
  }, tab.channel);
  await tab.publish(range(1, 10));
  await holds(tab.page, () => app.seen.length === 3 && !app.client.pending);
  tab.proxy.cut();
  await tab.publish(range(11, 20));
  await holds(tab.page, () => app.states.includes("disconnected") && !app.client.pending);
  assert.deepEqual(await tab.page.evaluate(() => [[...app.seen], app.release()][0]), [1, 2, 3]);
  await tab.assertOnce(range(1, 20));
  await tab.page.evaluate(() => app.client.close());
  assert.equal((await gateway.request("GET", `/v1/channels/${tab.channel}`)).cursors[0].offset, 20);
});

test("a server that accepts and at once closes gets growing delays, and one socket at a time", async (t) => {
  const { page } = await visitInStillTime(t);
  const server = createServer();
  let accepted = 0;
  new WebSocketServer({ server }).on("connection", (socket) => socket.close(1011, `${++accepted}`));
  t.after(() => server.close());
  await page.evaluate((url) => app.start(url), `ws://127.0.0.1:${await listen(server)}`);
  for (let tries = 1, passed = 0; passed < 60e3; tries++) {
    await holds(page, () => app.client.state === "disconnected");
    assert.equal(accepted, tries);
    let delay = 0;
    while (await page.evaluate((count) => app.states.length === count, 2 * tries)) delay += await fireNext(page);
    const longest = Math.min(100 * 2 ** (tries - 1), 3000);
    assert.ok(longest / 2 <= delay && delay <= longest, `delay ${tries} was ${delay}`);
    passed += delay;
  }
});

test("a clock that is two hours off, either way, causes one refresh in a token's life", async (t) => {
  t.after(() => (site.claims = () => ({})));
  site.claims = () => ({ exp: Math.floor(Date.now() / 1000) + 100 });
  for (const hours of [2, -2]) {
    const tab = await visitInStillTime(t);
    await tab.page.evaluate((span) => time.stepWall(span), hours * 3600e3);
    await tab.start(tab.page, { prompt: false });
    const tokens = () => site.tokens.filter((user) => user === tab.user).length;
    // A refresh is due with a fifth of the life left, which is just before each 80 s.
    for (const step of range(1, 6)) {
      await tab.page.evaluate(() => time.jump(40e3));
      const expected = 1 + Math.floor(step / 2);
      await holds(tab.page, (expected) => app.tokens >= expected, expected);
      for (const n of [1, 2])
        await tab.page.evaluate(([channel, n]) => app.client.publish(channel, n), [tab.channel, n]);
      assert.equal(tokens(), expected);
    }
    assert.deepEqual(await tab.page.evaluate(() => app.states), ["connecting", "connected"]);
  }
});

test("timers that fire once a minute for half an hour cause no disconnection, and acks flow without them", async (t) => {
  const tab = await visitInStillTime(t);
  await tab.start();
  await tab.follow();
  for (const minute of range(1, 30)) {
    await tab.page.evaluate(() => time.jump(60e3));
    await gateway.publish(tab.channel, minute);
    await until(
      "the ack",
      async () => (await gateway.request("GET", `/v1/channels/${tab.channel}`)).cursors[0]?.offset === minute,
    );
  }
  await tab.assertOnce(range(1, 30));
  assert.deepEqual(await tab.page.evaluate(() => app.states), ["connecting", "connected"]);
});

test("a publish just after ten minutes of sleep is stored once, on a new connection within 100 ms", async (t) => {
  const tab = await visitInStillTime(t);
  await tab.start();
  await tab.follow();
  tab.proxy.swallow("up", "down");
  await tab.page.evaluate(() => time.stepWall(600e3));
  await tab.publish([1]);
  assert.ok((await untilItRedials(tab.page)) <= 100);
  await tab.assertOnce([1]);
});

test("a socket that dies and never reports a close is given up by the client's own deadline", async (t) => {
  for (const [waiting, deadline] of [
    [[], 34_100],
    [[1], 5000],
  ]) {
    const tab = await visitInStillTime(t);
    await tab.start();
    await tab.follow();
    tab.proxy.swallow("up", "down");
    await tab.publish(waiting);
    assert.ok((await untilItRedials(tab.page)) <= deadline);
    await tab.publish([2]);
    await tab.assertOnce([...waiting, 2]);
  }
});
