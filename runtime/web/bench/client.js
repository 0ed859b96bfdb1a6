// One measurement. It asks its parent for the messages to receive, and tells it the CPU seconds taken.

import { keepInFlight, libraries, payload } from "./libraries.js";

const { library, url, token, job, channel, messages, inFlight } = JSON.parse(process.argv[2]);
const client = await libraries[library](url, token);

let [expected, finish] = [0];
if (job !== "publish") {
  await client.subscribe(channel, ({ n }) => {
    if (n !== expected++) {
      console.error(`${library} gave message ${n} in place of ${expected - 1}`);
      process.exit(1);
    }
    if (expected === messages) finish();
  });
}

/** Does the job once, and gives the CPU seconds that it took. */
async function run() {
  expected = 0;
  const received = job !== "publish" && new Promise((resolve) => (finish = resolve));
  const before = process.cpuUsage();
  if (job === "receive") process.send("feed");
  else await keepInFlight(messages, inFlight, (n) => client.publish(channel, payload(n)));
  await received;
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1e6;
}

// The first run lets the engine compile the code.
await run();
const seconds = await run();
await client.close();
process.send(seconds, () => process.disconnect());
