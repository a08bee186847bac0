// @ts-check
// A list that grows by a page at a time.

import { get } from "../shared/api.js";
import { button } from "../shared/controls.js";
import { h } from "../shared/dom.js";

const PAGE = 30;

/**
 * @param {string} path
 * @param {string} holder The tag and classes of the element around the items.
 * @param {(item: any) => Node | Promise<Node>} draw
 * @param {string} ifEmpty
 */
export async function paged(path, holder, draw, ifEmpty) {
  const items = h(holder);
  let after = "";
  const grow = async () => {
    const page = await get(`${path}?limit=${PAGE}${after}`);
    items.append(...(await Promise.all(page.items.map(draw))));
    after = `&after=${page.next}`;
    more.hidden = !page.next;
  };
  const more = button("Show more", grow, { class: "more" });
  await grow();
  return items.firstChild ? h("div", {}, items, more) : h("p.empty", {}, ifEmpty);
}
