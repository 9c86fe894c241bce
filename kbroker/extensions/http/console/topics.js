// The list of topics, and a topic's tabs.

import { href } from "./address.js";
import { call, get, poll } from "./api.js";
import { badge, button, bytes, card, count, el, field, link, quiet, refill, table } from "./dom.js";
import { form } from "./forms.js";
import { rateMeter, throughputChart } from "./history.js";
import { listing } from "./lists.js";
import { browser, producer } from "./records.js";
import { TOPIC_COLUMNS, whatIsMissing } from "./topic_figures.js";
import { schemaLine } from "./topic_schemas.js";

const MAX_INT32 = 2 ** 31 - 1;
const PARTITIONS = [
  { title: "Partition", cell: (p) => p.partition, sortBy: (p) => p.partition },
  { title: "Leader", cell: (p) => (p.leader < 0 ? badge("none", "bad") : p.leader), sortBy: (p) => p.leader },
  { title: "Replicas", cell: (p) => p.replicas.join(", ") },
  { title: "In sync", cell: (p) => p.in_sync.join(", "), sortBy: (p) => p.in_sync.length },
  { title: "Start", cell: (p) => count(p.start), sortBy: (p) => p.start, kind: "number" },
  { title: "End", cell: (p) => count(p.end), sortBy: (p) => p.end, kind: "number" },
  { title: "Size", cell: (p) => bytes(p.measured ? p.bytes : null), sortBy: (p) => p.bytes, kind: "number" },
];
const SETTINGS = [
  ["Setting", ([name]) => el("code", {}, name)],
  ["Value", ([, value]) => el("code", {}, value)],
];

const countField = (title, name, attributes) => field(title, name, { type: "number", min: 1, max: MAX_INT32, ...attributes });

function creation() {
  const fields = [
    field("Name", "name", { required: "" }),
    countField("Partitions", "partitions", { value: 1, required: "" }),
    countField("Replicas", "replicas", { placeholder: "the broker's default" }),
  ];
  return form([...fields, button("Create")], async ({ name, partitions, replicas }) => {
    const body = { name: name.trim(), partitions: Number(partitions), replication_factor: replicas ? Number(replicas) : undefined };
    await call("POST", ["topics"], { body });
    location.hash = href(["topics", body.name]);
  });
}

export function topicList(signal) {
  const [meter, missing, nameOf] = [rateMeter(), quiet(""), (each) => each.topic];
  const list = listing({ name: "topics", columns: TOPIC_COLUMNS, key: nameOf, filterText: nameOf, emptyText: "There are no topics." });
  poll(signal, async () => {
    const topics = meter((await get(["topics"], {}, signal)).topics);
    list.show(topics);
    missing.textContent = whatIsMissing(topics);
  });
  return [el("h1", {}, "Topics"), card("New topic", creation()), el("section", { class: "card" }, list.node, missing)];
}

function partitions(topic, signal) {
  const list = listing({ name: "partitions", columns: PARTITIONS, key: (each) => each.partition });
  poll(signal, async () => list.show((await get(["topics", topic], {}, signal)).partitions));
  const growth = form([countField("New total", "total", { required: "" }), button("Add partitions")], async ({ total }) => {
    list.show((await call("PATCH", ["topics", topic], { body: { partitions: Number(total) } })).partitions);
    return "Added. A key's new records may now go to another partition.";
  });
  return [card("Partitions", list.node, growth)];
}

function settings(topic, signal, onDescribed) {
  const [own, defaults] = [el("div"), el("div")];
  function draw(found) {
    const whyNone = found.config ? "It has none." : "You may not see its settings.";
    refill(own, table(SETTINGS, Object.entries(found.config ?? {}), whyNone));
    refill(defaults, table(SETTINGS, Object.entries(found.defaults ?? {}), whyNone));
    onDescribed(found);
  }
  poll(signal, async () => draw(await get(["topics", topic], {}, signal)));
  const fields = [field("Setting", "name", { required: "", placeholder: "retention.ms" }), field("Value", "value")];
  const change = form([...fields, button("Set"), button("Restore default", "")], async ({ name, value }, pressed) => {
    draw(await call("PATCH", ["topics", topic], { body: { config: { [name.trim()]: pressed === "Set" ? value : null } } }));
    return "Changed.";
  });
  const removal = form([field("Type its name", "name", { required: "" }), button("Delete topic", "bad")], async ({ name }) => {
    if (name !== topic) throw new Error("That is not its name.");
    await call("DELETE", ["topics", topic]);
    location.hash = href(["topics"]);
  });
  return [card("Its own settings", own, change), card("Defaults", defaults), card("Delete it and all its records", removal)];
}

export function topicPage(signal, topic, tab, ...rest) {
  const schemas = schemaLine(topic, signal);
  const tabs = new Map([
    ["records", browser],
    ["produce", producer],
    ["throughput", () => [throughputChart(signal, topic)]],
    ["partitions", partitions],
    ["settings", () => settings(topic, signal, schemas.show)],
  ]);
  const chosen = tabs.has(tab) ? tab : "records";
  const links = [...tabs.keys()].map((name) => {
    const each = link(name[0].toUpperCase() + name.slice(1), "topics", topic, name);
    if (name === chosen) each.ariaCurrent = "page";
    return each;
  });
  return [el("h1", {}, topic), schemas.node, el("nav", { "aria-label": "Topic" }, links), ...tabs.get(chosen)(topic, signal, ...rest)];
}
