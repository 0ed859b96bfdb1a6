import assert from "node:assert/strict";
import { after, suite, test } from "node:test";

import { launch } from "../support/browser.js";
import { card, clientFor, figures, gatewayFor, lookUp, openConsole, signIn } from "../support/console.js";
import { freePorts } from "../support/gateway.js";
import { fitsItsWindow, markup, openPage, shows } from "../support/pages.js";
import { range, until } from "../support/wait.js";

const ROOMS = "[[channels]]\npattern = 'room:*'\npresence = true\n";

const browser = await launch();
after(() => browser.close());

// Each test mostly waits, for a gateway of its own.
suite("the console", { concurrency: 3 }, () => {
  test("the key is asked for, is in no URL, and is forgotten on signing out", async (t) => {
    const [gateway, page] = [await gatewayFor(t), await openPage(t, browser)];
    const urls = [];
    page.on("request", (request) => urls.push(request.url()));
    page.on("websocket", (socket) => urls.push(socket.url()));
    page.on("framenavigated", (frame) => urls.push(frame.url()));
    await page.goto(gateway.api);
    await signIn(page, "not the kéy ☃");
    await shows(page.locator("main"), "The API key is wrong.");
    await signIn(page, `  ${gateway.apiKey}\n`);
    await page.getByRole("link", { name: "Try to lose a message" }).click();
    await page.getByRole("button", { name: "Start" }).click();
    await until("a delivery", async () => (await figures(page, "Both together")).Delivered > 0);
    await page.reload();
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.reload();
    await page.getByLabel("API key").waitFor();
    assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);

    assert.ok(urls.some((url) => url.startsWith("ws:")));
    const isOwn = (url) => new URL(url).host === new URL(gateway.api).host && !url.includes(gateway.apiKey);
    assert.deepEqual(
      urls.filter((url) => !isOwn(url)),
      [],
    );
    assert.ok(!gateway.output.includes(gateway.apiKey));
  });

  test("a key that stops working leads back to the form", async (t) => {
    const [gateway, page] = [await gatewayFor(t), await openPage(t, browser)];
    await page.goto(gateway.api);
    await page.evaluate(() => sessionStorage.setItem("moorline-console-key", "rotated away"));
    await page.reload();
    await shows(page.locator("main"), "no longer takes that key");
    await signIn(page, gateway.apiKey);
    await shows(card(page, "Nodes"), "Healthy");
  });

  test("the plots follow the gateway, through a restart too", async (t) => {
    const [dead] = await freePorts(1);
    const secret = `whsec_${btoa("x".repeat(32))}`;
    const config = `[[webhooks]]\nname = 'shop'\nchannels = ['orders']\nurl = 'http://127.0.0.1:${dead}/'\nsecret = '${secret}'`;
    const gateway = await gatewayFor(t, { config });
    const page = await openConsole(t, browser, gateway, "overview");
    await shows(page.locator("main"), "Nothing has been published since");

    const client = clientFor(t, gateway, "ann");
    for (const key of ["a", "b", "b", "b", "c"]) await client.publish("orders", 1, { key });
    await shows(card(page, "Messages"), "3 stored since the start");
    await shows(card(page, "Suppressed duplicates"), "2 since the start");
    await until("the lag", async () => (await figures(page, "Webhook lag")).shop === 3);
    await shows(page.locator("main"), "The backend of the webhook shop is failing.");
    assert.deepEqual(await figures(page, "Connections"), { Open: 1 });
    await until("a rate and a latency", async () => {
      await client.publish("news", 1);
      return (await figures(page, "Messages")).Stored > 0 && (await figures(page, "Commit latency")).Median > 0;
    });

    await gateway.kill();
    await shows(page.locator("main"), "The gateway is not answering.");
    await gateway.start();
    await shows(card(page, "Messages"), /(?<!\d)0 stored since the start/);
    await until("a rate of 0, and none below it", async () => (await figures(page, "Messages")).Stored === 0);
    assert.ok(!(await page.locator("main").textContent()).includes("not answering"));

    await card(page, "Connections").getByRole("img").focus();
    await page.keyboard.press("ArrowLeft");
    await page.keyboard.press("ArrowLeft");
    await shows(card(page, "Connections"), "2 s ago");
  });

  test("a user's session and cursor are shown, and the keyboard alone revokes them", async (t) => {
    const gateway = await gatewayFor(t);
    const client = clientFor(t, gateway, "ann");
    for (const n of range(1, 3)) await client.publish("news", n);
    client.subscribe("news", { cursor: "phone", onMessage: ({ offset }) => offset === 3 && new Promise(() => {}) });
    const page = await openConsole(t, browser, gateway, "users");
    await page.keyboard.type("ann\n");
    await shows(card(page, "Sessions"), client.session.slice(-8), "Connected", /\d ms3in 24 hnews/);
    await shows(card(page, "Cursors"), "newsphone21");

    const revoke = page.getByRole("button", { name: "Revoke…" });
    for (let tabs = 0; !(await revoke.evaluate((it) => it === document.activeElement)); tabs++) {
      assert.ok(tabs < 10, "Tab does not reach the button");
      await page.keyboard.press("Tab");
    }
    // The dialog opens on Cancel.
    for (const key of ["Enter", "Enter"]) await page.keyboard.press(key);
    assert.equal((await gateway.request("GET", "/v1/users/ann")).sessions[0].state, "connected");
    for (const key of ["Enter", "Tab", "Enter"]) await page.keyboard.press(key);
    await shows(card(page, "Sessions"), "Revoked");
    await until("the client to stop", () => client.state === "failed");

    await lookUp(page, "Users", "a*");
    await shows(page.locator("main"), /The user's name .*\*/);
  });

  test("a channel is followed and published to, and its numbers are not rounded", async (t) => {
    const gateway = await gatewayFor(t);
    const page = await openConsole(t, browser, gateway, "channels/org%2F1%20%25");
    const [messages, form] = [card(page, "Newest messages"), card(page, "Publish")];
    const publish = async (data, outcome) => {
      await page.getByLabel("Data").fill(data);
      await page.keyboard.press("Control+Enter");
      await shows(form, outcome);
    };
    await shows(messages, "No message is kept.");
    await publish("hello", "The body is not JSON");
    await page.getByLabel("From").fill("a+b&c");
    await page.getByLabel("Idempotency key").fill("clé ☃");
    await publish('{"id":12345678901234567890123}', "Stored as #1.");
    await publish('{"id":12345678901234567890123}', "A repeat of #1");
    await publish("2", "already used");
    await shows(messages, "a+b&c", '{"id":12345678901234567890123}');
    const [{ from, headers }, ...others] = await gateway.log("org/1 %");
    assert.deepEqual([from, headers, others], ["a+b&c", { "Idempotency-Key": "clé ☃" }, []]);

    await page.getByRole("button", { name: "Pause" }).click();
    await gateway.request(
      "POST",
      "/v1/messages",
      range(2, 1000).map((data) => ({ channel: "org/1 %", data })),
    );
    await shows(page.locator("main"), "Newest offset1,000");
    assert.equal(await messages.getByRole("listitem").count(), 1);
    await page.getByRole("button", { name: "Resume" }).click();
    await shows(messages, "#1,000", "#951", "899 messages not shown");

    // From the button, Tab goes to the list, and from any of its lines to the form.
    await page.getByRole("button", { name: "Pause" }).focus();
    for (const key of ["Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"])
      await page.keyboard.press(key);
    await shows(messages.locator("pre"), '"data": 999');
    await page.keyboard.press("Tab");
    assert.ok(await page.getByLabel("Data").evaluate((it) => it === document.activeElement));

    await lookUp(page, "Channels", "..");
    await shows(page.locator("main"), "A browser cannot put the name");
  });

  // The policy would turn a mistake into an error. Without it, only the console's own care is tested.
  for (const bypassCSP of [false, true]) {
    test(`markup in names and payloads shows as text, on a narrow screen, ${bypassCSP ? "without" : "under"} the policy`, async (t) => {
      const gateway = await gatewayFor(t, { config: ROOMS });
      const [user, cursor, payload, header] = ["user", "cursor", "payload", "header"].map(markup);
      const channel = `room:${markup("w".repeat(150))}`;
      const client = clientFor(t, gateway, user);
      await client.subscribe(channel, { cursor, onMessage() {} }).ready;
      await client.publish(channel, { [payload]: payload }, { headers: { [header]: header } });
      await gateway.request(
        "PUT",
        `/v1/channels/${encodeURIComponent(channel)}/members/${encodeURIComponent(user)}`,
        {},
      );

      const page = await openConsole(t, browser, gateway, "overview", {
        bypassCSP,
        viewport: { width: 320, height: 640 },
      });
      await shows(card(page, "Nodes"), "Healthy");
      await fitsItsWindow(page);
      await lookUp(page, "Channels", channel);
      await shows(page.getByRole("heading", { level: 1 }), channel);
      await shows(card(page, "Newest messages"), user, JSON.stringify(payload));
      await page.locator("summary").click();
      await shows(page.locator("details pre"), JSON.stringify(header));
      await shows(card(page, "Cursors"), user, cursor);
      await shows(card(page, "Present"), user);
      await shows(card(page, "Members"), user);
      assert.equal(await page.title(), `${channel} · Moorline`);
      await fitsItsWindow(page);

      await card(page, "Present").getByRole("link").click();
      await shows(card(page, "Sessions"), channel);
      await shows(card(page, "Cursors"), channel, cursor);
      await shows(page.getByRole("heading", { level: 1 }), user);
      assert.equal(await page.getByRole("search").getByRole("textbox").inputValue(), user);
      await fitsItsWindow(page);
      await page.getByRole("button", { name: "Revoke…" }).click();
      await shows(page.getByRole("dialog"), user);

      await page.goto(`${gateway.api}/console/#/users/${markup("100%")}`);
      await shows(page.getByRole("heading", { level: 1 }), "onerror=alert(1)");
      await page.goto(`${gateway.api}/console/#/playground`);
      await card(page, "Alice").waitFor();
      await fitsItsWindow(page);
    });
  }

  test("the policy refuses to parse any string as markup", async (t) => {
    const [gateway, page] = [await gatewayFor(t), await browser.newPage()];
    await page.goto(gateway.api);
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b>")),
      /TrustedHTML/,
    );
    await page.close();
  });
});
