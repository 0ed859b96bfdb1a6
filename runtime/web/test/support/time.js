// Clocks and timers that move only when a test moves them. It uses nothing but `globalThis`, so it
// can be sent to a page as well.

/** Takes over `setTimeout`, `Date.now` and `performance.now`, and gives their controls. */
export function takeOverTime() {
  const timers = new Set();
  let wall = Date.now();
  const time = {
    /** The steady clock, in milliseconds. */
    now: 0,
    /** When the next timer is due. */
    get next() {
      return Math.min(...[...timers].map(({ at }) => at));
    },
    /** Moves both clocks, and fires the timers that are due by then, late. */
    jump(span) {
      time.now += span;
      wall += span;
      for (const timer of [...timers].sort((a, b) => a.at - b.at)) {
        if (timer.at <= time.now && timers.delete(timer)) timer.act();
      }
    },
    /** Moves the wall clock alone, as setting it does, or a sleep on some systems. */
    stepWall: (span) => void (wall += span),
    forgetTimers: () => timers.clear(),
  };
  Date.now = () => wall;
  performance.now = () => time.now;
  globalThis.setTimeout = (act, delay = 0) => {
    const timer = { act, at: time.now + Math.max(delay, 0) };
    timers.add(timer);
    return timer;
  };
  globalThis.clearTimeout = (timer) => timers.delete(timer);
  return time;
}
