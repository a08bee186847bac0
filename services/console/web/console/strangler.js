// @ts-check
// Each slice's phase, its two copies, and what the shadow reads have found.

import { call, get } from "../shared/api.js";
import { button, chip } from "../shared/controls.js";
import { h, part } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { live } from "../shared/live.js";

const REFRESH_SECONDS = 3;
/** `retired` cannot be undone, so only `pymusic strangler` goes there. */
const PHASES = {
  legacy: "The monolith serves everything.",
  shadow: "The monolith answers. The service is asked too, and differences are reported.",
  canary: "The monolith takes the writes, and the service a share of anonymous reads.",
  service: "The service owns the slice. The monolith keeps a copy, so it can move back.",
};

let refresh = async () => {};

export function showStrangler() {
  refresh = live(
    part("strangler"),
    REFRESH_SECONDS,
    () => get("/admin/strangler"),
    ({ items }) => items.map(draw),
  );
}

/** @param {any} report */
function draw({ slice, phase, percent, monolith, service, writes_held_ms, shadow }) {
  const buttons = Object.entries(PHASES).map(([target, title]) => {
    const move = () => call("PUT", `/admin/strangler/${slice}`, { body: { phase: target } }).finally(refresh);
    const label = target === "canary" && percent ? `canary ${percent}%` : target;
    return button(label, move, { title, "aria-pressed": String(target === phase), "data-key": `${slice} ${target}` });
  });
  const phases =
    phase === "retired"
      ? chip("retired")
      : h("div.phases", { role: "group", "aria-label": `Phase of ${slice}` }, buttons);
  const { matches, mismatches, inconclusive, differences } = shadow;
  const facts = {
    monolith: side(monolith),
    service: side(service),
    "shadow reads": `${matches} alike, ${mismatches} different, ${inconclusive} inconclusive`,
    "last hand-over": writes_held_ms === null ? "none yet" : `held writes for ${writes_held_ms} ms`,
  };
  return h(
    "article.slice",
    {},
    h("header", {}, h("h3", {}, slice), phases),
    h("p", {}, Object.entries(PHASES).find(([name]) => name === phase)?.[1]),
    h(
      "dl",
      {},
      Object.entries(facts).map(([name, fact]) => h("div", {}, h("dt", {}, name), h("dd", {}, fact))),
    ),
    differences.map((/** @type {any} */ found) =>
      h(
        "p.failure",
        {},
        `${found.route}: ${found.field} differed ${count(found.count, "time")}, last in ${found.example}`,
      ),
    ),
  );
}

/** @param {{role: string, records: number, queued: number, backfilling: number | null} | null} status */
function side(status) {
  if (!status) return "no answer";
  const backfill = status.backfilling === null ? "" : `, backfill at ${status.backfilling}`;
  return `${status.role}, ${count(status.records, "record")}, ${status.queued} queued${backfill}`;
}
