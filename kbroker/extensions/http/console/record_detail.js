// One record, whole.

import { href, query, setQuery } from "./address.js";
import { badge, copyButton, el, quiet } from "./dom.js";
import { stringify } from "./json.js";
import { load, readRecord } from "./record_api.js";
import { bytesOf, headersOf, isBinary, toHex } from "./record_bytes.js";
import { viewer, visible } from "./record_content.js";
import { localTime } from "./typed_times.js";

const MAX_LINKED_KEY_BYTES = 1000; // An address has a limit.
const HEADERS_PER_STEP = 50;

const action = (text, parts, changes) => el("a", { href: href(["topics", ...parts], changes) }, text);
const section = (title, ...children) => el("section", { class: "card", "aria-label": title }, el("h2", {}, title), ...children);

function schemaNote(record, name, trust) {
  const [id, guid, error] = ["schema_id", "schema_guid", "decode_error"].map((each) => record[`${name}_${each}`]);
  if (id == null && guid == null) return null;
  const schema = id == null ? `schema ${guid}` : el("a", { href: href(["schemas"], { id }) }, `schema ${id}`);
  if (!error) return el("p", { class: "quiet" }, "Decoded by ", schema, ".");
  const [cause, advice] = error.split("; to decode it all the same");
  const anyway = advice && el("button", { type: "button", onclick: trust }, "Decode it all the same");
  return el("p", { class: "quiet" }, badge("not decoded", "warn"), " It seems to name ", schema, `, but ${cause}. `, anyway);
}

function headers(record) {
  const [left, list] = [[...headersOf(record)], el("div", { class: "record-body" })];
  if (!left.length) return [quiet("It has none.")];
  const more = el("button", { type: "button", onclick: step });
  function step() {
    for (const each of left.splice(0, HEADERS_PER_STEP)) {
      list.append(el("h3", {}, each.key ? el("code", {}, visible(each.key)) : badge("empty name", "quiet")), viewer(each, "value", "", () => {}));
    }
    more.hidden = !left.length;
    more.textContent = `Show more (${left.length} headers are left)`;
  }
  step();
  return [list, more];
}

function sameKey(topic, record) {
  const key = bytesOf(record, "key");
  if (!key?.length || key.length > MAX_LINKED_KEY_BYTES) return null;
  const isTypable = !isBinary(record, "key") && !/[\r\n]/.test(record.key);
  return action("Records with this key", [topic, "records"], isTypable ? { key: record.key } : { key: toHex(key, ""), key_as: "hex" });
}

export function recordDetail(topic, signal, id) {
  const page = el("div", { class: "record-page" }, quiet("Loading…"));
  const [partition, offset] = id.split(":");
  const onward = () => action("Records from here on", [topic, "records"], { partition, offset });
  function trust() {
    setQuery({ trust: "1" }, { replace: true });
    draw();
  }
  function part(title, record, name) {
    const keep = (form) => setQuery({ [`${name}_view`]: form }, { replace: true });
    return section(title, viewer(record, name, query()[`${name}_view`], keep), schemaNote(record, name, trust));
  }
  async function draw() {
    const { found: record, error } = await load(signal, () => readRecord(topic, id, signal, query().trust));
    if (error) return page.replaceChildren(section(`Record ${id}`, el("p", { class: "bad" }, error), /^\d+:\d+$/.test(id) && onward()));
    const time = record.timestamp < 0 ? "no time" : `${localTime(record.timestamp)} local time (${stringify(record.timestamp)} ms)`;
    const whole = copyButton(() => stringify(record, 2), "Copy the record");
    const again = action("Send again", [topic, "produce"], { copy: id, trust: query().trust });
    page.replaceChildren(
      section(`Record ${id}`, el("p", {}, `Partition ${partition}, offset ${offset}, ${time}.`), el("div", { class: "record-actions" }, whole, again, sameKey(topic, record), onward())),
      part("Key", record, "key"),
      part("Value", record, "value"),
      section("Headers", ...headers(record)),
    );
  }
  draw();
  return [page];
}
