// What `JSON.parse` cannot tell: how deep a text is nested, and the exact text of a part of it.

/**
 * Calls `visit` at each bracket and comma of valid JSON, with the depth that holds after it.
 * @param {string} text
 * @param {(mark: string, index: number, depth: number) => void} visit
 */
function walk(text, visit) {
  for (let index = 0, depth = 0, quoted = false; index < text.length; index++) {
    const mark = text[index];
    if (mark === "\\") index++;
    else if (mark === '"') quoted = !quoted;
    else if (!quoted && "[{,]}".includes(mark)) {
      visit(mark, index, (depth += "[{".includes(mark) ? 1 : mark === "," ? 0 : -1));
    }
  }
}

/**
 * @param {string} text
 * @param {number} most
 */
export function deeperThan(text, most) {
  let deeper = false;
  // Counting brackets is far quicker than walking, and nearly always settles it.
  if (text.length > 2 * most && text.split(/[[{]/, most + 2).length > most + 1) {
    walk(text, (_mark, _index, depth) => (deeper ||= depth > most));
  }
  return deeper;
}

/**
 * The text of each element of an array, or of each member of an object.
 * @param {string} text
 */
export function parts(text) {
  /** @type {string[]} */
  const found = [];
  let start = text.search(/\S/) + 1;
  walk(text, (mark, index, depth) => {
    if (depth === (mark === "," ? 1 : 0)) {
      found.push(text.slice(start, index).trim());
      start = index + 1;
    }
  });
  return found;
}

/**
 * The text of an object's member, or `""`.
 * @param {string} text
 * @param {string} name
 */
export const field = (text, name) =>
  parts(text)
    .find((member) => member.startsWith(`"${name}"`))
    ?.replace(/^.*?:\s*/s, "") ?? "";
