// The client in Chromium, through what happens to tabs, networks and gateways.

/* global app */

import assert from "node:assert/strict";
import { test } from "node:test";

import { holds, startWorld } from "../support/tabs.js";
import { range, until } from "../support/wait.js";

const { gateway, site, visit } = await startWorld();

/**
 * Leaves the tab with 1 to 3 answered, 4 to 6 stored with their answers lost, and 7 to 9 lost on their
 * way. The client does not probe, so it stays like that however long the test takes.
 */
async function strand(tab) {
  const session = await tab.start(tab.page, { probing: false, prompt: false });
  await tab.follow();
  await tab.publish([1, 2, 3]);
  await tab.assertOnce([1, 2, 3]);
  tab.proxy.swallow("down");
  await tab.publish([4, 5, 6]);
  await until("six to be stored", async () => (await tab.stored()).length === 6);
  tab.proxy.swallow("up");
  await tab.publish([7, 8, 9]);
  return session;
}

/** A new tab with a copy of the page's `sessionStorage`, as "Duplicate" makes. */
async function duplicate({ page, context }) {
  const [copy] = await Promise.all([context.waitForEvent("page"), page.evaluate(() => void open(location.href))]);
  await copy.waitForURL(`${site.url}/`);
  assert.ok(await copy.evaluate(() => Object.keys(sessionStorage).some((key) => key.startsWith("moorline"))));
  return copy;
}

test("a reload in the middle of a burst keeps the session, and every message is seen once, in order", async (t) => {
  const tab = await visit(t);
  const session = await strand(tab);
  await tab.page.reload();
  assert.equal(await tab.start(), session);
  await tab.follow();
  await tab.assertOnce(range(1, 9));
  assert.deepEqual(await tab.page.evaluate(() => Object.keys(app.outcomes).map(Number)), range(4, 9));

  const reloaded = tab.page.waitForEvent("load");
  await tab.page.evaluate(
    ([channel, all]) => {
      app.client.subscribe(channel, { onMessage: ({ data }) => data === 100 && location.reload() });
      app.publish(channel, all);
    },
    [tab.channel, range(10, 3000)],
  );
  await reloaded;
  assert.equal(await tab.start(), session);
  await tab.follow();
  await tab.assertOnce(range(1, 3000));
});

test("a duplicated tab becomes its own session, and nothing is stored twice or falsely confirmed", async (t) => {
  const tab = await visit(t);
  const session = await strand(tab);
  const copy = await duplicate(tab);
  assert.notEqual(await tab.start(copy), session);
  await tab.publish(["copy"], copy);
  await holds(copy, () => app.outcomes.copy === "stored");
  tab.proxy.cut();
  await tab.assertOnce([...range(1, 6), "copy", 7, 8, 9]);
  assert.deepEqual(await copy.evaluate(() => [app.outcomes, app.errors]), [{ copy: "stored" }, []]);
  assert.deepEqual(await tab.page.evaluate(() => [app.client.session, app.errors]), [session, []]);
});

test("a duplicate that wakes after its original has sent everything and gone stores nothing twice", async (t) => {
  const tab = await visit(t);
  await strand(tab);
  tab.proxy.isDown = true;
  tab.proxy.cut();
  await holds(tab.page, () => app.client.state !== "connected");
  await tab.publish([10, 11]);
  const copy = await duplicate(tab);
  tab.proxy.isDown = false;
  await tab.assertOnce(range(1, 11));
  await tab.page.close();
  await holds(copy, async () => !(await navigator.locks.query()).held.length);
  await tab.start(copy);
  await holds(copy, () => !app.client.pending);
  const outcomes = await copy.evaluate(() => Object.values(app.outcomes));
  assert.deepEqual([outcomes, await tab.stored()], [[...Array(6).fill("unknown"), "stored", "stored"], range(1, 11)]);
});

