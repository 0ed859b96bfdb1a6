// A gateway, a site and a Chromium for one file of tests, and a profile and a link for each test.

/* global app */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after } from "node:test";

import { launch } from "./browser.js";
import { startGateway } from "./gateway.js";
import { startProxy } from "./proxy.js";
import { startSite } from "./site.js";
import { until } from "./wait.js";

/** Waits until `check` is true in the page. It is asked from here, since the page's timers may be stopped. */
export const holds = (page, check, given) => until(`${check}`, () => page.evaluate(check, given));

export async function startWorld(scripts) {
  const [gateway, browser] = await Promise.all([
    startGateway(),
    launch({ ignoreDefaultArgs: ["--disable-back-forward-cache"] }),
  ]);
  const site = await startSite(gateway, scripts);
  after(() => Promise.all([browser.close(), gateway.stop(), site.stop()]));

  /** A new user's browser. The test `t` fails if one of its pages throws. */
  async function visit(t) {
    const [context, proxy] = await Promise.all([browser.newContext(), startProxy(gateway.port)]);
    const [user, channel, faults] = [randomUUID(), randomUUID(), []];
    context.setDefaultTimeout(60_000);
    context.on("weberror", (fault) => faults.push(fault.error().stack));
    t.after(async () => {
      await context.close();
      proxy.stop();
      assert.deepEqual(faults, []);
    });
    const signIn = (name) => context.addCookies([{ name: "user", value: name, url: site.url }]);
    await signIn(user);
    const page = await context.newPage();
    await page.goto(site.url);
    return {
      ...{ context, proxy, user, channel, signIn, page },
      /** Makes the page's client, and waits for its welcome. */
      async start(tab = page, options = {}) {
        await holds(tab, () => !!globalThis.app);
        await tab.evaluate(([url, options]) => app.start(url, options), [proxy.url, options]);
        await holds(tab, () => app.client.state === "connected");
        return tab.evaluate(() => app.client.session);
      },
      follow: (tab = page) => tab.evaluate((channel) => app.follow(channel), channel),
      /** Publishes each of `all`, and does not wait. */
      publish: (all, tab = page, options = {}) =>
        tab.evaluate((given) => void app.publish(...given), [channel, all, options]),
      stored: async () => (await gateway.log(channel)).map(({ data }) => data),
      /** Checks that the gateway holds, and the page has seen, just these, and that no publish failed. */
      async assertOnce(all, tab = page) {
        await holds(tab, (last) => app.seen.includes(last) && !app.client.pending, all.at(-1));
        const [seen, outcomes] = await tab.evaluate(() => [app.seen, Object.values(app.outcomes)]);
        const failures = outcomes.filter((outcome) => outcome !== "stored");
        assert.deepEqual({ seen, stored: await this.stored(), failures }, { seen: all, stored: all, failures: [] });
      },
    };
  }
  return { gateway, site, visit };
}
