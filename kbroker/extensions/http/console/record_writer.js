// Writing a record: a new one, or a copy of one that exists.

import { href, query } from "./address.js";
import { get } from "./api.js";
import { button, card, el, field, quiet } from "./dom.js";
import { form } from "./forms.js";
import { idOf, load, readRecord, writeRecord } from "./record_api.js";
import { bytesOf, headersOf } from "./record_bytes.js";
import { headerEditor, partEditor } from "./record_editor.js";

const MESSAGE_INDEX_AT = 5;

/** Without a registry, or the right to read it, a record can still be written as bytes. */
const fromRegistry = (parts, signal) => get(["registry", ...parts], {}, signal).catch((error) => (error.status ? null : Promise.reject(error)));

/** The subject to offer, and for a decoded record the version that it was written by. */
async function schemaFor(topic, name, original, signal) {
  const [subject, id] = [`${topic}-${name}`, original?.[`${name}_schema_id`]];
  if (id == null || !(`${name}_decoded` in original)) return { subject };
  const [schema, versions] = await Promise.all([[], ["versions"]].map((rest) => fromRegistry(["schemas", "ids", id, ...rest], signal)));
  const isInHeader = headersOf(original).some((each) => each.key === `__${name}_schema_id`);
  const needsMessage = schema?.schemaType === "PROTOBUF" && (isInHeader || bytesOf(original, name)[MESSAGE_INDEX_AT] !== 0);
  return { subject, ...(versions?.find((each) => each.subject === subject) ?? versions?.[0]), needsMessage };
}

async function writing(topic, signal, { copy, trust }) {
  const original = copy ? await readRecord(topic, copy, signal, trust) : null;
  const subjects = (await fromRegistry(["subjects"], signal)) ?? [];
  const editor = async (title, name, rows) => partEditor({ title, name, rows, subjects, original, schema: await schemaFor(topic, name, original, signal) });
  const [key, value] = await Promise.all([editor("Key", "key", 1), editor("Value", "value", 8)]);
  const headers = headerEditor(original ? headersOf(original) : []);
  const place = field("Partition", "partition", { type: "number", min: 0, placeholder: "by the key", value: original?.partition ?? "" });
  const sending = form([key.node, value.node, headers.node, place, button("Send")], async ({ partition }) => {
    const [[keyFields, keySchema], [valueFields, valueSchema]] = [key.read(), value.read()];
    const record = { ...keyFields, ...valueFields, headers: headers.read(), partition: partition ? Number(partition) : undefined };
    const id = idOf(await writeRecord(topic, record, { ...keySchema, ...valueSchema }));
    return ["Written as ", el("a", { href: href(["topics", topic, "records", id]) }, id), "."];
  });
  if (original) return card(`Send record ${copy} again`, quiet("What you do not edit is sent byte for byte. The new record gets the present time."), sending);
  return card("Write a record", sending, quiet("A key picks its partition as in the Java client."));
}

export function producer(topic, signal) {
  const page = el("div", { class: "record-page" }, quiet("Loading…"));
  const given = query();
  load(signal, () => writing(topic, signal, given)).then(({ found, error }) => {
    page.replaceChildren(found ?? card("Write a record", el("p", { class: "bad" }, error)));
  });
  return [page];
}
