// The parts that pages are made of. A string always becomes a text node, never markup.

import { href } from "./address.js";
import { numberText } from "./json.js";

export { refill } from "./redraw.js";

const WHOLE_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 0, signDisplay: "negative" });
const COPIED_MS = 2000;

/** An attribute that is null or undefined is left out, as is a child that is either of these or false. */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  const given = children.flat(Infinity).filter((child) => child != null && child !== false);
  node.append(...given.map((child) => (child instanceof Node ? child : numberText(child))));
  return node;
}

export const count = (number) => (number == null ? "–" : WHOLE_NUMBER.format(numberText(number)));
export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);
export const quiet = (text) => el("p", { class: "quiet" }, text);
export const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), ...children);
export const link = (text, ...parts) => el("a", { href: href(parts) }, text);
export const button = (text, kind = "main") => el("button", { class: kind, value: text }, text);

export function bytes(size) {
  if (size == null) return "–";
  const exact = Number(numberText(size));
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, exact)) / 3));
  return `${(exact / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function figure(title, value, tone = "") {
  return el("div", { class: "card figure" }, quiet(title), el("strong", { class: tone }, value));
}

/** A column is `{title, cell, kind}`, or those three in a list. `cell` turns an item into its cell, and `kind` is a class. */
export const asColumn = (column) => (Array.isArray(column) ? { title: column[0], cell: column[1], kind: column[2] } : column);
export const tableRow = (columns, item) => el("tr", {}, columns.map(asColumn).map(({ cell, kind }) => el("td", { class: kind }, cell(item))));

export function table(columns, items, emptyText) {
  if (!items.length) return quiet(emptyText);
  const head = columns.map(asColumn).map(({ title, kind }) => el("th", { class: kind, scope: "col" }, title));
  const body = el("tbody", {}, items.map((item) => tableRow(columns, item)));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, head)), body));
}

/** `children` are for a tag that has some, such as a select's options. */
export function field(title, name, attributes = {}, tag = "input", ...children) {
  return el("label", {}, title, el(tag, { name, autocomplete: "off", ...attributes }, children));
}

async function copy(text) {
  if (isSecureContext) return navigator.clipboard.writeText(text);
  // A page from plain HTTP on another host has no `navigator.clipboard`.
  function oncopy(event) {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  }
  document.addEventListener("copy", oncopy);
  const isCopied = document.execCommand("copy");
  document.removeEventListener("copy", oncopy);
  if (!isCopied) throw new Error("The browser refuses to copy.");
}

export function copyButton(getText, title = "Copy") {
  const node = el("button", { type: "button", class: "small", "aria-live": "polite", onclick }, title);
  async function onclick() {
    node.textContent = await copy(getText()).then(() => "Copied", () => "Not copied");
    setTimeout(() => (node.textContent = title), COPIED_MS);
  }
  return node;
}

/** The start of a long text, with a button that shows the rest. */
export function clipped(text, limit = 500) {
  if (text.length <= limit) return el("span", {}, text);
  const start = `${text.slice(0, limit).replace(/[\ud800-\udbff]$/, "")}…`;
  const shown = el("span");
  const toggle = el("button", { type: "button", class: "small", "data-key": start.slice(0, 100), onclick: () => draw(toggle.ariaExpanded === "false") });
  function draw(isWhole) {
    shown.textContent = isWhole ? text : start;
    toggle.textContent = isWhole ? "Show less" : `Show all ${count(text.length)} characters`;
    toggle.ariaExpanded = String(isWhole);
  }
  draw(false);
  return el("span", {}, shown, " ", toggle);
}
