// @ts-check
// The latest events, as they flow.

import { get } from "../shared/api.js";
import { button, list } from "../shared/controls.js";
import { fill, h, part } from "../shared/dom.js";
import { clock, short } from "../shared/format.js";
import { live } from "../shared/live.js";
import { ticker } from "./map.js";
import { trace } from "./trace.js";

const REFRESH_SECONDS = 1.5;

/**
 * The ids in the last drawing, so that the next can highlight what is new.
 * @type {Set<string> | undefined}
 */
let seen;

export function showEvents() {
  live(part("events"), REFRESH_SECONDS, () => get("/admin/events"), draw);
}

/** @param {any[]} events CloudEvents, newest first. */
function draw(events) {
  const [newest] = events;
  if (newest) fill(ticker, h("code.fresh", {}, `${short(newest.type)} from ${newest.source.slice(1)}`));
  if (newest?.correlationid && !seen) trace(newest.correlationid);
  const rows = events.map(row);
  seen = new Set(events.map(({ id }) => id));
  return list(rows, "No events yet. Do something on the listener’s page.");
}

/** @param {any} event */
function row({ id, type, source, time, correlationid, data }) {
  const name = h("code", {}, short(type));
  const pick = async () => {
    await trace(correlationid);
    part("trace").scrollIntoView({ block: "nearest" });
  };
  return h(
    seen && !seen.has(id) ? "li.fresh" : "li",
    {},
    h("small", {}, clock(time)),
    correlationid ? button(name, pick, { class: "link", "data-key": id }) : name,
    h(
      "div.line",
      {},
      h("small", {}, String(data?.title ?? data?.release_title ?? data?.show_title ?? data?.name ?? "")),
    ),
    h("small", {}, source.slice(1)),
  );
}
