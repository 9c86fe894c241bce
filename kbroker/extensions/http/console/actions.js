// What the pages for administration share: notices, and buttons in rows that are redrawn.

import { el } from "./dom.js";

export const notice = (text, tone = "warn") => el("p", { class: `notice ${tone}` }, text);
export const paragraphs = (...texts) => texts.flat().join("\n\n");

/** A row may be gone once its button has acted, so the outcome is told in `node`. `act` returns what to say. */
export function rowActions() {
  const node = el("output", { class: "outcome" });
  let isBusy = false;
  function button(text, subject, act) {
    async function onclick(event) {
      if (isBusy || event.detail > 1) return;
      isBusy = true;
      try {
        const said = await act();
        node.replaceChildren(said ? notice(said, "good") : "");
      } catch (error) {
        node.replaceChildren(notice(error.message, "bad"));
      }
      if (node.textContent) node.scrollIntoView({ block: "nearest" });
      isBusy = false;
    }
    return el("button", { type: "button", class: "bad small", "aria-label": `${text} ${subject}`, onclick }, text);
  }
  return { node, button };
}
