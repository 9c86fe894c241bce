// For a list that can be too long to load whole: says that it is cut, and narrows it on the broker.

import { query, setQuery } from "./address.js";
import { showTrouble } from "./api.js";
import { count, el, field } from "./dom.js";

const MAX_LISTED = 1000;

/** `load(prefix, limit)` gives the items, and `show` gets those to list. Call `look` to do both. */
export function narrowedByPrefix({ load, show, which }) {
  const sign = el("p", { class: "warn", hidden: "" }, `Only the ${count(MAX_LISTED)} ${which} are listed. To find the others, type how their names start.`);
  const prefix = field("Name starts with", "prefix", { value: query().prefix ?? "", oninput });
  const node = el("div", { class: "stack", hidden: "" }, sign, prefix);

  function oninput({ target }) {
    setQuery({ prefix: target.value }, { replace: true });
    look().catch((error) => error.name === "AbortError" || showTrouble(error.message));
  }

  async function look() {
    const asked = prefix.lastChild.value;
    const items = await load(asked, MAX_LISTED + 1);
    if (asked !== prefix.lastChild.value) return;
    showTrouble("");
    sign.hidden = items.length <= MAX_LISTED;
    if (asked || !sign.hidden) node.hidden = false;
    show(items.slice(0, MAX_LISTED));
  }
  return { node, look };
}
