// Asks for the key, then shows the view that the address names.

import { Api } from "./api.js";
import { channelView } from "./channel.js";
import { overview } from "./overview.js";
import { playground } from "./playground.js";
import { signIn } from "./sign-in.js";
import { userView } from "./user.js";

/** In `sessionStorage`, so it goes when the tab closes. */
const KEY = "moorline-console-key";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const nav = /** @type {HTMLElement} */ (document.querySelector("nav"));
const signOut = /** @type {HTMLElement} */ (document.querySelector("#sign-out"));

/**
 * @param {string} title
 * @param {HTMLElement} view
 */
function show(title, view) {
  document.title = `${title} · Moorline`;
  main.replaceChildren(view);
  const first = view.querySelector("[autofocus]");
  // The links of the navigation keep the focus, so that Tab goes on to the next of them.
  if (nav.contains(document.activeElement) && !first) return;
  (first instanceof HTMLElement ? first : main).focus({ preventScroll: true });
}

/** @param {string} [why] */
function askForKey(why) {
  nav.hidden = signOut.hidden = true;
  remember(undefined);
  show("Sign in", signIn(why, enter));
}

/** @param {string} key */
function enter(key) {
  remember(key);
  nav.hidden = signOut.hidden = false;
  const session = new AbortController();
  const { signal } = session;
  /** @param {string} [why] */
  const leave = (why) => {
    if (signal.aborted) return;
    session.abort();
    askForKey(why);
  };
  const api = new Api(key, () => leave("The gateway no longer takes that key."));
  // These two go on while another view is shown.
  const [plots, game] = [overview(api, signal), playground(api, signal)];
  /** @type {Map<string, (name: string, signal: AbortSignal) => HTMLElement>} */
  const views = new Map([
    ["overview", () => plots],
    ["playground", () => game],
    ["users", userView.bind(null, api)],
    ["channels", channelView.bind(null, api)],
  ]);

  let visit = new AbortController();
  const route = () => {
    visit.abort();
    visit = new AbortController();
    const [, asked = "", ...rest] = location.hash.split("/");
    const [id, name] = views.has(asked) ? [asked, decoded(rest.join("/"))] : ["overview", ""];
    let title = name;
    for (const link of nav.querySelectorAll("a")) {
      link.ariaCurrent = link.hash === `#/${id}` ? "page" : null;
      if (link.ariaCurrent) title ||= link.text;
    }
    show(title, views.get(id)?.(name, AbortSignal.any([signal, visit.signal])) ?? plots);
  };
  addEventListener("hashchange", route, { signal });
  signOut.addEventListener("click", () => leave(), { signal });
  route();
}

/**
 * An address that was typed by hand may have a `%` that stands for itself.
 * @param {string} text
 */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @param {string | undefined} key */
function remember(key) {
  withStorage((storage) => (key ? storage.setItem(KEY, key) : storage.removeItem(KEY)));
}

/**
 * Where a browser blocks storage, the key is asked for after each reload.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

const saved = withStorage((storage) => storage.getItem(KEY));
if (saved) enter(saved);
else askForKey();
