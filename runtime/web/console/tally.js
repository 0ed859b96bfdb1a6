// What became of one client's numbered messages. It trusts nothing that the client says of itself:
// it counts frames on the link, and calls of the other client's handler.

/**
 * @typedef {object} Fate
 * @property {number} transmissions How often it entered the link.
 * @property {boolean} isAcknowledged
 * @property {boolean} hasFailed The client rejected the publish, so it promised nothing.
 * @property {number} deliveries
 */

export class Tally {
  /**
   * By number, from 0.
   * @type {Fate[]}
   */
  fates = [];
  /** Resends that the gateway had stored already, and said so. */
  repeats = 0;
  outOfOrder = 0;
  #highest = -1;

  /** Gives the number of a new message, and its record. */
  add() {
    const fate = { transmissions: 0, isAcknowledged: false, hasFailed: false, deliveries: 0 };
    return { n: this.fates.push(fate) - 1, fate };
  }

  /** @param {number} n */
  transmitted(n) {
    const fate = this.fates[n];
    if (fate) fate.transmissions += 1;
  }

  /** @param {number} n */
  delivered(n) {
    const fate = this.fates[n];
    if (fate && (fate.deliveries += 1) === 1 && n < this.#highest) this.outOfOrder += 1;
    this.#highest = Math.max(this.#highest, n);
  }
}

/**
 * The counts of some tallies together.
 * @param {Tally[]} tallies
 */
export function counts(tallies) {
  const fates = tallies.flatMap((tally) => tally.fates);
  /** @param {(fate: Fate) => number | boolean} of */
  const total = (of) => fates.reduce((all, fate) => all + Number(of(fate)), 0);
  return {
    sent: fates.length,
    resent: total((fate) => Math.max(fate.transmissions - 1, 0)),
    delivered: total((fate) => fate.deliveries),
    twice: total((fate) => fate.deliveries > 1),
    underWay: total((fate) => !fate.hasFailed && fate.deliveries === 0),
    acknowledged: total((fate) => fate.isAcknowledged),
    repeats: tallies.reduce((all, tally) => all + tally.repeats, 0),
    outOfOrder: tallies.reduce((all, tally) => all + tally.outOfOrder, 0),
  };
}
