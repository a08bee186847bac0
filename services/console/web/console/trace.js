// @ts-check
// The tree of events that one request caused, and what each consumer has done with them.

import { get } from "../shared/api.js";
import { chip, field, form } from "../shared/controls.js";
import { fill, h, part } from "../shared/dom.js";
import { clock, short } from "../shared/format.js";
import { live } from "../shared/live.js";

const REFRESH_SECONDS = 2;
/** Each look reads the topics from the request's time on, so looking ends once nothing more is likely to follow. */
const QUIET_MS = 15_000;
/** @type {Record<string, string>} */
const TONES = { done: "good", waiting: "warn", parked: "warn", dead: "bad" };

const requestField = field("Request id", "id", { placeholder: "The x-request-id header of any reply" });

export function showTrace() {
  fill(
    part("trace-form"),
    form("Trace", ({ id }) => trace(id.trim()), requestField),
  );
}

/** @param {string} requestId */
export function trace(requestId) {
  /** @type {HTMLInputElement} */ (requestField.lastChild).value = requestId;
  const lookUntil = Date.now() + QUIET_MS;
  /** @type {{events: any[], complete: boolean} | undefined} */
  let last;
  const load = async () => {
    const isOpen = last?.events.some((event) =>
      event.consumers.some((/** @type {any} */ { state }) => state !== "done"),
    );
    if (last && !isOpen && Date.now() > lookUntil) return last;
    return (last = await get(`/admin/trace/${encodeURIComponent(requestId)}`));
  };
  live(part("trace"), REFRESH_SECONDS, load, draw);
}

/** @param {{events: any[], complete: boolean}} trace */
function draw({ events, complete }) {
  if (!events.length) return h("p.empty", {}, "This request caused no events, or they are still in an outbox.");
  /** @returns {HTMLElement} */
  const tree = (/** @type {any[]} */ branches) =>
    h(
      "ul.tree",
      {},
      branches.map((event) => {
        const effects = events.filter(({ causation_id }) => causation_id === event.id);
        return h("li", {}, describe(event), effects.length > 0 && tree(effects));
      }),
    );
  const roots = events.filter((event) => !events.some(({ id }) => id === event.causation_id));
  return [tree(roots), !complete && h("p.empty", {}, "The topics are too long to read to their end.")];
}

/** @param {any} event */
function describe({ type, source, time, consumers, data }) {
  const handling = (/** @type {any} */ { consumer, state }) => chip(`${consumer}: ${state}`, TONES[state]);
  const summary = h(
    "summary",
    {},
    h("code", {}, short(type)),
    h("small", {}, ` from ${source.slice(1)} at ${clock(time)}`),
  );
  return [
    h("details", {}, summary, h("pre", {}, JSON.stringify(data, null, 2))),
    h("div.actions", {}, consumers.map(handling)),
  ];
}
