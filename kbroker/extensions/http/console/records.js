// Browsing, finding, following and writing records.

import { call, get, poll, showTrouble } from "./api.js";
import { badge, button, card, count, el, field, form, quiet, table } from "./dom.js";

const [PAGE, MAX_SHOWN, PREVIEW_CHARS, TAIL_MS] = [50, 500, 110, 500];

// JSON.parse rounds 64-bit integers, which must not then pass for exact.
const markRounded = (_, value) => (Number.isInteger(value) && !Number.isSafeInteger(value) ? `about ${value}` : value);

function content(record, name) {
  const encoded = record[`${name}_base64`];
  const isDecoded = `${name}_decoded` in record;
  const text = isDecoded ? JSON.stringify(record[`${name}_decoded`], markRounded) : (encoded ?? record[name]);
  if (text == null) return badge("null", "quiet");
  const label = isDecoded ? `schema ${record[`${name}_schema_id`] ?? record[`${name}_schema_guid`]}` : encoded != null && "base64";
  const preview = [label && badge(label, "quiet"), el("code", {}, text.slice(0, PREVIEW_CHARS))];
  if (text.length <= PREVIEW_CHARS) return preview;
  return el("details", {}, el("summary", {}, preview, "…"), el("pre", { tabindex: 0 }, text));
}

function headers(record) {
  const listed = record.header_list ?? Object.entries(record.headers).map(([key, value]) => ({ key, value }));
  return listed.map((each) => el("div", {}, el("code", { class: "quiet" }, `${each.key} `), content(each, "value")));
}

const RECORDS = [
  ["Id", (r) => `${r.partition}:${r.offset}`],
  ["Time", (r) => el("time", {}, new Date(r.timestamp).toLocaleString("sv"))],
  ["Key", (r) => content(r, "key")],
  ["Value", (r) => content(r, "value")],
  ["Headers", headers],
];

// The broker would read a time without a zone in its own.
export const withZone = (text) => (/^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(text) ? new Date(text).toISOString() : text);

export function browser(topic, signal, id = "") {
  const [list, status] = [el("div"), el("p", { class: "quiet", role: "status" })];
  const more = el("button", { type: "button", hidden: "", onclick: () => goOn().catch((e) => showTrouble(e.message)) }, "Search on");
  const tail = el("button", { type: "button", "aria-pressed": false, onclick: () => toggle().catch((e) => showTrouble(e.message)) }, "Live tail");
  let [query, cursor, isFollowing, turn] = [{}, null, false, 0];

  /** Newest first. Rows that are there stay, with whatever was opened or selected in them. */
  function show(found, isFresh) {
    const [fresh, body] = [table(RECORDS, found.records.toReversed(), "No record matches."), list.querySelector("tbody")];
    if (isFresh || !body) list.replaceChildren(fresh);
    else body.prepend(...fresh.querySelectorAll("tbody > tr"));
    const rows = [...list.querySelectorAll("tbody > tr")];
    for (const row of rows.slice(MAX_SHOWN)) row.remove();
    cursor = found.cursor;
    more.hidden = !found.remaining || isFollowing;
    const rest = found.remaining ? ` ${count(found.remaining)} later offsets are not searched yet.` : "";
    const hint = found.remaining && query.key && found.scanned ? " The setting key.index.enable makes it fast." : "";
    const passed = found.unreadable ? " Malformed batches were passed over." : "";
    status.textContent = `${count(Math.min(rows.length, MAX_SHOWN))} shown.${rest}${hint}${passed}`;
  }

  async function ask(parameters, isFresh) {
    const mine = ++turn;
    const found = await get(["topics", topic, "records"], { limit: PAGE, ...parameters });
    if (mine === turn) show(found, isFresh);
  }

  const goOn = () => ask({ key: query.key, from: query.from, to: query.to, cursor, limit: isFollowing ? MAX_SHOWN : PAGE }, false);

  function follow(isOn) {
    isFollowing = isOn;
    tail.setAttribute("aria-pressed", isOn);
  }

  async function toggle() {
    if (query.id) await search({});
    follow(!isFollowing);
  }

  async function search({ key = "", from = "", to = "", id = "" }) {
    follow(false);
    query = { key, from: withZone(from), to: withZone(to), id };
    await ask(key || from || to || id ? query : { newest: true }, true);
  }

  const fields = [
    field("Key", "key", { type: "search" }),
    field("From", "from", { placeholder: "2h, or 2026-03-01 12:00" }),
    field("To", "to", { placeholder: "now" }),
    field("Id", "id", { placeholder: "partition:offset", value: id }),
  ];
  search({ id }).catch((error) => showTrouble(error.message));
  poll(signal, () => isFollowing && cursor && goOn(), TAIL_MS);
  return [el("section", { class: "card" }, form([...fields, button("Find"), tail], search), list, el("div", { class: "spread" }, status, more))];
}

export function producer(topic) {
  const fields = [
    field("Key", "key"),
    field("Partition", "partition", { type: "number", min: 0, placeholder: "by the key" }),
    field("Value", "value", { rows: 6 }, "textarea"),
    field("Headers, one name=value on each line", "headers", { rows: 2 }, "textarea"),
  ];
  const writing = form([...fields, button("Send")], async ({ key, partition, value, headers }) => {
    const listed = headers.split(/\r?\n/).filter(Boolean).map((line) => {
      const [name, ...rest] = line.split("=");
      if (!rest.length) throw new Error(`The header "${line}" is not name=value.`);
      return { key: name, value: rest.join("=") };
    });
    const record = { key: key || null, value, headers: listed, partition: partition ? Number(partition) : undefined };
    const [placed] = (await call("POST", ["topics", topic, "records"], { body: { records: [record] } })).records;
    return `Written as ${placed.partition}:${placed.offset}.`;
  });
  return [card("Write a record", writing, quiet("A key picks its partition as in the Java client."))];
}
