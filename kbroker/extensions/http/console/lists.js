// A long table with a filter, sorting and pages, all of which are kept in the address.

import { query, setQuery } from "./address.js";
import { asColumn, count, el, field, quiet, tableRow } from "./dom.js";
import { numberText, stringify } from "./json.js";
import { keepingFocus, reopen } from "./redraw.js";

const PAGE_ROWS = 100;
const collator = new Intl.Collator("en", { numeric: true });

/** An unknown value comes last in either direction. */
function compare(a, b, direction) {
  if (a == null || b == null) return (a == null) - (b == null);
  return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(numberText(a), numberText(b)));
}

/** Returns a function that draws items into `body`. A row that has not changed stays, with what is selected in it. */
function rowDrawer(body, columns, key) {
  let drawn = new Map();
  function entryFor(item) {
    const row = tableRow(columns, item);
    row.dataset.key = key(item);
    const [content, old] = [row.outerHTML + stringify(item), drawn.get(row.dataset.key)];
    if (old?.content === content) return old;
    if (old) reopen(old.row, row);
    return { row, content };
  }
  return (items) => {
    const entries = items.map(entryFor);
    const wanted = new Set(entries.map((each) => each.row));
    drawn = new Map(entries.map((each) => [each.row.dataset.key, each]));
    keepingFocus(body, () => {
      for (const row of [...body.rows]) if (!wanted.has(row)) row.remove();
      [...wanted].forEach((row, index) => body.rows[index] === row || body.insertBefore(row, body.rows[index] ?? null));
    });
  };
}

/**
 * A column is `{title, cell, sortBy, kind}`, and sorts if it has `sortBy`. `key` gives an item's identity, and `filterText`
 * the text that the filter searches; without it there is no filter. The address holds NAME.filter, NAME.sort and NAME.page.
 */
export function listing({ columns: givenColumns, key, filterText, emptyText, name }) {
  const [columns, given] = [givenColumns.map(asColumn), query()];
  const view = { filter: given[`${name}.filter`] ?? "", sort: given[`${name}.sort`] ?? "", page: Number.parseInt(given[`${name}.page`]) || 1 };
  let items = null;
  let [page, lastPage] = [1, 1];

  function change(changes, options) {
    Object.assign(view, { page: 1 }, changes);
    setQuery({ [`${name}.filter`]: view.filter, [`${name}.sort`]: view.sort, [`${name}.page`]: view.page > 1 && view.page }, options);
    draw();
  }

  function turn(step) {
    if (page + step < 1 || page + step > lastPage) return;
    change({ page: page + step });
    node.scrollIntoView();
  }

  function heading({ title, sortBy, kind }) {
    const onclick = () => change({ sort: view.sort === title ? `-${title}` : title });
    return el("th", { class: kind, scope: "col" }, sortBy ? el("button", { type: "button", onclick }, title) : title);
  }

  function sorted(matching) {
    const direction = view.sort.startsWith("-") ? -1 : 1;
    const chosen = columns.findIndex((each) => each.sortBy && each.title === view.sort.replace(/^-/, ""));
    headings.forEach((each, index) => (each.ariaSort = index !== chosen ? null : direction > 0 ? "ascending" : "descending"));
    const sortBy = columns[chosen]?.sortBy;
    return sortBy ? matching.toSorted((a, b) => compare(sortBy(a), sortBy(b), direction)) : matching;
  }

  function draw() {
    if (!items) return;
    const wanted = view.filter.trim().toLowerCase();
    const matching = sorted(filterText ? items.filter((each) => String(filterText(each)).toLowerCase().includes(wanted)) : items);
    lastPage = Math.max(1, Math.ceil(matching.length / PAGE_ROWS));
    page = Math.max(1, Math.min(view.page, lastPage));
    const first = (page - 1) * PAGE_ROWS;
    const shown = matching.slice(first, first + PAGE_ROWS);
    drawRows(shown);
    if (filter) filter.hidden = !items.length && !view.filter && !filter.contains(document.activeElement);
    const filtered = matching.length < items.length ? `${count(matching.length)} of ${count(items.length)} match the filter.` : "";
    note.textContent = items.length ? filtered : emptyText;
    range.textContent = lastPage > 1 ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(matching.length)}` : "";
    [scroller.hidden, note.hidden, pager.hidden] = [!shown.length, !note.textContent, lastPage === 1];
    // A button that is really disabled would lose the keyboard's focus.
    [previous.ariaDisabled, next.ariaDisabled] = [String(page === 1), String(page === lastPage)];
  }

  const oninput = (event) => change({ filter: event.target.value }, { replace: true });
  const filter = filterText && field("Filter", "filter", { type: "search", value: view.filter, oninput });
  const [headings, body, note, range] = [columns.map(heading), el("tbody"), quiet("Loading…"), el("span", { class: "quiet" })];
  const [previous, next] = [["Previous", -1], ["Next", 1]].map(([text, step]) => el("button", { type: "button", onclick: () => turn(step) }, text));
  const scroller = el("div", { class: "scroll", hidden: "" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), body));
  const pager = el("div", { class: "inline", hidden: "" }, previous, next, range);
  const node = el("div", { class: "stack" }, filter, note, scroller, pager);
  const drawRows = rowDrawer(body, columns, key);

  function show(fresh) {
    items = fresh;
    draw();
  }

  return { node, show };
}
