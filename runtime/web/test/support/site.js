// A small application on loopback, for the tests of the client in a browser. It serves the shipped
// bundle, and tokens for the user that its cookie names.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

import { listen } from "./gateway.js";

const FILES = {
  "/moorline.js": new URL("../../dist/moorline.js", import.meta.url),
  "/app.js": new URL("../pages/app.js", import.meta.url),
  "/worker.js": new URL("../pages/worker.js", import.meta.url),
};

/** `scripts` has the text of further files, by path. Call `stop()` when done. */
export async function startSite(gateway, scripts = {}) {
  const server = createServer(async ({ url, headers }, response) => {
    const { pathname } = new URL(url, site.url);
    const isScript = pathname.endsWith(".js");
    response.setHeader("content-type", isScript ? "text/javascript" : "text/html");
    if (isScript) return response.end(scripts[pathname] ?? (await readFile(FILES[pathname])));
    if (pathname !== "/token") return response.end('<!doctype html><script type="module" src="/app.js"></script>');
    const user = headers.cookie.replace("user=", "");
    site.tokens.push(user);
    response.end(gateway.token(user, site.claims(user)));
  });
  const site = {
    url: `http://127.0.0.1:${await listen(server)}`,
    /** The user of each token that it has given. */
    tokens: [],
    claims: () => ({}),
    stop: () => server.close().closeAllConnections(),
  };
  return site;
}
