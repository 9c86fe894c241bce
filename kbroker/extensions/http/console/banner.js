// The warning that stays in view while any part of the page cannot be kept up to date.

import { count, el } from "./dom.js";

const banner = document.getElementById("trouble");
const [causes, age] = [el("span"), el("span", { "aria-live": "off" })];
const troubles = new Map();
const asSentence = (text) => (text.endsWith(".") ? text : `${text}.`);

function draw() {
  const all = [...troubles.values()];
  const text = [...new Set(all.map((each) => asSentence(each.text)))].join(" ");
  const oldestMs = Math.min(...all.map((each) => each.loadedMs ?? Infinity));
  if (causes.textContent !== text) causes.textContent = text; // A screen reader reads each change aloud.
  age.textContent = oldestMs < Infinity ? ` What you see is at least ${count((Date.now() - oldestMs) / 1000)} s old.` : "";
  banner.hidden = !all.length;
}

/** `loadedMs` is when the owner last got its data, if ever. */
export function setTrouble(owner, text, loadedMs) {
  troubles.set(owner, { text, loadedMs });
  draw();
}

export function clearTrouble(owner) {
  if (troubles.delete(owner)) draw();
}

banner.append(causes, age);
setInterval(draw, 1000);
