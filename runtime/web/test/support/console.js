// The console, as a person uses it.

import { connect } from "./clients.js";
import { startGateway } from "./gateway.js";
import { openPage } from "./pages.js";

/** A gateway that the test `t` stops. */
export async function gatewayFor(t, options) {
  const gateway = await startGateway(options);
  t.after(() => gateway.stop());
  return gateway;
}

/** A client outside the browser, which the test `t` closes. */
export const clientFor = (t, gateway, user) => connect(t, gateway, user, { closeTimeout: 1 });

export async function signIn(page, key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

/** A tab that is signed in, at `view`. */
export async function openConsole(t, browser, gateway, view, options) {
  const page = await openPage(t, browser, options);
  await page.goto(`${gateway.api}/console/#/${view}`);
  await signIn(page, gateway.apiKey);
  await page.getByRole("navigation").waitFor();
  return page;
}

export async function lookUp(page, view, name) {
  await page.getByRole("link", { name: view, exact: true }).click();
  await page.getByRole("heading", { name: view, exact: true }).waitFor({ state: "attached" });
  await page.getByRole("search").getByRole("textbox").fill(name);
  await page.keyboard.press("Enter");
}

export const card = (page, name) => page.getByRole("region", { name, exact: true });

/** The numbers in a card, by their labels. */
export function figures(page, name) {
  const read = (terms) =>
    Object.fromEntries(terms.map((term) => [term.textContent, parseFloat(term.nextSibling.textContent)]));
  return card(page, name).locator("dt").evaluateAll(read);
}
