// The table of records, and what a search could not look at.

import { href } from "./address.js";
import { count, el } from "./dom.js";
import { idOf } from "./record_api.js";
import { headersOf } from "./record_bytes.js";
import { preview, visible } from "./record_content.js";
import { localTime } from "./typed_times.js";

const [MAX_HEADERS, MAX_NAME_CHARS] = [3, 40];
const TITLES = ["Id", "Time", "Key", "Value", "Headers"];

function headers(record, address) {
  const all = headersOf(record);
  const name = (text) => el("code", { class: "quiet" }, visible(text.slice(0, MAX_NAME_CHARS)), text.length > MAX_NAME_CHARS && el("a", { href: address }, "…"));
  const rest = all.length > MAX_HEADERS && el("a", { href: address }, `… all ${count(all.length)} headers`);
  return [all.slice(0, MAX_HEADERS).map((each) => el("div", {}, name(each.key), el("span", { class: "quiet" }, " = "), preview(each, "value", address))), rest];
}

export function recordRow(topic, record) {
  const address = href(["topics", topic, "records", idOf(record)]);
  const time = el("time", {}, record.timestamp < 0 ? "none" : localTime(record.timestamp));
  const cells = [el("a", { href: address }, idOf(record)), time, preview(record, "key", address), preview(record, "value", address), headers(record, address)];
  return el("tr", {}, cells.map((cell, index) => el("td", { "data-title": TITLES[index] }, cell)));
}

export const noteRow = (text) => el("tr", {}, el("td", { colspan: TITLES.length, class: "warn" }, text));

export function recordTable(rows) {
  const head = el("thead", {}, el("tr", {}, TITLES.map((title) => el("th", { scope: "col" }, title))));
  return el("table", { class: "records" }, head, el("tbody", {}, rows));
}

/** `replies` may be sums of several. */
export function omissions(replies) {
  const total = (name) => replies.reduce((sum, each) => sum + each[name], 0);
  const cause = replies.find((each) => each.undecoded_cause)?.undecoded_cause.split("; to decode it all the same")[0];
  const malformed = total("unreadable") ? ` ${count(total("unreadable"))} malformed batches were passed over.` : "";
  return malformed + (total("undecoded") ? ` ${count(total("undecoded"))} records may match too, but could not be decoded: ${cause}.` : "");
}
