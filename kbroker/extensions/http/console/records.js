// Finding records and paging through them. The search and the place are in the address.

import { href, query, setQuery } from "./address.js";
import { button, count, el } from "./dom.js";
import { form } from "./forms.js";
import { before, load, readRecords } from "./record_api.js";
import { recordDetail } from "./record_detail.js";
import { heldBackNotice } from "./record_holds.js";
import { isOldestFirst, parametersOf, searchFields, settled } from "./record_search.js";
import { omissions, recordRow, recordTable } from "./record_table.js";
import { followTail } from "./record_tail.js";

export { producer } from "./record_writer.js";

const [PAGE, MAX_ROUNDS] = [50, 100];
const NO_PLACE = { cursor: "", rounds: "", tail: "" };

/** A page is read in `rounds` requests, each of which the broker may end early. */
function emptyPage(search, cursor) {
  const isBackward = cursor ? cursor.startsWith(before("")) : !isOldestFirst(search);
  return { search, cursor, isBackward, replies: [], records: [] };
}

const isCutShort = (page) => page.records.length < PAGE && !page.replies.at(-1).finished;

async function readOn(topic, page, signal) {
  const last = page.replies.at(-1);
  const cursor = last ? last[page.isBackward ? "previous" : "cursor"] : page.cursor;
  const place = { cursor, newest: page.isBackward && !cursor ? true : null, limit: PAGE - page.records.length };
  const found = await readRecords(topic, { ...parametersOf(page.search), ...place }, signal);
  const records = page.isBackward ? [...found.records, ...page.records] : [...page.records, ...found.records];
  return { ...page, replies: [...page.replies, found], records };
}

function summary(page) {
  const [last, shown] = [page.replies.at(-1), page.records.length];
  const order = isOldestFirst(page.search) ? "oldest" : "newest";
  let text = shown ? `${count(shown)} shown, ${order} first.` : "No record matches.";
  if (!shown && (page.isBackward ? page.cursor && last.remaining : last.previous)) text = `No ${page.isBackward ? "older" : "newer"} record matches.`;
  if (isCutShort(page)) {
    const left = page.isBackward ? `${count(last.remaining_before)} earlier` : `${count(last.remaining)} later`;
    const hint = page.search.key && last.scanned ? " The topic setting key.index.enable makes a search by key fast." : "";
    text = `${count(shown)} found so far. The search is not finished: ${left} offsets are left.${hint}`;
  }
  return text + omissions(page.replies);
}

function recordList(topic, leaving) {
  const fields = searchFields(query());
  const [list, status] = [el("div"), el("p", { class: "quiet", role: "status", tabindex: -1 })];
  const [above, below] = ["Pages", "Pages, below the records"].map((name) => el("div", { class: "record-actions", role: "group", "aria-label": name }));
  const tail = el("button", { type: "button", "aria-pressed": false, onclick: (event) => event.detail < 2 && toggleTail() }, "Live tail");
  const heading = el("div", { class: "record-heading" }, status, above);
  let [viewing, tailCursor] = [new AbortController(), null];

  /** Ends what the list was doing, whose rows must not pass for the new search's. */
  function begin(keepsRows) {
    viewing.abort();
    viewing = new AbortController();
    for (const each of keepsRows ? [above, below] : [list, above, below]) each.replaceChildren();
    status.textContent = "Searching…";
    return AbortSignal.any([leaving, viewing.signal]);
  }

  function controls(page) {
    const [oldest, newest] = page.isBackward ? [page.replies.at(-1), page.replies[0]] : [page.replies[0], page.replies.at(-1)];
    const step = (title, act, isOpen) => el("button", { type: "button", onclick: (event) => event.detail < 2 && act(), disabled: isOpen ? null : "" }, title);
    const older = step("Older", () => turnTo({ cursor: oldest.previous }), oldest.previous);
    const newer = step("Newer", () => turnTo({ cursor: newest.cursor }), newest.remaining);
    const isOldest = isOldestFirst(page.search);
    const first = step(isOldest ? "Oldest" : "Newest", () => turnTo({}), true);
    const more = isCutShort(page) && page.replies.length < MAX_ROUNDS ? [step("Search on", () => searchOn(page), true)] : [];
    return [...more, first, ...(isOldest ? [older, newer] : [newer, older])];
  }

  function show({ found: page, error }) {
    if (error) return status.replaceChildren(el("span", { class: "bad" }, error));
    // The newest records are others a moment later, so the address names where these end.
    if (page.isBackward && !page.cursor) setQuery({ cursor: before(page.replies[0].cursor) }, { replace: true });
    setQuery({ rounds: page.replies.length > 1 && page.replies.length }, { replace: true });
    const rows = (isOldestFirst(page.search) ? page.records : page.records.toReversed()).map((each) => recordRow(topic, each));
    list.replaceChildren(rows.length ? recordTable(rows) : "");
    status.replaceChildren(el("span", { class: isCutShort(page) ? "warn" : null }, summary(page)));
    above.replaceChildren(...controls(page));
    below.replaceChildren(...(rows.length > 10 ? controls(page) : []));
  }

  /** Draws what the address names. */
  async function draw() {
    const [given, signal] = [query(), begin(false)];
    tail.ariaPressed = Boolean(given.tail);
    const onSearch = (search) => setQuery(search, { replace: true });
    tailCursor = given.tail ? followTail({ topic, signal, values: fields.values, list, status, onSearch }) : null;
    if (tailCursor) return;
    async function read() {
      let page = emptyPage(settled(given), given.cursor);
      onSearch(page.search);
      do page = await readOn(topic, page, signal);
      while (isCutShort(page) && page.replies.length < Math.min(MAX_ROUNDS, given.rounds ?? 1));
      return page;
    }
    show(await load(signal, () => read().catch(noteOutage)));
  }

  function noteOutage(error) {
    if (error.status === 503) status.textContent = "Trying again. If a partition has no leader, the others can be read one at a time: fill in Partition.";
    throw error;
  }

  async function searchOn(page) {
    const signal = begin(true);
    status.focus();
    show(await load(signal, () => readOn(topic, page, signal).catch(noteOutage)));
  }

  async function turnTo(place) {
    setQuery({ ...NO_PLACE, ...place });
    status.focus({ preventScroll: true });
    await draw();
    if (heading.getBoundingClientRect().top < 0 || heading.getBoundingClientRect().top > innerHeight / 2) heading.scrollIntoView();
  }

  function toggleTail() {
    const cursor = tailCursor?.();
    setQuery({ ...NO_PLACE, tail: !tailCursor && "1", cursor: cursor && before(cursor) });
    draw();
  }

  function find(values) {
    if (values.id.trim()) {
      location.hash = href(["topics", topic, "records", values.id.trim()]);
      return;
    }
    const search = settled(values);
    parametersOf(search);
    setQuery({ ...search, ...NO_PLACE, tail: query().tail });
    draw();
  }

  draw();
  return [el("section", { class: "card" }, form([fields.node, button("Find"), tail], find), heldBackNotice(topic, leaving), heading, list, below)];
}

export const browser = (topic, signal, id) => (id ? recordDetail(topic, signal, id) : recordList(topic, signal));
