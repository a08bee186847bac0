// @ts-check
// A saga's steps and undos, in the order in which they ended.

import { h } from "./dom.js";
import { clock, words } from "./format.js";

/** @param {{step: string, action: string, outcome: string, at: string}[]} entries */
export function timeline(entries) {
  const items = entries.map(({ step, action, outcome, at }) => {
    const [text, tone] =
      action === "undo"
        ? [`undo ${step}`, "warn"]
        : outcome === "done"
          ? [step, "good"]
          : [`${step} ${words(outcome)}`, "bad"];
    return h("li", { "data-tone": tone, title: clock(at) }, text);
  });
  return h("ol.timeline", {}, items);
}
