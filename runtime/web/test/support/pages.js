// What the tests of the console and of the chat example share.

import assert from "node:assert/strict";

import { until } from "./wait.js";

/**
 * Text that would run, or at least make an element, wherever it was taken for markup. It is in lower
 * case and under 60 characters, as the chat's names are, and is a valid name for anything.
 */
export const markup = (label) => `"'></p><img id=planted src=x onerror=alert(1)>&amp;${label}`;

/**
 * A new tab, in a profile of its own, that the test `t` closes. The test fails if the page throws,
 * raises a dialog, breaks its security policy or makes an element from `markup`.
 */
export async function openPage(t, browser, options = {}) {
  const context = await browser.newContext(options);
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`) && dialog.dismiss());
  await page.exposeFunction("noteFault", (fault) => faults.push(fault));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) =>
      globalThis.noteFault(`refused by ${event.violatedDirective}`),
    );
    const look = () => document.getElementById("planted") && globalThis.noteFault("markup became an element");
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/** Waits until the element that `locator` finds has every one of `texts` in it, exactly. */
export async function shows(locator, ...texts) {
  let seen;
  const holds = async () => {
    seen = await locator.textContent();
    return texts.every((text) => (text instanceof RegExp ? text.test(seen) : seen.includes(text)));
  };
  await until("a text", holds).catch((cause) => assert.fail(`${cause.message}: ${texts.join(", ")} in ${seen}`));
}

/** Fails if the page is wider than its window. */
export async function fitsItsWindow(page) {
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0, page.url());
}
