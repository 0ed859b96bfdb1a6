// Builds the page's elements. A string given to anything here becomes a text node, and the page's
// Content-Security-Policy refuses every way of parsing one as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] Those that are `false` or `undefined` are left out.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/**
 * Makes `parent` hold what `children` show. Nodes that are there already stay, so the focus, a
 * selection and a scroll position survive; listeners on `children` are not carried over.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  patchChildren(parent, h("div", {}, ...children));
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patchChildren(shown, wanted) {
  const [old, next] = [[...shown.childNodes], [...wanted.childNodes]];
  for (const extra of old.slice(next.length)) extra.remove();
  next.forEach((node, index) => {
    const present = old[index];
    if (!present) shown.appendChild(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (!present.isEqualNode(node)) patch(present, node);
  });
}

/**
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  patchChildren(shown, wanted);
}
