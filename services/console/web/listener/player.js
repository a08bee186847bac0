// @ts-check
// The bar that plays tracks and episodes.

import { isSignedIn, post, uuid } from "../shared/api.js";
import { button, toast } from "../shared/controls.js";
import { fill, h, part } from "../shared/dom.js";
import { forUsers } from "./account.js";
import { art } from "./art.js";

const audio = /** @type {HTMLAudioElement} */ (part("audio"));

/** @param {{id: string, title: string, release_id: string, artist_name: string}} track */
export function playTrack({ id, title, release_id, artist_name }) {
  return playButton(id, title, async () => {
    const isPlaying = await play(`/musician-svc/tracks/${id}/audio`, release_id, title, artist_name);
    if (!isPlaying || !isSignedIn()) return;
    await post("/plays", { id: uuid(), track_id: id }).catch(() => toast("This play was not counted.", "bad"));
  });
}

/** @param {{id: string, title: string, premium: boolean, show_id: string, show_title: string}} episode */
export function playEpisode({ id, title, premium, show_id, show_title }) {
  const path = `/podcasts-svc/episodes/${id}`;
  // An <audio> element sends no token, so premium audio comes by a signed link.
  const signature = async () => (premium ? new URL((await post(`${path}/link`)).url).search : "");
  const start = async () => play(`${path}/audio${await signature()}`, show_id, title, show_title);
  return playButton(id, title, premium ? forUsers(start) : start);
}

/** @param {string} id @param {string} title @param {() => unknown} action */
function playButton(id, title, action) {
  return button(h("i.icon.play"), action, { class: "round", "aria-label": `Play ${title}`, "data-key": id });
}

/**
 * Says whether it started.
 * @param {string} source
 * @param {string} artId
 * @param {string} title
 * @param {string} by
 */
async function play(source, artId, title, by) {
  audio.src = source;
  fill(part("playing"), art(artId), h("div", {}, h("b", {}, title), h("small", {}, by)));
  part("player").hidden = false;
  try {
    await audio.play();
    return true;
  } catch (error) {
    // An abort means that the user has picked something else meanwhile.
    if (error instanceof DOMException && error.name === "AbortError") return false;
    part("player").hidden = true;
    throw new Error("This cannot be played here. Its audio is missing, out of reach, or on another site.");
  }
}
