// @ts-check
// Keeps a part of the page current. It asks only while that part is on a visible page, and draws only on a change.

import { fill, h } from "./dom.js";

/**
 * While `load` fails, the last picture stays, dimmed, under the reason.
 * @template T
 * @param {HTMLElement} place
 * @param {number} seconds The pause between one answer and the next question.
 * @param {() => Promise<T>} load
 * @param {(data: T) => import("./dom.js").Child} draw
 * @returns {() => Promise<void>} Asks again now.
 */
export function live(place, seconds, load, draw) {
  const [failure, picture] = [h("p.failure", { role: "status" }), h("div.picture")];
  let [drawn, timer, latest] = ["", 0, 0];
  fill(place, failure, picture);

  async function refresh() {
    const turn = ++latest;
    clearTimeout(timer);
    const [answer] = await Promise.allSettled([load()]);
    if (turn !== latest) return;
    wait();
    failure.textContent = answer.status === "rejected" ? answer.reason.message : "";
    if (answer.status === "fulfilled" && JSON.stringify(answer.value) !== drawn) {
      drawn = JSON.stringify(answer.value);
      fill(picture, draw(answer.value));
    }
  }

  function wait() {
    timer = setTimeout(() => picture.isConnected && (document.hidden ? wait() : refresh()), seconds * 1000);
  }

  refresh();
  return refresh;
}
