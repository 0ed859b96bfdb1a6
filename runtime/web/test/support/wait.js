import { setTimeout as sleep } from "node:timers/promises";

/** Asks `check` until it gives something true, and gives that. The limit only ends a test that hangs. */
export async function until(what, check, limit = 60_000) {
  for (const end = Date.now() + limit; Date.now() < end; await sleep(20)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** The whole numbers from `first` to `last`. */
export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
