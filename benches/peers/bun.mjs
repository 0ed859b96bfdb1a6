// Bun's own WebSocket server and topics, doing as little as a server can: no sessions, no log, no JSON.
// Its protocol is described in ../src/protocol/peers/bare.rs.

import { gc, serve } from "bun";

// A crowd is subscribed as it connects, and so is set up without a single frame.
const crowd = process.argv.includes("--crowd");
let opened = 0;

const server = serve({
  hostname: "127.0.0.1",
  port: 0,
  routes: {
    "/v1/channels/:channel/messages": async (request, server) => {
      server.publish(request.params.channel, await request.text());
      return new Response("{}");
    },
  },
  fetch: (request, server) => (server.upgrade(request) ? undefined : new Response(null, { status: 400 })),
  websocket: {
    open(socket) {
      if (crowd) {
        socket.subscribe("0");
        socket.subscribe(`u${opened++}`);
      }
    },
    message(socket, text) {
      if (text[0] === "S") {
        socket.subscribe(text.slice(1));
        socket.send(text);
        return;
      }
      const channelEnd = text.indexOf(" ");
      socket.publish(text.slice(1, channelEnd), text);
      socket.send(text.slice(channelEnd + 1, text.indexOf(" ", channelEnd + 1)));
    },
  },
});

process.on("SIGUSR2", () => gc(true));
console.log(`ws://127.0.0.1:${server.port}/ http://127.0.0.1:${server.port}`);
