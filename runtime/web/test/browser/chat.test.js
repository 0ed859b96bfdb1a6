import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, suite, test } from "node:test";
import { fileURLToPath } from "node:url";

import { launch } from "../support/browser.js";
import { binary } from "../support/gateway.js";
import { fitsItsWindow, markup, openPage, shows } from "../support/pages.js";
import { until } from "../support/wait.js";

const START = fileURLToPath(new URL("../../../../examples/chat/start.mjs", import.meta.url));

const browser = await launch();
after(() => browser.close());

/** Runs the example's one command until the test `t` ends, and gives the page's address. */
async function startChat(t) {
  const data = await mkdtemp(join(tmpdir(), "moorline-chat-"));
  const child = spawn(process.execPath, [START, "--port", "0", "--moorline", binary, "--data-dir", data], { env: {} });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  // The pipes close only once the gateway has ended too.
  const closed = once(child, "close");
  t.after(async () => {
    child.kill("SIGINT");
    await closed;
    await rm(data, { recursive: true });
  });
  return until("the chat's address", () => {
    assert.equal(child.exitCode, null, output);
    return /Open (\S+)/.exec(output)?.[1];
  });
}

async function enter(t, url, name, options) {
  const page = await openPage(t, browser, options);
  await page.goto(url);
  await type(page, "Your name", name);
  await shows(page.locator("#state"), "online");
  return page;
}

async function type(page, label, text) {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

async function open(page, name) {
  await type(page, "Open a #room or @person", name);
  await shows(page.locator("#title"), name.toLowerCase());
}

const lines = (page) => page.locator("#messages li:not(.pending) p").allTextContents();
const hasLines = (page, expected) => until(expected.join(), async () => (await lines(page)).join() === expected.join());

/** A mark is not sent again at once, and does not last, so this types until it shows. */
const isSeenTyping = (typist, watcher, name) =>
  until("a typing mark", async () => {
    await typist.getByLabel("Message", { exact: true }).press("x");
    return (await watcher.locator("#typing").textContent()) === `${name} is typing…`;
  });

// Each test mostly waits, for a gateway of its own.
suite("the chat example", { concurrency: 3 }, () => {
  test("rooms have messages, presence and typing marks, and keep their past", async (t) => {
    const url = await startChat(t);
    const [ann, bob] = [await enter(t, url, " Ann "), await enter(t, url, "bob")];
    await shows(bob.locator("#present"), "2 here: ann, bob");
    await isSeenTyping(ann, bob, "ann");
    await type(ann, "Message", "hello");
    await hasLines(bob, ["hello"]);

    await open(ann, "#random");
    await type(ann, "Message", "elsewhere");
    await shows(bob.getByRole("link", { name: "#random" }), "#random1");
    await bob.reload();
    await hasLines(bob, ["hello"]);
    await ann.getByRole("button", { name: "Leave" }).click();
    await shows(bob.locator("#present"), /^1 here: bob$/);
  });

  test("a message waits for a reader who is offline, and in the outbox of a sender who is", async (t) => {
    const url = await startChat(t);
    const ann = await enter(t, url, "ann");
    await open(ann, "@Bob");
    await type(ann, "Message", "one");
    await hasLines(ann, ["one"]);

    const bob = await enter(t, url, "bob");
    await shows(bob.getByRole("link", { name: "@ann" }), "@ann1");
    await bob.getByRole("link", { name: "@ann" }).click();
    await hasLines(bob, ["one"]);

    let isDown = true;
    await ann.routeWebSocket(/ws$/, (socket) => (isDown ? socket.close() : socket.connectToServer()));
    await ann.reload();
    await type(ann, "Message", "two");
    await shows(ann.locator(".pending"), "two");
    await ann.reload();
    await shows(ann.locator(".pending"), "two");
    isDown = false;
    await type(ann, "Message", "three");
    await hasLines(ann, ["one", "two", "three"]);
    await hasLines(bob, ["one", "two", "three"]);
    await bob.reload();
    await hasLines(bob, ["one", "two", "three"]);
  });

  test("markup in a name, a room or a message shows as text", async (t) => {
    const url = await startChat(t);
    const [name, room, text] = ["name", "room", "text"].map(markup);
    const options = { bypassCSP: true, viewport: { width: 320, height: 640 } };
    const [eve, bob] = [await enter(t, url, name, options), await enter(t, url, "bob", options)];
    await shows(eve.locator("#me"), name);
    for (const page of [eve, bob]) await open(page, `#${room}`);
    await shows(bob.locator("#present"), name);
    await isSeenTyping(eve, bob, name);
    await type(eve, "Message", text);
    await shows(bob.locator("#messages"), name, text);

    await bob.locator("#present").getByRole("link", { name: "planted" }).click();
    await shows(bob.locator("#title"), `@${name}`);
    await shows(bob.locator("#conversations"), `#${room}`, `@${name}`);
    await type(bob, "Message", text);
    await open(eve, "@bob");
    await hasLines(eve, [text]);
    await fitsItsWindow(bob);
  });

  test("a start that cannot work says why", () => {
    const complaint = (...args) => spawnSync(process.execPath, [START, ...args], { encoding: "utf8" }).stderr;
    assert.match(complaint("--port", "http"), /--port must be a number/);
    assert.match(complaint("--moorline", "./no-such-file"), /no-such-file ENOENT.*--moorline/);
  });
});
