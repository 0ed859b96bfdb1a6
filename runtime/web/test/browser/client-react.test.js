/* global app */

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { build } from "esbuild";

import { holds, startWorld } from "../support/tabs.js";

const { outputFiles } = await build({
  entryPoints: [fileURLToPath(new URL("../pages/react.js", import.meta.url))],
  define: { "process.env.NODE_ENV": '"development"' },
  bundle: true,
  format: "esm",
  write: false,
});
const { gateway, site, visit } = await startWorld({ "/react.js": outputFiles[0].text });

test("under StrictMode the hooks open one session and show each message once", async (t) => {
  const { page, proxy, user, channel } = await visit(t);
  const show = (props) => page.evaluate(async (props) => (await import("/react.js")).show(props), props);
  const shows = (text) => holds(page, (text) => document.querySelector("main").textContent === text, text);
  const props = { url: proxy.url, channel, mark: "a" };
  await gateway.publish(channel, 1);
  await show(props);
  await shows("connected: a1");
  await gateway.publish(`user:${user}`, "!");
  await shows("connected: a1 a!");

  // Hiding ends the room's effects and keeps its state.
  await show({ ...props, mode: "hidden" });
  await shows("connected: ");
  await gateway.publish(channel, 2);
  await show({ ...props, mark: "b" });
  await shows("connected: a1 a! b2");

  await gateway.publish(`${channel}-next`, 9);
  await show({ ...props, mark: "c", channel: `${channel}-next` });
  await shows("connected: a1 a! b2 c9");
  assert.deepEqual([site.tokens, proxy.connections], [[user], 1]);

  await show(null);
  await holds(page, () => app.client.state === "closed");
});