test("what is published offline is sent when the network is back, without waiting out the delay", async (t) => {
  const tab = await visit(t);
  await tab.start(tab.page, { backoff: { first: 1e6, cap: 1e6 } });
  await tab.follow();
  await tab.publish([1, 2]);
  await tab.assertOnce([1, 2]);
  tab.proxy.isDown = true;
  await tab.context.setOffline(true);
  tab.proxy.cut();
  await holds(tab.page, () => !navigator.onLine && app.client.state === "disconnected");
  await gateway.publish(tab.channel, 3);
  await tab.publish(range(4, 50));
  tab.proxy.isDown = false;
  await tab.context.setOffline(false);
  await tab.assertOnce(range(1, 50));
  assert.equal(site.tokens.filter((user) => user === tab.user).length, 1);
});

test("a gateway that is killed in the middle of a burst loses and doubles nothing", async (t) => {
  const tab = await visit(t);
  const session = await strand(tab);
  await tab.publish(range(10, 500));
  await gateway.kill();
  tab.proxy.cut();
  await gateway.start();
  await tab.page.exposeFunction("kill", () => gateway.kill());
  await tab.page.evaluate(
    ([channel, all]) => {
      return new Promise((resolve) => {
        app.client.subscribe(channel, {
          after: { offset: 0 },
          onMessage: ({ data }) => data === 600 && resolve(globalThis.kill()),
        });
        app.publish(channel, all);
      });
    },
    [tab.channel, range(501, 3000)],
  );
  await gateway.start();
  await tab.assertOnce(range(1, 3000));
  assert.equal(await tab.page.evaluate(() => app.client.session), session);
});

test("another user who signs in inherits neither the session nor the outbox", async (t) => {
  const tab = await visit(t);
  const session = await strand(tab);
  await tab.signIn("next");
  await tab.page.reload();
  assert.notEqual(await tab.start(), session);
  await tab.publish(["mine"]);
  await holds(tab.page, () => app.outcomes.mine === "stored");
  const log = (await gateway.log(tab.channel)).map(({ from, data }) => [from, data]);
  assert.deepEqual(log, [...range(1, 6).map((n) => [tab.user, n]), ["next", "mine"]]);
  const [outcomes, storage] = await tab.page.evaluate(() => [app.outcomes, JSON.stringify(sessionStorage)]);
  assert.deepEqual(
    [outcomes, storage.includes(tab.user), storage.includes(session)],
    [{ mine: "stored" }, false, false],
  );
});

test("a client made while the last one is closing is the one that a reload restores", async (t) => {
  const tab = await visit(t);
  await tab.start();
  await tab.page.evaluate((url) => void (app.client.close(), app.start(url)), tab.proxy.url);
  const session = await holds(tab.page, () => app.client.session);
  await tab.page.reload();
  assert.equal(await tab.start(), session);
});

test("a page that comes back from the browser's cache goes on where it was", async (t) => {
  const tab = await visit(t);
  const session = await strand(tab);
  await tab.page.goto(`${site.url}/elsewhere`);
  await tab.page.evaluate(() => history.back());
  await until("the same page", () => tab.page.evaluate(() => !!app.client).catch(() => false));
  await tab.assertOnce(range(1, 9));
  assert.equal(await tab.page.evaluate(() => app.client.session), session);
});

test("storage that is damaged or full costs only the keeping, and that is reported once", async (t) => {
  const tab = await visit(t);
  await tab.start();
  await tab.page.reload();
  await tab.page.evaluate(() => {
    for (const key of Object.keys(sessionStorage))
      sessionStorage.setItem(key, sessionStorage.getItem(key).slice(0, -9));
    Storage.prototype.setItem = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  });
  await tab.start();
  await tab.follow();
  await tab.publish([1, 2]);
  await tab.assertOnce([1, 2]);
  assert.deepEqual(await tab.page.evaluate(() => app.errors), ["storage"]);
  await tab.page.evaluate(() => (Storage.prototype.setItem = () => {}));
});

test("a worker publishes and reads", async (t) => {
  const { page, proxy, channel } = await visit(t);
  const ask = (task) => {
    const worker = new Worker("/worker.js", { type: "module" });
    worker.postMessage(task);
    return new Promise((resolve, reject) =>
      Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: reject }),
    );
  };
  assert.deepEqual(await page.evaluate(ask, { url: proxy.url, channel, all: range(1, 200) }), range(1, 200));
});
