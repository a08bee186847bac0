// @ts-check
// The flow map: who publishes and who consumes each event.

import { get } from "../shared/api.js";
import { h, part } from "../shared/dom.js";
import { short } from "../shared/format.js";
import { live } from "../shared/live.js";

/** It changes only with a release, or while the statistics are rebuilt. */
const REFRESH_SECONDS = 10;

export function showFlows() {
  const head = h(
    "tr",
    {},
    ["Publisher", "Event", "Consumers"].map((name) => h("th", { scope: "col" }, name)),
  );
  live(
    part("flows"),
    REFRESH_SECONDS,
    () => get("/admin/flows"),
    (flows) => h("table", {}, head, flows.map(row)),
  );
}

/** @param {{type: string, topic: string, publishers: string[], consumers: {service: string, name: string}[]}} flow */
function row({ type, topic, publishers, consumers }) {
  const readers = consumers.map(({ service, name }) => (name === service ? name : `${service} (${name})`));
  const event = h("code", { title: `On the topic ${topic}` }, short(type));
  return h(
    "tr",
    {},
    [publishers.join(", "), event, readers.join(", ")].map((cell) => h("td", {}, cell)),
  );
}
