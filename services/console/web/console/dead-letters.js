// @ts-check
// The dead letters of all services: read one, replay it, or give up on it.

import { call, get, post } from "../shared/api.js";
import { button, dialog, list, toast } from "../shared/controls.js";
import { h, part } from "../shared/dom.js";
import { clock, short } from "../shared/format.js";
import { live } from "../shared/live.js";

const REFRESH_SECONDS = 2;
const PATH = "/admin/dead-letters";

let refresh = async () => {};

export function showDeadLetters() {
  refresh = live(
    part("dead-letters"),
    REFRESH_SECONDS,
    () => get(PATH),
    ({ items, next, unavailable }) => [
      unavailable.length > 0 && h("p.failure", {}, `No answer from ${unavailable.join(" and ")}.`),
      list(items.map(row), "None. An event lands here once its handler has failed five times."),
      next && h("p.empty", {}, "There are older ones. ", h("code", {}, "pymusic dead-letters"), " works on them all."),
    ],
  );
}

/** @param {any} letter */
function row({ id, consumer, topic, reason, tries, waiting, failed_at }) {
  const replay = async () => {
    await post(`${PATH}/${id}/replay`);
    toast("Replayed. If it fails again, it comes back here.");
    await refresh();
  };
  const facts = `${clock(failed_at)} · tries: ${tries} · waiting behind it: ${waiting}`;
  return h(
    "li",
    {},
    h("div", {}, h("b", {}, `${short(topic)} → ${consumer}`), h("span.brief", {}, reason), h("small", {}, facts)),
    button("Open", () => open(id), { class: "quiet", "data-key": `open ${id}` }),
    button("Replay", replay, { class: "primary", "data-key": `replay ${id}` }),
  );
}

/**
 * Discarding cannot be undone, so it is offered only beside the event's bytes.
 * @param {string} id
 */
async function open(id) {
  const { topic, partition, offset, reason, payload } = await get(`${PATH}/${id}`);
  const discard = async () => {
    box.close();
    await call("DELETE", `${PATH}/${id}`);
    await refresh();
  };
  const box = dialog(
    "Dead letter",
    h("small", {}, `${topic}, partition ${partition}, offset ${offset}`),
    h("p.failure", {}, reason),
    h("pre", {}, payload),
    h("footer", {}, button("Discard for good", discard, { "data-tone": "bad" })),
  );
}
