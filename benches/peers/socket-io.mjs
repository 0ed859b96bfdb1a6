// Socket.IO with rooms and connection state recovery. It follows "Performance tuning" and "Memory usage" in
// Socket.IO's manual: the native add-ons of `ws` are installed, and the first HTTP request is let go.

import { createServer } from "node:http";
import { Server } from "socket.io";

const http = createServer();
const io = new Server(http, { transports: ["websocket"], serveClient: false, connectionStateRecovery: {} });

io.engine.on("connection", (transport) => {
  transport.request = null;
});

io.on("connection", (socket) => {
  socket.on("subscribe", (channel, answer) => {
    socket.join(channel);
    answer(channel);
  });
  socket.on("publish", (channel, data, answer) => {
    io.to(channel).emit("message", channel, data);
    answer();
  });
});

process.on("SIGUSR2", () => globalThis.gc?.());
http.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (http.address());
  console.log(`ws://127.0.0.1:${port}/socket.io/?EIO=4&transport=websocket`);
});
