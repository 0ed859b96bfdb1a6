// A publish or a signal: checked and encoded once, then sent as often as it takes.

import { MoorlineError, invalid, wrap } from "./errors.js";
import { deeperThan } from "./json.js";
import { parse, stringify } from "./util.js";

/**
 * @typedef {object} Body
 * @property {string} channel
 * @property {string} headers JSON, or `""` for none.
 * @property {string} data JSON.
 * @property {string} [key] The idempotency key among its headers.
 */

/**
 * The size of `text` in UTF-8, or 0 if that is plainly within `most`.
 * @param {string} text
 * @param {number} most
 */
const measure = (text, most) => (text.length * 3 > most ? new TextEncoder().encode(text).length : 0);

/**
 * @param {string} what
 * @param {string} name
 */
export function checkName(what, name) {
  if (typeof name !== "string" || !/^[^*\p{Cc}\p{Cs}]+$/u.test(name) || measure(name, 255) > 255) {
    throw invalid(`a ${what} is 1 to 255 bytes of text with no * or control character`);
  }
}

/**
 * @param {string} what
 * @param {number | undefined} count
 */
export function checkCount(what, count = 0) {
  if (!Number.isSafeInteger(count) || count < 0) throw invalid(`${what} must be a whole number`);
}

/**
 * @param {string} channel
 * @param {unknown} value
 * @param {import("./types.js").PublishOptions} options
 * @returns {Body}
 */
export function encode(channel, value, { raw, key, headers }) {
  checkName("channel", channel);
  let data;
  try {
    data = raw ? `${value}`.trim() : stringify(value);
    if (raw) parse(data);
  } catch (cause) {
    throw wrap("invalid", cause);
  }
  // A socket would replace half of a surrogate pair, which only `stringify` escapes.
  if (!data || (raw && /\p{Cs}/u.test(data))) throw invalid("data is not JSON");
  const body = { channel, headers: "", data, key: undefined };
  if (headers) addHeaders(body, headers);
  if (key !== undefined) addKey(body, key);
  return body;
}

/**
 * @param {Body} body
 * @param {string} key
 */
export const addKey = (body, key) => addHeaders(body, { "X-Idempotency-Key": key });

/**
 * @param {Body} body
 * @param {Record<string, string>} headers
 */
export function addHeaders(body, headers) {
  for (const [name, value] of Object.entries(headers)) {
    if (typeof value !== "string") throw invalid(`${name} must be a string`);
    if (/^(x-)?idempotency-key$/i.test(name) && (!value || value !== (body.key ??= value))) {
      throw invalid("the idempotency key is empty, or there are two");
    }
    body.headers = stringify({ ...parse(body.headers || "{}"), [name]: value });
  }
}

/**
 * The whole frame. It throws what the gateway would refuse it with.
 * @param {string} head The frame's start, up to the body.
 * @param {Body} body
 * @param {import("./wire.js").Limits} limits
 */
export function toFrame(head, { channel, headers, data }, limits) {
  const text = `${head},"channel":${stringify(channel)}${headers && `,"headers":${headers}`},"data":${data}}`;
  checkSize("data", data, limits.data_bytes);
  checkSize("headers", headers, limits.headers_bytes);
  checkSize("the frame", text, limits.frame_bytes);
  if (deeperThan(data, limits.data_depth)) {
    throw new MoorlineError("refused", `data is nested more than ${limits.data_depth} deep`, 400);
  }
  return text;
}

/**
 * @param {string} what
 * @param {string} text
 * @param {number} most
 */
function checkSize(what, text, most) {
  const bytes = measure(text, most);
  if (bytes > most) {
    throw new MoorlineError("refused", `${what} has ${bytes} bytes, and the limit is ${most}`, 413);
  }
}
