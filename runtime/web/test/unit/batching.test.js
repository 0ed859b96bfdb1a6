import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { WebSocket, WebSocketServer } from "ws";

import { batching } from "../../node/batching.js";
import { until } from "../support/wait.js";

test("another implementation reads a batch with every form of length", async (t) => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0, perMessageDeflate: true });
  const received = [];
  server.on("connection", (peer) => peer.on("message", (bytes, isBinary) => received.push(isBinary || `${bytes}`)));
  await once(server, "listening");
  const socket = new (batching(WebSocket))(`ws://127.0.0.1:${server.address().port}`);
  t.after(() => socket.terminate() ?? server.close());
  await once(socket, "open");

  const edges = [0, 1, 125, 126, 65535, 65536].map((length) => "x".repeat(length));
  const texts = [...edges, "é".repeat(63), "☃😀", ...Array(3000).fill("more than one draw of masks")];
  for (const text of texts) socket.send(text);
  assert.ok(socket.bufferedAmount >= Buffer.byteLength(texts.join("")));
  await until("the batch", () => received.length === texts.length);
  assert.deepEqual([received, socket.bufferedAmount], [texts, 0]);
});

test("any other class is left as it is", () => {
  for (const other of [class extends WebSocket {}, class {}, undefined]) assert.equal(batching(other), other);
});
