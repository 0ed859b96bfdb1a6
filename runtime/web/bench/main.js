// Messages per CPU second of this client and of socket.io-client, each against its own real server on
// loopback. Every measurement has a new process, and counts all of that process's CPU time and no other.
//
//   node bench/main.js [--messages N] [--in-flight N] [--rounds N]

import { fork } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { parseArgs } from "node:util";

import { Server } from "socket.io";

import { listen, startGateway } from "../test/support/gateway.js";
import { keepInFlight, libraries, payload } from "./libraries.js";

const defaults = { messages: "100000", "in-flight": "100", rounds: "3" };
const options = Object.entries(defaults).map(([name, value]) => [name, { type: "string", default: value }]);
const { values } = parseArgs({ options: Object.fromEntries(options) });
const [messages, inFlight, rounds] = Object.keys(defaults).map((name) => {
  if (!/^[1-9]\d*$/.test(values[name])) throw new Error(`--${name} must be a whole number above 0`);
  return Number(values[name]);
});

/** A relay that acknowledges each message and passes it to its room, as the gateway does. It stores nothing. */
async function startRelay() {
  const http = createServer();
  const io = new Server(http);
  io.on("connection", (socket) => {
    socket.on("subscribe", (channel, done) => done(socket.join(channel)));
    socket.on("publish", (channel, data, done) => {
      io.to(channel).emit(channel, data);
      done();
    });
  });
  return { url: `http://127.0.0.1:${await listen(http)}`, token: () => "", stop: () => io.close() };
}

/** Gives the messages per CPU second of a client that does `job`. To one that receives, this process publishes. */
async function measure(library, server, job, channel) {
  const task = { library, url: server.url, token: server.token("measured"), job, channel, messages, inFlight };
  const feeder = await libraries[library](server.url, server.token("feeder"));
  const child = fork(new URL("client.js", import.meta.url), [JSON.stringify(task)]);
  let seconds, feeding;
  child.on("message", (said) => {
    if (said === "feed") feeding = keepInFlight(messages, inFlight, (n) => feeder.publish(channel, payload(n)));
    else seconds = said;
  });
  await once(child, "close");
  await feeding;
  await feeder.close();
  if (!seconds) throw new Error(`${library} did not finish`);
  return messages / seconds;
}

const median = (all) => all.toSorted((a, b) => a - b)[all.length >> 1];

const servers = { moorline: await startGateway(), "socket.io-client": await startRelay() };
try {
  const table = {};
  for (const job of ["publish", "receive", "both"]) {
    const rates = { moorline: [], "socket.io-client": [] };
    for (let round = 0; round < rounds; round++) {
      for (const name in servers) rates[name].push(await measure(name, servers[name], job, `${job}-${round}`));
    }
    const [ours, theirs] = Object.values(rates).map((all) => Math.round(median(all)));
    table[job] = { moorline: ours, "socket.io-client": theirs, ratio: Number((ours / theirs).toFixed(2)) };
  }
  console.log(`Messages per CPU second in Node ${process.version}, median of ${rounds}`);
  console.table(table);
} finally {
  await Promise.all(Object.values(servers).map((server) => server.stop()));
}
