// A room and an inbox in React, under StrictMode. The test bundles it with React's development build.

import { useConnectionState, useInbox, useMoorline, useSubscription } from "moorline/react";
import { Activity, StrictMode, createElement, useState } from "react";
import { createRoot } from "react-dom/client";

function Room({ client, channel, mark }) {
  const [lines, setLines] = useState([]);
  const onMessage = ({ data }) => setLines((earlier) => [...earlier, mark + data]);
  useSubscription(client, channel, { last: 50, onMessage });
  useInbox(client, { onMessage });
  return lines.join(" ");
}

function Chat({ url, mode = "visible", ...room }) {
  const client = useMoorline(url, { getToken: () => globalThis.app.getToken() });
  globalThis.app.client = client ?? globalThis.app.client;
  const state = useConnectionState(client);
  return [`${state}: `, createElement(Activity, { key: 0, mode }, createElement(Room, { client, ...room }))];
}

const root = createRoot(document.body.appendChild(document.createElement("main")));

export const show = (props) => root.render(props && createElement(StrictMode, null, createElement(Chat, props)));
