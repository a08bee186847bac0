// @ts-check
// Builds elements. A string always becomes a text node, so nothing that a user wrote can turn into markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */

/**
 * @param {string} name A tag and its classes: `div.card.wide`.
 * @param {Record<string, any>} attributes A function is a listener. `false` and `null` leave the attribute out.
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children. The keyboard's focus moves to the new element with the same `data-key` or `href`.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const keyOf = (/** @type {Element | null} */ node) => node?.getAttribute("data-key") ?? node?.getAttribute("href");
  const focused = element.contains(document.activeElement) && keyOf(document.activeElement);
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.flat(2).filter(Boolean)));
  if (focused) {
    const twin = [...element.querySelectorAll("a, button")].find((node) => keyOf(node) === focused);
    if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  }
  return element;
}

/** @param {string} id An element that the page's HTML holds. */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
