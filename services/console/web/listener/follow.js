// @ts-check
// The button that follows a show or an artist.

import { all, call, isSignedIn } from "../shared/api.js";
import { button } from "../shared/controls.js";
import { fill } from "../shared/dom.js";
import { forUsers } from "./account.js";

const PATH = "/notifications-svc/follows";

/** @param {"shows" | "artists"} kind @param {string} id */
export async function followButton(kind, id) {
  // The page around the button must still open while notifications is down.
  const follows = isSignedIn() ? await all(PATH).catch(() => []) : [];
  let isFollowed = follows.some((follow) => follow.id === id);
  const label = () => (isFollowed ? "Following" : "Follow");
  const toggle = async () => {
    await call(isFollowed ? "DELETE" : "PUT", `${PATH}/${kind}/${id}`);
    isFollowed = !isFollowed;
    fill(element, label());
  };
  const element = button(label(), forUsers(toggle));
  return element;
}
