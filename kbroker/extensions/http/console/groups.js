// The list of groups, and one group: why it is behind, its members, and rewinding it.

import { call, get, poll } from "./api.js";
import { chart } from "./chart.js";
import { badge, button, card, count, el, field, figure, form, link, quiet, refill, table } from "./dom.js";
import { withZone } from "./records.js";

const toneOf = (state) => ({ Stable: "good", Empty: "quiet" })[state] ?? "warn";
const next = (p) => (p.lag && p.committed != null ? link(count(p.committed), "topics", p.topic, "records", `${p.partition}:${p.committed}`) : count(p.committed));

const GROUPS = [
  ["Group", (g) => link(g.group, "groups", g.group)],
  ["State", (g) => badge(g.state, toneOf(g.state))],
  ["Members", (g) => count(g.members), "number"],
  ["Lag", (g) => count(g.lag), "number"],
];
const PARTITIONS = [
  ["Topic", (p) => link(p.topic, "topics", p.topic)],
  ["Partition", (p) => p.partition],
  ["Read by", (p) => (p.client == null ? "–" : `${p.client} at ${p.host}`)],
  ["Committed", next, "number"],
  ["End", (p) => count(p.end), "number"],
  ["Lag", (p) => count(p.lag), "number"],
];
const MEMBERS = [
  ["Client", (m) => m.client_id],
  ["Host", (m) => m.host],
  ["Partitions", (m) => m.partitions.map((each) => each.join("-")).join(", ") || "–"],
  ["Member id", (m) => el("code", {}, m.id)],
];
const MOVES = [
  ["Partition", (m) => `${m.topic}-${m.partition}`],
  ["Old", (m) => count(m.old), "number"],
  ["New", (m) => count(m.new), "number"],
  ["Change", (m) => count(m.change), "number"],
];

export const groupTable = (groups) => table(GROUPS, groups, "There are no groups.");

export function groupList(signal) {
  const list = el("section", { class: "card" });
  poll(signal, async () => refill(list, groupTable((await get(["groups"])).groups)));
  return [el("h1", {}, "Groups"), list];
}

function rewind(group) {
  const moves = el("div");
  const fields = [field("To", "to", { required: "", placeholder: "earliest, latest, 2h, 2026-03-01 12:00" }), field("Only this topic", "topic")];
  const asking = form([...fields, button("Preview"), button("Rewind", "bad")], async ({ to, topic }, pressed) => {
    const body = { to: withZone(to.trim()), topics: topic ? [topic] : [], execute: pressed === "Rewind" };
    const outcome = await call("POST", ["groups", group, "reset"], { body });
    refill(moves, table(MOVES, outcome.partitions));
    return outcome.executed ? "Done." : "This is a preview.";
  });
  return card("Rewind", quiet("Stop its members first."), asking, moves);
}

export function groupPage(signal, group) {
  const [figures, partitions, members, why] = [el("div", { class: "row" }), el("div"), el("div"), el("div", {}, quiet("Looking…"))];
  const lag = chart("Lag", "warn");
  poll(signal, async () => {
    const found = await get(["groups", group]);
    lag.add(found.lag);
    refill(figures, figure("State", found.state, toneOf(found.state)), figure("Members", count(found.members.length)), figure("Protocol", found.protocol));
    refill(partitions, table(PARTITIONS, found.partitions, "It has committed nothing."));
    refill(members, table(MEMBERS, found.members, "It has none."));
  });
  poll(signal, async () => {
    const { reasons, lag } = await get(["groups", group, "why"]);
    const none = quiet(lag ? "It fell behind just now." : "It is not behind.");
    refill(why, reasons.length ? el("ul", { class: "reasons" }, reasons.map((each) => el("li", {}, each.text))) : none);
  });
  return [
    el("h1", {}, group),
    figures,
    el("div", { class: "row wide" }, card("Why it is behind", why), lag.node),
    card("Partitions", partitions),
    card("Members", members),
    rewind(group),
  ];
}
