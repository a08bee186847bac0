// @ts-check
// Buttons, forms and messages. Each control takes one action at a time, and shows why it failed.

import { fill, h, part } from "./dom.js";

/** Long enough to read a sentence twice. */
const TOAST_MS = 6000;
const MAX_TOASTS = 3;

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} text @param {"bad"} [tone] */
export function toast(text, tone) {
  const toasts = part("toasts");
  const message = toasts.appendChild(h("p.toast", { "data-tone": tone }, text));
  if (toasts.children.length > MAX_TOASTS) toasts.firstElementChild?.remove();
  setTimeout(() => message.remove(), TOAST_MS);
}

/** @param {Child} label @param {() => unknown} action @param {Record<string, any>} attributes */
export function button(label, action, attributes = {}) {
  const click = () => whileBusy(element, action).catch((error) => toast(error.message, "bad"));
  const element = h("button", { type: "button", click, ...attributes }, label);
  return element;
}

/** @param {string} label @param {(values: Record<string, any>) => unknown} action @param {Child[]} fields */
export function form(label, action, ...fields) {
  const [failure, submitter] = [h("p.failure", { role: "alert" }), h("button.primary", {}, label)];
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    fill(failure);
    const values = Object.fromEntries(new FormData(element));
    whileBusy(submitter, () => action(values)).catch((error) => fill(failure, error.message));
  };
  const element = /** @type {HTMLFormElement} */ (h("form", { submit }, ...fields, submitter, failure));
  return element;
}

/** @param {string} label @param {string} name @param {Record<string, any>} attributes */
export function field(label, name, attributes = {}) {
  return h("label", {}, h("span", {}, label), h("input", { name, required: true, ...attributes }));
}

/**
 * Opens a modal dialog, which is gone once it closes.
 * @param {string} title
 * @param {Child[]} content
 */
export function dialog(title, ...content) {
  const close = button("✕", () => element.close(), { class: "quiet", "aria-label": "Close" });
  const attributes = { "aria-label": title, close: () => element.remove() };
  const element = /** @type {HTMLDialogElement} */ (
    h("dialog", attributes, h("header", {}, h("h2", {}, title), close), ...content)
  );
  document.body.appendChild(element).showModal();
  element.querySelector("input")?.focus();
  return element;
}

/** @param {string} text @param {string} [tone] `good`, `warn` or `bad`. */
export const chip = (text, tone) => h("span.chip", { "data-tone": tone }, text);

/**
 * A list, or a sentence in its place.
 * @param {Child[]} rows
 * @param {string} ifEmpty
 */
export function list(rows, ifEmpty) {
  return rows.length ? h("ul.rows", {}, ...rows) : h("p.empty", {}, ifEmpty);
}

/**
 * Not `disabled`, which would drop the keyboard's focus.
 * @param {HTMLElement} control
 * @param {() => unknown} action
 */
async function whileBusy(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } finally {
    control.ariaBusy = null;
  }
}
