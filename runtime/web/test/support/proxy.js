// A TCP proxy on loopback that breaks the links through it.

import { connect, createServer } from "node:net";

import { listen } from "./gateway.js";

/** Forwards to the loopback port `target`. Call `stop()` when done. */
export async function startProxy(target) {
  const links = new Set();
  const proxy = {
    /** How many connections it has been asked for. */
    connections: 0,
    /** While true, new connections are refused. */
    isDown: false,
    /** Gives the bytes that a new connection may carry up and down before it is cut. */
    allowance: () => [Infinity, Infinity],
    /** Resets every connection. */
    cut: () => links.forEach((link) => link.cut()),
    /** Makes every connection drop what goes "up", "down" or both ways, and never report a close. */
    swallow: (...ways) => links.forEach((link) => ways.forEach((way) => link.swallows.add(way))),
    stop() {
      server.close();
      proxy.cut();
    },
  };
  const server = createServer({ noDelay: true }, (client) => {
    proxy.connections++;
    if (proxy.isDown) return client.destroy();
    const gateway = connect({ port: target, host: "127.0.0.1", noDelay: true });
    const link = {
      swallows: new Set(),
      cut() {
        links.delete(link);
        client.destroy();
        gateway.destroy();
      },
    };
    const forward = (from, to, way, left) => {
      from.on("data", (bytes) => {
        if (link.swallows.has(way) || left <= 0) return;
        const part = bytes.subarray(0, Math.min(left, bytes.length));
        left -= part.length;
        to.write(part, left > 0 ? undefined : link.cut);
      });
      from.on("error", () => {}).on("close", () => link.swallows.has(way) || to.end(link.cut));
    };
    const [up, down] = proxy.allowance();
    links.add(link);
    forward(client, gateway, "up", up);
    forward(gateway, client, "down", down);
  });
  const port = await listen(server);
  return Object.assign(proxy, { port, url: `ws://127.0.0.1:${port}/ws` });
}
