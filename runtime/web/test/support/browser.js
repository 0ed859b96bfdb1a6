// A headless Chromium: the one that `CHROMIUM` names, or else the first on the PATH.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

function executable() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const places = (process.env.PATH ?? "").split(delimiter);
  const found =
    process.env.CHROMIUM ?? names.flatMap((name) => places.map((place) => join(place, name))).find(existsSync);
  if (!found) throw new Error("no Chromium on the PATH: install it, or set CHROMIUM");
  return found;
}

/** Gives Playwright's `Browser`. Call its `close()` when done. */
export function launch({ args = [], ...options } = {}) {
  return chromium.launch({
    executablePath: executable(),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", ...args],
    ...options,
  });
}
