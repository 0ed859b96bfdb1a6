// Numbers, times and payloads as people read them.

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hour12: false });
const calendar = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium", hour12: false });

/** @type {[unit: string, ms: number][]} */
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
];

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * "1 cut", "2 cuts".
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Three digits at most: "0.25", "12.5K".
 * @param {number} value
 */
export function short(value) {
  return brief.format(value);
}

/**
 * In the largest unit of which there are at least two.
 * @param {number} ms
 */
export function span(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? ["s", 1000];
  return `${Math.round(ms / size)} ${unit}`;
}

/**
 * Local time, with the date unless that is today.
 * @param {number} ms Since 1970.
 */
export function moment(ms) {
  return (new Date(ms).toDateString() === new Date().toDateString() ? clock : calendar).format(ms);
}
