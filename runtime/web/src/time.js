// The clock, and delays. Every time and span in this package is in milliseconds.

/** How far the wall clock was ahead of the steady one when last read, and the sum of its leaps. */
let lastLead = 0;
let leaps = 0;

/**
 * A clock that never steps back and that counts sleep. `performance.now()` stands still while some
 * systems sleep, so each leap of the wall clock is added to it. The first leap is to the wall time,
 * which lets the next page judge the age of what this one saved.
 */
export function clock() {
  const steady = performance.now();
  const lead = Date.now() - steady;
  if (lead - lastLead > 1000) leaps += lead - lastLead;
  lastLead = lead;
  return Math.round(steady + leaps);
}

/**
 * The delay before retry `n`, counted from 0: between half and all of `first` × 2^n, or of `cap`.
 * @param {number} first
 * @param {number} cap
 * @param {number} n
 */
export const backoff = (first, cap, n) => Math.ceil((Math.min(first * 2 ** n, cap) * (1 + Math.random())) / 2);

/**
 * Runs `act` after `delay`, unless the function that it returns is called first.
 * @param {number} delay
 * @param {() => void} act
 */
export function after(delay, act) {
  // A longer delay would overflow, and fire at once.
  const timer = setTimeout(act, Math.min(delay, 2 ** 31 - 1));
  return () => clearTimeout(timer);
}
