// @ts-check
// The releases that the user owns. The monolith knows which they are, and musician knows their names.

import { get } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { me } from "./account.js";
import { tile } from "./art.js";
import { paged } from "./paged.js";

export async function library() {
  const user = await me();
  if (!user) return [h("h1", {}, "Library"), h("p.empty", {}, "Sign in to see the releases that you have bought.")];
  const draw = async (/** @type {{release_id: string}} */ { release_id }) => {
    const release = await get(`/musician-svc/releases/${release_id}`);
    return tile("releases", release_id, release.title, release.artist_name);
  };
  return [
    h("h1", {}, `${user.name}’s library`),
    await paged("/library", "div.tiles", draw, "The releases that you buy appear here."),
  ];
}
