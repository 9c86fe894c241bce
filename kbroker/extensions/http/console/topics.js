// The list of topics, and a topic's tabs.

import { call, get, poll } from "./api.js";
import { rateMeter } from "./chart.js";
import { badge, button, bytes, card, count, el, field, form, link, quiet, refill, table } from "./dom.js";
import { browser, producer } from "./records.js";

const MAX_LISTED = 500;
const TOPICS = [
  ["Topic", (t) => link(t.topic, "topics", t.topic)],
  ["Partitions", (t) => count(t.partitions), "number"],
  ["Records", (t) => count(t.offsets), "number"],
  ["Size", (t) => bytes(t.bytes), "number"],
  ["Per second", (t) => count(t.rate), "number"],
];
const PARTITIONS = [
  ["Partition", (p) => p.partition],
  ["Leader", (p) => (p.leader < 0 ? badge("none", "bad") : p.leader)],
  ["Replicas", (p) => p.replicas.join(", ")],
  ["In sync", (p) => p.in_sync.join(", ")],
  ["Start", (p) => count(p.start), "number"],
  ["End", (p) => count(p.end), "number"],
  ["Size", (p) => bytes(p.bytes), "number"],
];
const SETTINGS = [
  ["Setting", ([name]) => el("code", {}, name)],
  ["Value", ([, value]) => el("code", {}, value)],
];

export const topicTable = (topics) => table(TOPICS, topics, "There are no topics.");

export function topicList(signal) {
  const [list, meter, filter] = [el("div"), rateMeter(), field("Filter", "filter", { type: "search" })];
  let topics = [];
  function draw() {
    const shown = topics.filter((each) => each.topic.includes(filter.lastChild.value));
    refill(list, topicTable(shown.slice(0, MAX_LISTED)), shown.length > MAX_LISTED ? quiet("Filter to see the rest.") : "");
  }
  filter.addEventListener("input", draw);
  poll(signal, async () => {
    topics = meter((await get(["topics"])).topics);
    draw();
  });
  const fields = [field("Name", "name", { required: "" }), field("Partitions", "partitions", { type: "number", min: 1, value: 1, required: "" })];
  const creation = form([...fields, button("Create")], async ({ name, partitions }) => {
    await call("POST", ["topics"], { body: { name, partitions: Number(partitions) } });
    location.hash = `#/topics/${encodeURIComponent(name)}`;
  });
  return [el("h1", {}, "Topics"), el("section", { class: "card" }, filter, list), card("New topic", creation)];
}

function partitions(topic, signal) {
  const list = el("div");
  poll(signal, async () => refill(list, table(PARTITIONS, (await get(["topics", topic])).partitions)));
  const growth = form([field("New total", "total", { type: "number", min: 1, required: "" }), button("Add partitions")], async ({ total }) => {
    await call("PATCH", ["topics", topic], { body: { partitions: Number(total) } });
    return "Added. A key's new records may now go to another partition.";
  });
  return [card("Partitions", list, growth)];
}

function settings(topic, signal) {
  const [own, defaults] = [el("div"), el("div")];
  function draw(found) {
    const whyNone = found.config ? "It has none." : "You may not see its settings.";
    refill(own, table(SETTINGS, Object.entries(found.config ?? {}), whyNone));
    refill(defaults, table(SETTINGS, Object.entries(found.defaults ?? {}), whyNone));
  }
  poll(signal, async () => draw(await get(["topics", topic])));
  const fields = [field("Setting", "name", { required: "", placeholder: "retention.ms" }), field("Value", "value")];
  const change = form([...fields, button("Set"), button("Restore default", "")], async ({ name, value }, pressed) => {
    draw(await call("PATCH", ["topics", topic], { body: { config: { [name.trim()]: pressed === "Set" ? value : null } } }));
    return "Changed.";
  });
  const removal = form([field("Type its name", "name", { required: "" }), button("Delete topic", "bad")], async ({ name }) => {
    if (name !== topic) throw new Error("That is not its name.");
    await call("DELETE", ["topics", topic]);
    location.hash = "#/topics";
  });
  return [card("Its own settings", own, change), card("Defaults", defaults), card("Delete it and all its records", removal)];
}

const TABS = new Map([["records", browser], ["produce", producer], ["partitions", partitions], ["settings", settings]]);

export function topicPage(signal, topic, tab, ...rest) {
  const chosen = TABS.has(tab) ? tab : "records";
  const tabs = [...TABS.keys()].map((name) => {
    const each = link(name[0].toUpperCase() + name.slice(1), "topics", topic, name);
    if (name === chosen) each.setAttribute("aria-current", "page");
    return each;
  });
  return [el("h1", {}, topic), el("nav", { "aria-label": "Topic" }, tabs), ...TABS.get(chosen)(topic, signal, ...rest)];
}
