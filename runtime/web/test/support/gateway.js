// The real gateway, in a directory of its own and on free loopback ports.

import { spawn } from "node:child_process";
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { until } from "./wait.js";

/** The binary under test: `MOORLINE_BINARY`, or what `cargo build` makes. */
export const binary =
  process.env.MOORLINE_BINARY ?? fileURLToPath(new URL("../../../../target/debug/moorline", import.meta.url));

/** Starts `server` on a free loopback port, and gives the port. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** Ports that were free a moment ago. A gateway must come back on the same ones after a kill. */
export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer());
  const ports = await Promise.all(servers.map(listen));
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** Starts a gateway whose configuration file is `config`. Call `stop()` when done. */
export async function startGateway({ config = "" } = {}) {
  const home = await mkdtemp(join(tmpdir(), "moorline-web-"));
  const [port, apiPort] = await freePorts(2);
  const [secret, apiKey] = [randomUUID(), randomUUID()];
  const api = `http://127.0.0.1:${apiPort}`;
  await writeFile(join(home, "moorline.toml"), config);
  let child, exited;

  const gateway = {
    port,
    url: `ws://127.0.0.1:${port}/ws`,
    api,
    apiKey,
    secret,
    /** What it has printed. */
    output: "",

    /** A token with every right that `*` gives, unless `claims` say otherwise. */
    token(user, claims = {}) {
      const iat = Math.floor(Date.now() / 1000);
      const all = { sub: user, iat, jti: randomUUID(), subscribe: ["*"], publish: ["*"], ...claims };
      const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
      const signed = `${encode({ alg: "HS256" })}.${encode(all)}`;
      return `${signed}.${createHmac("sha256", secret).update(signed).digest("base64url")}`;
    },

    /** A request to the HTTP API, which must succeed. Gives the body, parsed. */
    async request(method, path, body) {
      const headers = { authorization: `Bearer ${apiKey}` };
      const response = await fetch(api + path, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
      return text && JSON.parse(text);
    },

    publish: (channel, data) => gateway.request("POST", `/v1/channels/${encodeURIComponent(channel)}/messages`, data),

    /** Every message that the channel holds. */
    async log(channel) {
      for (const all = []; ;) {
        const query = `after=${all.at(-1)?.offset ?? 0}&limit=1000`;
        const { messages } = await gateway.request(
          "GET",
          `/v1/channels/${encodeURIComponent(channel)}/messages?${query}`,
        );
        if (!messages.length) return all;
        all.push(...messages);
      }
    },

    async start() {
      const flags = ["--listen", `127.0.0.1:${port}`, "--api-listen", `127.0.0.1:${apiPort}`, "--threads", "1"];
      child = spawn(binary, ["serve", "--config", "moorline.toml", ...flags], {
        cwd: home,
        env: { PATH: process.env.PATH, MOORLINE_SECRET: secret, MOORLINE_API_KEY: apiKey },
      });
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (gateway.output += text));
      await once(child, "spawn");
      exited = once(child, "exit");
      await until("the gateway to be ready", () => {
        if (child.exitCode !== null) throw new Error(`the gateway exited: ${gateway.output}`);
        return fetch(`${api}/readyz`).then(
          (response) => response.ok,
          () => false,
        );
      });
    },

    /** As `kill -9`. */
    async kill() {
      child.kill("SIGKILL");
      await exited;
    },

    /** Deletes the store of a gateway that is not running. */
    wipe: () => rm(join(home, "moorline-data"), { recursive: true }),

    async stop() {
      await gateway.kill();
      await rm(home, { recursive: true, force: true });
    },
  };
  await gateway.start();
  return gateway;
}
