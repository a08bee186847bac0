// @ts-check
// The listener's page: picks the view that the address names.

import { fill, h, part } from "../shared/dom.js";
import { showAccount } from "./account.js";
import { home, search } from "./home.js";
import { library } from "./library.js";
import { release } from "./release.js";
import { show } from "./show.js";
import { shows } from "./shows.js";

/** @type {Map<string, (argument: string) => Promise<import("../shared/dom.js").Child>>} */
const VIEWS = new Map(Object.entries({ search, releases: release, shows: show, podcasts: shows, library }));
/** Searching starts once the typing pauses. */
const TYPING_MS = 250;

const searchBox = /** @type {HTMLInputElement} */ (part("search"));
let [latest, typing] = [0, 0];

async function route() {
  const turn = ++latest;
  // The argument stays percent-encoded, so it is safe in the paths that the views call.
  const [, name = "", argument = ""] = location.hash.split("/");
  const view = await (VIEWS.get(name) ?? home)(argument).catch((error) => h("p.failure", {}, error.message));
  if (turn !== latest) return;
  fill(part("view"), view);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name}` ? "page" : null;
  }
}

searchBox.addEventListener("input", () => {
  clearTimeout(typing);
  const words = encodeURIComponent(searchBox.value.trim());
  typing = setTimeout(() => (location.hash = words ? `#/search/${words}` : "#/"), TYPING_MS);
});

addEventListener("hashchange", async () => {
  await route();
  if (document.activeElement === searchBox) return;
  part("view").focus({ preventScroll: true });
  scrollTo(0, 0);
});

showAccount(route);
route();
