// Publishes each of a list, and answers with what it has read back.

import { Moorline } from "/moorline.js";

onmessage = async ({ data: { url, channel, all } }) => {
  const client = new Moorline(url, { getToken: async () => (await fetch("/token")).text() });
  await Promise.all(all.map((data) => client.publish(channel, data)));
  const seen = [];
  for await (const { data } of client.subscribe(channel, { after: { offset: 0 } })) {
    if (seen.push(data) === all.length) break;
  }
  await client.close();
  postMessage(seen);
};
