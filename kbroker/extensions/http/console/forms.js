// Forms, which act once for each intention and say how it went.

import { el } from "./dom.js";

/** `act` gets the fields' values and the pressed button's, and returns what to say. */
export function form(children, act) {
  const outcome = el("output");
  const say = (tone, content) => outcome.replaceChildren(...(content == null ? [] : [el("span", { class: tone }, content)]));
  let isBusy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    node.ariaBusy = "true";
    if (outcome.hasChildNodes()) say("quiet", "Working…"); // The last outcome must not pass for this one's.
    try {
      say("good", await act(Object.fromEntries(new FormData(node)), event.submitter?.value));
    } catch (error) {
      if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
      say("bad", error.name === "AbortError" ? null : error.message);
    }
    node.ariaBusy = null;
    isBusy = false;
  }

  // The broker may answer between the two clicks of a double click, or while Enter is held down.
  function onclick(event) {
    if (event.detail > 1 && event.target.closest("button")?.type === "submit") event.preventDefault();
  }
  function onkeydown(event) {
    if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
  }

  const node = el("form", { onsubmit, onclick, onkeydown }, children, outcome);
  return node;
}

/** Asks before a step that cannot be undone, in the browser's own dialog. */
export const confirmed = (text) => confirm(text);

/** What was typed into a field cannot be used. */
export class FieldError extends Error {
  name = "FieldError";
}
