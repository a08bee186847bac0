// @ts-check
// The wallet's balance, and topping it up.

import { get, pay } from "../shared/api.js";
import { button, dialog, field, form } from "../shared/controls.js";
import { fill, h } from "../shared/dom.js";
import { DECIMALS, minorUnits, money } from "../shared/format.js";

/** The payment methods that the card sandbox knows, as does a provider in test mode. */
const CARDS = { pm_card_visa: "Test card that pays", pm_card_chargeDeclined: "Test card that is declined" };

const amount = h("span", { id: "balance" }, "Wallet");

export function balance() {
  refreshBalance();
  return button([amount, h("b", { "aria-hidden": "true" }, "+")], topUp, { id: "top-up", title: "Top up" });
}

export async function refreshBalance() {
  const wallet = await get("/payments-svc/wallet").catch(() => null);
  fill(amount, wallet ? money(wallet.balance) : "Wallet");
}

function topUp() {
  const charge = async (/** @type {Record<string, string>} */ values) => {
    const body = { amount: minorUnits(values.amount), payment_method: values.card };
    const { status, reason } = await pay("/payments-svc/top-ups", body, "/payments-svc/top-ups");
    if (status === "declined") throw new Error(reason ?? "The card was declined.");
    if (status === "pending") throw new Error("The bank has not answered yet. The money arrives if it says yes.");
    box.close();
    await refreshBalance();
  };
  const cards = Object.entries(CARDS).map(([value, label]) => h("option", { value }, label));
  const box = dialog(
    "Top up your wallet",
    form(
      "Pay",
      charge,
      field("Amount", "amount", { type: "number", min: 1, step: 10 ** -DECIMALS, value: 1000 }),
      h("label", {}, h("span", {}, "Card"), h("select", { name: "card" }, cards)),
    ),
  );
}
