// The only way in which the page makes content. A string always becomes a text node.

/** @typedef {Node | string} Child */

/**
 * @param {string} spec a tag and its classes, as in "div.card.red"
 * @param {Child[]} children
 */
export function el(spec, ...children) {
  const [tag = "div", ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * Makes shown look like wanted, touching only what differs, so that a selection or a scroll position
 * outlasts a refresh.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function patch(shown, wanted) {
  if (shown instanceof Element && wanted instanceof Element) {
    for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
    for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  } else if (shown.nodeValue !== wanted.nodeValue) {
    shown.nodeValue = wanted.nodeValue;
  }
  const [have, want] = [Array.from(shown.childNodes), Array.from(wanted.childNodes)];
  for (const [i, child] of want.entries()) {
    const old = have[i];
    if (!old) shown.appendChild(child);
    else if (old.nodeName === child.nodeName) patch(old, child);
    else old.replaceWith(child);
  }
  for (const extra of have.slice(want.length)) extra.remove();
}
