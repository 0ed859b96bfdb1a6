import assert from "node:assert/strict";
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";
import { after, suite, test } from "node:test";

import { launch } from "../support/browser.js";
import { card, figures, gatewayFor, openConsole, signIn } from "../support/console.js";
import { listen } from "../support/gateway.js";
import { openPage, shows } from "../support/pages.js";
import { startProxy } from "../support/proxy.js";
import { range, until } from "../support/wait.js";

const browser = await launch();
after(() => browser.close());

async function start(page) {
  await page.getByLabel("Cut links at random").uncheck();
  await page.getByRole("button", { name: "Start" }).click();
}

/** Runs in the page, and lets the test have the rest of a run's messages sent sooner. */
function letHurry() {
  const { setInterval } = globalThis;
  const hurried = (tick) => () => Array.from({ length: globalThis.ticksAtOnce ?? 1 }, () => tick());
  globalThis.setInterval = (tick, ms) => setInterval(hurried(tick), ms);
}

/** A reverse proxy that has the API under `/ops/` and nothing else, until the test `t` ends. */
async function underPrefix(t, gateway) {
  const forward = ({ url, method, headers }) =>
    request(gateway.api + url.replace(/^(\/ops)?/, (prefix) => (prefix ? "" : "/outside")), { method, headers });
  const server = createServer((asked, response) => {
    const upstream = asked.pipe(forward(asked)).on("error", () => response.destroy());
    upstream.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
  });
  server.on("upgrade", (asked, near) => {
    const upstream = forward(asked).on("error", () => near.destroy());
    upstream.end().on("upgrade", ({ headers }, far) => {
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      near.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join("")}\r\n`);
      pipeline(near, far, near, () => {});
    });
  });
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(server)}/ops`;
}

const delivered = (page, least) =>
  until(`${least} deliveries`, async () => (await figures(page, "Both together")).Delivered >= least);

// Each test mostly waits, for a gateway of its own.
suite("the playground", { concurrency: 3 }, () => {
  test("every message arrives once through cuts and a kill, by a tunnel to the API's port alone", async (t) => {
    const gateway = await gatewayFor(t, { config: "allowed_origins = ['https://app.example']" });
    const tunnel = await startProxy(Number(new URL(gateway.api).port));
    t.after(() => tunnel.stop());
    const page = await openPage(t, browser);
    await page.addInitScript(letHurry);
    await page.goto(`http://localhost:${tunnel.port}/console/#/playground`);
    await signIn(page, gateway.apiKey);
    const verdict = card(page, "Both together");
    await start(page);
    await delivered(page, 6);

    await card(page, "Alice").getByRole("button", { name: "Cut the link" }).click();
    const { Sent } = await figures(page, "Alice");
    await until("Alice's outbox to fill", async () => (await figures(page, "Alice")).Sent >= Math.min(Sent + 5, 100));
    await shows(card(page, "Alice"), "Cut off");
    await card(page, "Alice").getByRole("button", { name: "Restore the link" }).click();
    await delivered(page, 2 * Sent + 10);

    await gateway.kill();
    await shows(verdict, "The gateway is away");
    await gateway.start();
    await page.getByLabel("Cut links at random").check();
    await page.evaluate(() => (globalThis.ticksAtOnce = 5));
    await shows(verdict, "All 200 messages arrived once and in order");

    const all = await figures(page, "Both together");
    assert.ok(all.Resent > 0 && all.Cuts > 0, JSON.stringify(all));
    assert.deepEqual([all.Sent, all.Delivered, all["Delivered twice"], all["Under way"]], [200, 200, 0, 0]);
    const log = await gateway.log(await page.getByRole("link", { name: /^playground:(?!alice|bob)/ }).textContent());
    for (const user of ["playground:alice", "playground:bob"]) {
      assert.deepEqual(
        log.filter(({ from }) => from === user).map(({ data }) => data.n),
        range(0, 99),
      );
    }
  });

  test("a message that does come twice is reported, and so is a client that stops, under a proxy's prefix", async (t) => {
    const gateway = await gatewayFor(t);
    const page = await openConsole(t, browser, { ...gateway, api: await underPrefix(t, gateway) }, "playground");
    await start(page);
    await delivered(page, 4);
    const channel = await page.getByRole("link", { name: /^playground:(?!alice|bob)/ }).textContent();
    await gateway.request("POST", "/v1/messages", [{ channel, from: "playground:alice", data: { n: 0 } }]);
    await shows(card(page, "Both together"), "Delivered twice1", "arrived twice");

    await start(page);
    await shows(card(page, "Both together"), "Running.");
    await gateway.request("POST", "/v1/users/playground:bob/revoke");
    await shows(card(page, "Both together"), /A client has stopped: .*revoked/);
  });

  test("a proxy that passes no WebSocket is named as the likely cause", async (t) => {
    const [gateway, page] = [await gatewayFor(t), await openPage(t, browser)];
    await page.routeWebSocket(/ws$/, (socket) => socket.close({ code: 1006 }));
    await page.goto(`${gateway.api}/console/#/playground`);
    await signIn(page, gateway.apiKey);
    await start(page);
    await shows(card(page, "Both together"), "does not pass WebSockets on");
  });
});
