// The package as Node sees it: the same client, which writes to a socket of the `ws` package in batches.

import { Moorline as Portable } from "#bundle";

import { batching } from "./batching.js";

export { MoorlineError } from "#bundle";

export class Moorline extends Portable {
  /**
   * @param {ConstructorParameters<typeof Portable>[0]} url
   * @param {import("#bundle").Options} options
   */
  constructor(url, options) {
    super(url, { ...options, WebSocket: batching(options?.WebSocket) });
  }
}
