// Shows a key, a value or a header so that no byte of it is invisible.

import { badge, bytes, copyButton, count, el, quiet } from "./dom.js";
import { stringify } from "./json.js";
import { asInteger, bytesOf, hexDump, indented, isBinary, isJson, toHex } from "./record_bytes.js";

const [PREVIEW_CHARS, PREVIEW_BYTES, STEP_CHARS] = [120, 16, 50_000];
// An emoji is matched first, since its joiners and selectors do show.
const UNSEEN = /(\p{RGI_Emoji})|^\p{M}|^ +| (?= {0,40}$)|[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]--[ ]]/gv;
const SIGNS = { "\n": "\\n", "\r": "\\r", "\t": "\\t", " ": "␣" };

const signOf = (char) => SIGNS[char] ?? `\\u{${char.codePointAt(0).toString(16)}}`;

/** With `keepsLines`, a line break within the text stays one. */
export function visible(text, keepsLines = false) {
  const shown = new DocumentFragment();
  let end = 0;
  for (const { 0: found, 1: emoji, index } of text.matchAll(UNSEEN)) {
    if (emoji || (keepsLines && found === "\n" && index > 0 && index < text.length - 1)) continue;
    shown.append(text.slice(end, index), el("span", { class: "escape" }, Array.from(found, signOf).join("")));
    if (keepsLines && found === "\n") shown.append("\n");
    end = index + found.length;
  }
  shown.append(text.slice(end));
  return shown;
}

const schemaOf = (holder, name) => holder[`${name}_schema_id`] ?? holder[`${name}_schema_guid`];
const decodedText = (holder, name) => (`${name}_decoded` in holder ? stringify(holder[`${name}_decoded`]) : null);

/** Never between the halves of a surrogate pair. */
const cutAt = (text, end) => (text.codePointAt(end - 1) > 0xffff ? end + 1 : end);

/** One cell of a list. `address` leads to the whole of it. */
export function preview(holder, name, address) {
  const [data, decoded] = [bytesOf(holder, name), decodedText(holder, name)];
  if (decoded === null && !data?.length) return badge(data ? "empty" : "null", "quiet");
  const rest = (isCut) => isCut && el("a", { href: address, class: "rest" }, `… all ${bytes(data.length)}`);
  if (decoded === null && isBinary(holder, name)) {
    const integer = asInteger(data);
    const reading = integer !== null && el("span", { class: "quiet" }, ` (int${data.length * 8} ${integer})`);
    return el("span", {}, badge("hex", "quiet"), " ", el("code", {}, toHex(data.subarray(0, PREVIEW_BYTES))), reading, rest(data.length > PREVIEW_BYTES));
  }
  const text = decoded ?? holder[name];
  const end = cutAt(text, PREVIEW_CHARS);
  const label = decoded !== null && [badge(`schema ${schemaOf(holder, name)}`, "quiet"), " "];
  return el("span", {}, label, el("code", {}, visible(text.slice(0, end))), rest(text.length > end));
}

/** A step at a time, since a megabyte of signs would stall the page. */
function inSteps(text, kind) {
  const [shown, more] = [el("pre", { tabindex: 0, class: kind }), el("button", { type: "button", onclick: step })];
  let end = 0;
  function step() {
    shown.append(visible(text.slice(end, (end = cutAt(text, end + STEP_CHARS))), true));
    more.hidden = end >= text.length;
    more.textContent = `Show more (${count(text.length - end)} characters are left)`;
  }
  step();
  return [shown, more];
}

/** The forms that it can be shown in, best first, each with a function that gives its text. */
function formsOf(holder, name, data) {
  const [text, decoded, forms] = [holder[name], decodedText(holder, name), new Map()];
  if (decoded !== null) forms.set("Decoded", () => indented(decoded));
  if (isBinary(holder, name)) forms.set("Hex", null);
  if (text != null && /^\s*[{[]/.test(text) && isJson(text)) forms.set("JSON", () => indented(text));
  forms.set("Text", () => text ?? new TextDecoder("utf-8", { ignoreBOM: true }).decode(data));
  return forms.set("Hex", () => toHex(data));
}

/** The whole of it, with a choice of forms. `onChoice` hears of each one that the user picks. */
export function viewer(holder, name, chosen, onChoice) {
  const data = bytesOf(holder, name);
  if (!data) return el("p", {}, badge("null", "quiet"));
  if (!data.length && !(`${name}_decoded` in holder)) return el("p", {}, badge("empty", "quiet"), " 0 bytes");
  const [forms, body] = [formsOf(holder, name, data), el("div", { class: "record-body" })];
  const choices = [...forms.keys()].map((each) => el("button", { type: "button", onclick: () => onChoice(show(each)) }, each));
  function show(form) {
    chosen = form;
    for (const each of choices) each.ariaPressed = each.textContent === form;
    const shown = form === "Hex" ? inSteps(hexDump(data, innerWidth < 720 ? 8 : 16), "dump") : inSteps(forms.get(form)(), "");
    const integer = form === "Hex" ? asInteger(data) : null;
    body.replaceChildren(...shown);
    if (integer !== null) body.append(quiet(`As a ${data.length * 8}-bit integer, it is ${integer}.`));
    if (form === "Text" && holder[name] == null) body.append(quiet("It is not UTF-8. Each \ufffd stands for bytes that only Hex shows."));
    return form;
  }
  show(forms.has(chosen) ? chosen : [...forms.keys()][0]);
  const size = el("span", { class: "quiet" }, `${count(data.length)} ${data.length === 1 ? "byte" : "bytes"}`);
  return el("div", { class: "record-body" }, el("div", { class: "record-actions" }, choices, copyButton(() => forms.get(chosen)()), size), body);
}
