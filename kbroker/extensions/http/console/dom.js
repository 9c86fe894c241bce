// The parts that pages are made of. A string always becomes a text node, never markup.

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const count = (number) => (number == null ? "–" : Math.round(number).toLocaleString("en"));
export const badge = (text, tone) => el("span", { class: `badge ${tone}` }, text);
export const quiet = (text) => el("p", { class: "quiet" }, text);
export const card = (title, ...children) => el("section", { class: "card" }, el("h2", {}, title), ...children);
export const link = (text, ...parts) => el("a", { href: `#/${parts.map(encodeURIComponent).join("/")}` }, text);

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function figure(title, value, tone = "") {
  return el("div", { class: "card figure" }, quiet(title), el("strong", { class: tone }, value));
}

/** Each column is a heading, a function from an item to its cell, and perhaps a class. */
export function table(columns, items, emptyText) {
  if (!items.length) return quiet(emptyText);
  const row = (item) => el("tr", {}, columns.map(([, cell, kind = ""]) => el("td", { class: kind }, cell(item))));
  const head = columns.map(([heading, , kind = ""]) => el("th", { class: kind, scope: "col" }, heading));
  const body = el("tbody", {}, items.map(row));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, el("tr", {}, head)), body));
}

/** Redraws a part, and keeps the keyboard's place in it. */
export function refill(part, ...children) {
  const stops = () => [...part.querySelectorAll("a, button, summary")];
  const place = stops().indexOf(document.activeElement);
  const fresh = part.cloneNode(false);
  fresh.append(...children);
  if (fresh.isEqualNode(part)) return;
  part.replaceChildren(...fresh.childNodes);
  stops()[place]?.focus({ preventScroll: true });
}

export function field(title, name, attributes = {}, tag = "input") {
  return el("label", {}, title, el(tag, { name, autocomplete: "off", ...attributes }));
}

/** `act` gets the fields' values and the pressed button's, and returns what to say. */
export function form(children, act) {
  const outcome = el("output");
  let isBusy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      const said = await act(Object.fromEntries(new FormData(event.target)), event.submitter?.value);
      outcome.replaceChildren(el("span", { class: "good" }, said ?? []));
    } catch (error) {
      outcome.replaceChildren(el("span", { class: "bad" }, error.message));
    }
    isBusy = false;
  }
  return el("form", { onsubmit }, children, outcome);
}

export const button = (text, kind = "main") => el("button", { class: kind, value: text }, text);
