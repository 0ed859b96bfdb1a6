// Starts a gateway and the chat's backend, and stops both on Ctrl-C.

import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

import { serveChat } from "./backend.mjs";

const here = fileURLToPath(new URL(".", import.meta.url));

try {
  await start();
} catch (error) {
  console.error(`The chat cannot start: ${error instanceof Error ? error.message : error}`);
  process.exit(1);
}

async function start() {
  const { values: flags } = parseArgs({
    options: {
      port: { type: "string", default: "7410" },
      moorline: { type: "string" },
      "data-dir": { type: "string", default: join(here, "moorline-data") },
    },
  });
  const [port, data] = [Number(flags.port), resolve(flags["data-dir"])];
  if (!/^\d+$/.test(flags.port) || port > 65_533) throw new Error("--port must be a number from 0 to 65533");

  // The gateway has the two ports after the page's. With 0 the system picks all three.
  /** @param {number} nth */
  const address = (nth) => `127.0.0.1:${port && port + nth}`;
  const serve = ["serve", "--config", join(here, "moorline.toml"), "--data-dir", data];
  const { clients, api } = await runGateway(flags.moorline, [
    ...serve,
    "--listen",
    address(1),
    "--api-listen",
    address(2),
  ]);
  const secret = process.env["MOORLINE_SECRET"] ?? (await readFile(join(data, "secret"), "utf8")).trim();
  const page = await serveChat({ port, gateway: clients, secret });
  console.log(`Open ${page} in two tabs, under two names.`);
  const key = process.env["MOORLINE_API_KEY"] ? "MOORLINE_API_KEY" : join(data, "api-key");
  console.log(`Its gateway's console is at ${api}/console/ and the key is in ${key}`);
}

/**
 * Resolves with the gateway's addresses, once it has printed them. Either process ends with the other.
 * @param {string | undefined} binary If there is none, Cargo builds it.
 * @param {string[]} args
 * @returns {Promise<{ clients: string, api: string }>}
 */
function runGateway(binary, args) {
  const cargo = ["run", "--release", "--manifest-path", join(here, "../../Cargo.toml"), "--bin", "moorline", "--"];
  const child = spawn(binary ?? "cargo", binary ? args : [...cargo, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  child.on("exit", (code) => process.exit(code ?? 1));
  process.on("exit", () => child.kill());
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill());
  return new Promise((found, fail) => {
    child.on("error", ({ message }) =>
      fail(new Error(`${message}. Install Rust, or give the binary with --moorline.`)),
    );
    let banner = "";
    createInterface(child.stdout).on("line", (line) => {
      banner += `${line}\n`;
      const [clients, api] = [/ws:\/\/\S+/.exec(banner)?.[0], /http:\/\/[^\s/]+/.exec(banner)?.[0]];
      if (clients && api) found({ clients, api });
    });
  });
}
