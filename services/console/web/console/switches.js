// @ts-check
// The demo's switches, which make a service misbehave for a minute.

import { call } from "../shared/api.js";
import { button } from "../shared/controls.js";
import { h } from "../shared/dom.js";

const SWITCHES = [
  { label: "Slow", fault: "delay_ms", on: 2000, off: 0, effect: "Hold each request for two seconds" },
  { label: "Fail", fault: "failing", on: true, off: false, effect: "Answer each request with 503" },
  { label: "Poison", fault: "poison", on: "", off: null, effect: "Fail on every event, which makes dead letters" },
  { label: "Pause relay", fault: "pause_relay", on: true, off: false, effect: "Leave events in the outbox" },
  { label: "Pause inbox", fault: "pause_consumers", on: true, off: false, effect: "Leave events unread in Kafka" },
];

/**
 * @param {string} service
 * @param {import("./map.js").Replica} replica
 * @param {() => Promise<void>} refresh
 */
export function switches(service, { faults, figures }, refresh) {
  const available = SWITCHES.filter(({ fault }) => fault !== "pause_relay" || "outbox_depth" in figures);
  const buttons = available.map(({ label, fault, on, off, effect }) => {
    const isOn = faults[fault] !== off;
    const flip = async () => {
      await call("PUT", `/admin/faults/${service}`, { body: { ...faults, [fault]: isOn ? off : on, seconds: null } });
      await refresh();
    };
    const title = `${effect}, for a minute`;
    return button(label, flip, { title, "aria-pressed": String(isOn), "data-key": `${service} ${fault}` });
  });
  return h("div.switches", { role: "group", "aria-label": `Faults of ${service}` }, buttons);
}
