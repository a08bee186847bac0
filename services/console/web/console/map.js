// @ts-check
// The live map: each service with its health, backlogs and breakers, between the gateway and Kafka.

import { get } from "../shared/api.js";
import { chip } from "../shared/controls.js";
import { h, part } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { live } from "../shared/live.js";
import { switches } from "./switches.js";

const REFRESH_SECONDS = 1.5;
/** The gauges to show, if a service has them. Zero is the healthy value of each. */
const GAUGES = {
  outbox_depth: "outbox",
  inbox_parked: "retrying",
  inbox_dead_letters: "dead letters",
  sagas_stuck: "stuck sagas",
  mails_blocked: "blocked mails",
  mails_failed: "failed mails",
};
/** The worst comes first. */
const BREAKER_TONES = { open: "bad", "half-open": "warn", closed: "good" };

/**
 * @typedef {object} Replica
 * @property {Record<string, number>} figures
 * @property {boolean} figures_missing
 * @property {Record<string, string>} breakers
 * @property {Record<string, unknown>} faults
 */
/** @typedef {{name: string, about: string, replicas: (Replica | null)[]}} Service */
/** @typedef {{service: string, name: string, lag: number | null}} Consumer */
/**
 * @typedef {object} Status
 * @property {Service[]} services
 * @property {Consumer[]} consumers
 * @property {number} dead_letters
 * @property {number} stuck_sagas
 * @property {number | null} failed_mails
 * @property {boolean} settled
 * @property {boolean} demo
 */

/** `events.js` writes the latest event here. It outlives each drawing of the map. */
export const ticker = h("span.ticker");
let refresh = async () => {};

export function showMap() {
  refresh = live(part("map"), REFRESH_SECONDS, () => get("/admin/status"), draw);
}

/** @param {Status} status */
function draw(status) {
  const isKafkaUp = status.consumers.some(({ lag }) => lag !== null);
  const kafka = node(
    "kafka",
    isKafkaUp ? "good" : "bad",
    isKafkaUp ? "up" : "no answer",
    "Carries every event",
    ticker,
  );
  const summary = [
    status.settled ? chip("all work is done", "good") : chip("work is waiting", "warn"),
    chip(count(status.dead_letters, "dead letter"), status.dead_letters ? "bad" : undefined),
    chip(count(status.stuck_sagas, "stuck saga"), status.stuck_sagas ? "bad" : undefined),
    status.failed_mails === null
      ? chip("failed mail unknown", "warn")
      : chip(count(status.failed_mails, "failed mail"), status.failed_mails ? "bad" : undefined),
  ];
  return [
    h(
      "header",
      {},
      h("h1", {}, "Services ", h("small", {}, "→ is a circuit breaker, and a closed one lets calls through")),
      h("div.actions", {}, summary),
    ),
    h(
      "div.map",
      {},
      status.services.map((service) => serviceNode(service, status)),
      kafka,
    ),
  ];
}

/** @param {Service} service @param {Status} status */
function serviceNode({ name, about, replicas }, { consumers, demo }) {
  const up = replicas.flatMap((replica) => replica ?? []);
  const own = consumers.filter(({ service }) => service === name);
  const [tone, health] = !up.length
    ? ["bad", "down"]
    : up.some((replica) => replica.figures_missing)
      ? ["bad", "no database"]
      : [
          up.length < replicas.length ? "warn" : "good",
          replicas.length > 1 ? `${up.length} of ${replicas.length}` : "up",
        ];

  const gauges = Object.entries(GAUGES).flatMap(([gauge, label]) => {
    const value = up.find((replica) => gauge in replica.figures)?.figures[gauge];
    return value || (value === 0 && gauge === "outbox_depth") ? [gaugeRow(label, value)] : [];
  });
  const lags = own.map((consumer) => gaugeRow(consumer.name === name ? "lag" : `${consumer.name} lag`, consumer.lag));
  const facts = h("dl", {}, gauges, lags, breakerRows(name, up));
  return node(
    name,
    tone,
    health,
    about,
    facts,
    demo && own.length > 0 && up[0] && switches(name, up[0], refresh),
  );
}

/**
 * @param {string} name
 * @param {string} tone
 * @param {string} health
 * @param {string} role
 * @param {import("../shared/dom.js").Child[]} content
 */
function node(name, tone, health, role, ...content) {
  const title = h("h3", {}, name, chip(health, tone));
  return h("article.node", { "data-name": name, "data-health": tone }, title, h("small", {}, role), ...content);
}

/**
 * One row for each upstream, with the worst state among its breakers.
 * @param {string} name
 * @param {Replica[]} replicas
 */
function breakerRows(name, replicas) {
  // The gateway has a breaker for each route and address. The others name theirs `upstream/purpose.replica`.
  const upstream = (/** @type {[string, string]} */ [breaker]) =>
    name === "gateway" ? "routes" : breaker.split(/[./]/)[0];
  const all = replicas.flatMap((replica) => Object.entries(replica.breakers));
  return [...new Set(all.map(upstream))].map((target) => {
    const breakers = all.filter((breaker) => upstream(breaker) === target);
    const [worst, tone] =
      Object.entries(BREAKER_TONES).find(([state]) => breakers.some(([, own]) => own === state)) ?? [];
    const names = new Set(breakers.filter(([, state]) => state === worst).map(([breaker]) => breaker));
    return h(
      "div",
      { title: `Breakers: ${[...names].join(", ")}` },
      h("dt", {}, `→ ${target}`),
      h("dd", { "data-tone": tone }, worst),
    );
  });
}

/** @param {string} label @param {number | null} value */
function gaugeRow(label, value) {
  return h("div", {}, h("dt", {}, label), h("dd", { "data-tone": value !== 0 && "warn" }, String(value ?? "?")));
}
