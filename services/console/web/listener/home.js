// @ts-check
// The home page and search. When podcasts is down, `/home` has no episodes, and their block simply goes.

import { get } from "../shared/api.js";
import { chip, list } from "../shared/controls.js";
import { h } from "../shared/dom.js";
import { duration } from "../shared/format.js";
import { live } from "../shared/live.js";
import { art, tile } from "./art.js";
import { playEpisode, playTrack } from "./player.js";

const REFRESH_SECONDS = 3;
const FEATURED = 3;

export async function home() {
  const page = h("div");
  live(page, REFRESH_SECONDS, () => get("/home"), draw);
  return page;
}

/** @param {string} words Percent-encoded. */
export async function search(words) {
  const { items, next } = await get(`/tracks?limit=50&q=${words}`);
  return [
    h("h1", {}, `Results for “${decodeURIComponent(words)}”`),
    h("section.card", {}, list(items.map(trackRow), "No track, release or artist has such a name.")),
    next && h("p.empty", {}, "These are the newest matches. Add a word to find the others."),
  ];
}

/** @param {{tracks: any[], podcasts: any[] | null}} home */
function draw({ tracks, podcasts }) {
  const releases = [...new Map(tracks.map((track) => [track.release_id, track])).values()].slice(0, FEATURED);
  const feature = (/** @type {any} */ track) =>
    tile("releases", track.release_id, track.release_title, track.artist_name);
  const block = (/** @type {string} */ id, /** @type {string} */ title, /** @type {HTMLElement[]} */ rows) =>
    h("section.card", { id }, h("h2", {}, title), list(rows, "Nothing has been published yet."));
  return [
    h("h1", {}, "New on Py.Music"),
    h("div.tiles.featured", {}, releases.map(feature)),
    h(
      "div.columns",
      {},
      block("tracks", "Tracks", tracks.map(trackRow)),
      podcasts && block("podcasts", "Podcasts", podcasts.map(episodeRow)),
    ),
  ];
}

/** @param {any} track */
function trackRow(track) {
  const source = h("a", { href: `#/releases/${track.release_id}` }, `${track.artist_name} · ${track.release_title}`);
  const text = h("div.line", {}, h("b", {}, track.title), h("small", {}, source));
  return h("li", {}, art(track.release_id), text, h("small", {}, duration(track.duration_seconds)), playTrack(track));
}

/** @param {any} episode */
function episodeRow(episode) {
  const source = h("a", { href: `#/shows/${episode.show_id}` }, episode.show_title);
  const text = h("div", {}, h("b", {}, episode.title), h("small", {}, source));
  return h("li", {}, art(episode.show_id), text, episode.premium && chip("premium", "warn"), playEpisode(episode));
}
