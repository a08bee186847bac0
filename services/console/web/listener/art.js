// @ts-check
// Cover art, which the stylesheet draws from two numbers in an id.

import { h } from "../shared/dom.js";

const PATTERNS = ["rings", "sunset", "bars", "orbit"];

/** @param {string} id A UUID, whose last digits are random. */
export function art(id) {
  const dice = parseInt(id.slice(-6), 16);
  const cover = h(`span.art.${PATTERNS[dice % PATTERNS.length]}`);
  cover.style.setProperty("--hue", String((dice >> 4) % 360));
  return cover;
}

/**
 * A cover that leads somewhere.
 * @param {string} kind
 * @param {string} id
 * @param {string} title
 * @param {string} note
 */
export function tile(kind, id, title, note) {
  return h("a.tile", { href: `#/${kind}/${id}` }, art(id), h("div", {}, h("b", {}, title), h("small", {}, note)));
}

/**
 * The top of a release's or a show's page.
 * @param {string} id
 * @param {import("../shared/dom.js").Child[]} content
 */
export function banner(id, ...content) {
  return h("section.banner", {}, art(id), h("div", {}, ...content));
}
