// @ts-check
// The latest order sagas, each with its timeline. Stuck ones come first, however old they are.

import { get, post } from "../shared/api.js";
import { button, chip, list } from "../shared/controls.js";
import { h, part } from "../shared/dom.js";
import { clock, count, money, words } from "../shared/format.js";
import { live } from "../shared/live.js";
import { timeline } from "../shared/timeline.js";

const REFRESH_SECONDS = 2;
const LIST = "/admin/sagas?limit=15";
/** @type {Record<string, string>} */
const TONES = { completed: "good", running: "warn", undoing: "warn", stuck: "bad" };

export function showSagas() {
  const load = async () => {
    const [stuck, latest] = await Promise.all([get(`${LIST}&state=stuck`), get(LIST)]);
    return [...new Map([...stuck.items, ...latest.items].map((saga) => [saga.id, saga])).values()];
  };
  live(part("sagas"), REFRESH_SECONDS, load, (sagas) =>
    list(sagas.map(row), "No orders yet. Buy a release, then buy it again."),
  );
}

/** @param {any} saga */
function row({ id, state, step, reason, failures, error, data, history, started_at }) {
  const about = [clock(started_at), money(data.price), reason && words(reason)].filter(Boolean).join(" · ");
  const trouble = error && h("p.failure", {}, `${step ?? "The end"} has failed ${count(failures, "time")}: ${error}`);
  return h(
    "li",
    {},
    h("div", {}, h("span", {}, h("b", {}, data.release_title), " ", h("small", {}, about)), timeline(history), trouble),
    error && button("Retry now", () => post(`/admin/sagas/${id}/retry`), { "data-key": id }),
    chip(state, TONES[state]),
  );
}
