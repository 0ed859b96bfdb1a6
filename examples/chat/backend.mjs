// The chat's whole backend: it serves the page and signs tokens. No message passes through it.

import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";

const FILES = new Map([
  ["/", ["index.html", "text/html"]],
  ["/chat.css", ["chat.css", "text/css"]],
  ["/chat.js", ["chat.js", "text/javascript"]],
  ["/view.js", ["view.js", "text/javascript"]],
]);

/**
 * Listens on this machine only, and gives the page's address.
 * @param {{ port: number, gateway: string, secret: string }} options
 */
export async function serveChat({ port, gateway, secret }) {
  const script = new URL("/moorline.js", gateway.replace(/^ws/, "http")).href;
  const policy = `default-src 'self'; img-src data:; script-src 'self' ${script}; connect-src 'self' ${gateway}`;

  /**
   * @param {import("node:http").IncomingMessage} request
   * @returns {Promise<[status: number, type: string, body: string]>}
   */
  async function answer({ method, url = "" }) {
    const { pathname, searchParams } = new URL(url, "http://chat");
    if (method === "POST" && pathname === "/token") {
      // A real backend takes the user from its own sign-in. This one believes the page.
      const user = searchParams.get("user") ?? "";
      const isName = /^[^*\p{Cc}]{1,60}$/u.test(user);
      return isName
        ? [200, "text/plain", token(user, secret)]
        : [400, "text/plain", "A name has 1 to 60 characters, and no *."];
    }
    if (pathname === "/gateway.js") {
      const lines = [
        `export { Moorline } from ${JSON.stringify(script)};`,
        `export const url = ${JSON.stringify(gateway)};`,
      ];
      return [200, "text/javascript", lines.join("\n")];
    }
    const [file, type] = FILES.get(pathname) ?? [];
    if (!file || !type) return [404, "text/plain", "There is no such page."];
    return [200, type, await readFile(new URL(`public/${file}`, import.meta.url), "utf8")];
  }

  const server = createServer(async (request, response) => {
    const [status, type, body] = await answer(request).catch((error) => [500, "text/plain", String(error)]);
    response.writeHead(Number(status), { "Content-Type": `${type}; charset=utf-8`, "Content-Security-Policy": policy });
    response.end(body);
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
}

/**
 * A JWT, as any JWT library would sign it. Its user may use every room, and write to every inbox.
 * Reading their own inbox needs no claim.
 * @param {string} user
 * @param {string} secret
 */
function token(user, secret) {
  const iat = Math.floor(Date.now() / 1000);
  const claims = { sub: user, iat, jti: randomUUID(), subscribe: ["room:*"], publish: ["room:*", "user:*"] };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
}
