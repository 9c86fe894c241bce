// The registry's subjects, and those that hold one schema id.

import { href, query } from "./address.js";
import { badge, button, card, el, field, link, quiet } from "./dom.js";
import { form } from "./forms.js";
import { listing } from "./lists.js";
import { narrowedByPrefix } from "./name_prefix.js";
import { fillFromRegistry, getFromRegistry, onStatus, typeOf, versionLink } from "./registry.js";

const SUBJECTS = [
  { title: "Subject", cell: (s) => link(s.subject, "schemas", s.subject), sortBy: (s) => s.subject },
  { title: "Type", cell: typeOf, sortBy: typeOf },
  { title: "Version", cell: (s) => `${s.version}`, sortBy: (s) => s.version, kind: "number" },
  { title: "Id", cell: (s) => `${s.id}`, sortBy: (s) => s.id, kind: "number" },
];
const HOLDERS = [
  { title: "Subject", cell: (v) => versionLink(v.subject, v.subject, v.version), sortBy: (v) => v.subject },
  { title: "Version", cell: (v) => [`${v.version} `, v.isDeleted && badge("deleted", "warn")], sortBy: (v) => v.version },
];
const placeOf = ({ subject, version }) => `${version} ${subject}`;

export function schemaList(signal) {
  const [content, { id }] = [el("div", { class: "stack" }), query()];
  fillFromRegistry(signal, content, async () => [
    el("div", { class: "row wide" }, findById(id), openSubject()),
    await (id ? holdersOf(id, signal) : subjects(signal)),
  ]);
  return [el("h1", {}, "Schemas"), content];
}

function findById(id = "") {
  const fields = [field("Schema id", "id", { value: id, required: "", inputmode: "numeric" }), button("Find")];
  return card("Find by id", form(fields, ({ id }) => void location.assign(href(["schemas"], { id: id.trim() }))));
}

function openSubject() {
  const fields = [field("Subject name", "subject", { required: "" }), button("Continue")];
  return card("New subject", form(fields, ({ subject }) => void location.assign(href(["schemas", subject.trim()]))));
}

async function subjects(signal) {
  const name = (each) => each.subject;
  const list = listing({ name: "subjects", columns: SUBJECTS, key: name, filterText: name, emptyText: "There are no subjects that you may see." });
  function load(prefix, limit) {
    const subjectPrefix = prefix.startsWith(":.") ? prefix : `:*:${prefix}`; // `:*:` is every context.
    return getFromRegistry(["schemas"], { subjectPrefix, limit, latestOnly: true }, signal);
  }
  const narrowed = narrowedByPrefix({ load, show: list.show, which: "first subjects" });
  await narrowed.look();
  return card("Subjects, with their latest versions", narrowed.node, list.node);
}

/** Each context has ids of its own. */
async function holdersOf(id, signal) {
  const result = (...content) => card(`Subjects of schema ${id}`, ...content, link("All subjects", "schemas"));
  if (!/^\d+$/.test(id)) return result(el("p", { class: "bad" }, "Schema id must be a whole number."));
  const found = new Map();
  let isDenied = false;
  for (const context of await getFromRegistry(["contexts"], {}, signal)) {
    const versions = (deleted) =>
      getFromRegistry(["schemas", "ids", id, "versions"], { subject: `:${context}:`, deleted }, signal)
        .catch(onStatus(404, []))
        .catch(onStatus(403, null));
    const all = await versions(true);
    isDenied ||= !all;
    const live = new Set(all?.length ? (await versions(false))?.map(placeOf) : []);
    for (const each of all ?? []) found.set(placeOf(each), { ...each, isDeleted: !live.has(placeOf(each)) });
  }
  const denial = isDenied && quiet("You may not see the subjects of a schema with this id.");
  if (!found.size) return result(denial || quiet("No schema has this id."));
  const list = listing({ name: "holders", columns: HOLDERS, key: placeOf, filterText: (each) => each.subject, emptyText: "" });
  list.show([...found.values()]);
  return result(list.node, denial);
}
