// The list of groups, and one group: why it is behind, its partitions and its members.

import { get, poll } from "./api.js";
import { badge, card, clipped, count, el, figure, link, quiet, refill, table } from "./dom.js";
import { lagChart } from "./history.js";
import { listing } from "./lists.js";
import { rewind } from "./rewind.js";

const MAX_PARTITIONS_TEXT = 120;
const UNKNOWN_LAG = {
  no_leader: "Its lag is unknown in partitions that have no leader.",
  not_authorized: "Its lag is unknown in topics that you may not see.",
};
const REFUSALS = { 403: "You may not see this group.", 404: "There is no such group." };

const toneOf = (state) => ({ Stable: "good", Empty: "quiet" })[state] ?? "warn";
const known = (number) => (number == null ? "unknown" : count(number));
const lagText = (row) => (row.unknown_lag && row.lag != null ? "≥ " : "") + known(row.lag);
const lagOrder = (row) => row.lag ?? Number.MAX_SAFE_INTEGER;
const placeOf = (p) => `${p.topic}-${p.partition}`;
const warning = (text) => el("p", { class: "warn" }, text);

function position(p) {
  if (p.committed == null) return badge("no commit", "warn");
  return p.lag ? link(count(p.committed), "topics", p.topic, "records", `${p.partition}:${p.committed}`) : count(p.committed);
}

const GROUPS = [
  { title: "Group", cell: (g) => [link(g.group, "groups", g.group), g.isShare && " ", g.isShare && badge("share group", "quiet")], sortBy: (g) => g.group },
  { title: "Lag", cell: lagText, sortBy: lagOrder, kind: "number" },
  { title: "State", cell: (g) => badge(g.state, toneOf(g.state)), sortBy: (g) => g.state },
  { title: "Members", cell: (g) => known(g.members), sortBy: (g) => g.members ?? -1, kind: "number" },
];
const TOPICS = { title: "Topics", cell: (g) => clipped(g.topics.join(", ") || "–", MAX_PARTITIONS_TEXT), sortBy: (g) => g.topics.join() };
const PARTITIONS = [
  { title: "Topic", cell: (p) => link(p.topic, "topics", p.topic), sortBy: (p) => p.topic },
  { title: "Partition", cell: (p) => p.partition, sortBy: (p) => p.partition, kind: "number" },
  { title: "Lag", cell: lagText, sortBy: lagOrder, kind: "number" },
  { title: "Position", cell: position, sortBy: (p) => p.committed ?? -1, kind: "number" },
  { title: "End", cell: (p) => known(p.end), sortBy: (p) => p.end ?? -1, kind: "number" },
  { title: "Read by", cell: (p) => (p.client == null ? "–" : `${p.client} at ${p.host}`), sortBy: (p) => p.client ?? "" },
];
const MEMBERS = [
  { title: "Client", cell: (m) => m.client_id, sortBy: (m) => m.client_id },
  { title: "Host", cell: (m) => m.host, sortBy: (m) => m.host },
  { title: "Partitions", cell: (m) => clipped(m.partitions.map((each) => each.join("-")).join(", ") || "–", MAX_PARTITIONS_TEXT), sortBy: (m) => m.partitions.length },
  { title: "Member id", cell: (m) => el("code", {}, m.id), sortBy: (m) => m.id },
];

const everyGroup = (found) => [...found.groups, ...found.share_groups.map((each) => ({ ...each, isShare: true }))];
export const coordinatorWarning = (found) => (found.missing_coordinator ? warning("A coordinator is down, and its groups are missing here.") : "");

/** For the overview, from a reply of the groups route. An unknown lag comes first. */
export function furthestBehind(found, limit) {
  const groups = everyGroup(found).toSorted((a, b) => lagOrder(b) - lagOrder(a));
  const rest = groups.length > limit ? link(`All ${count(groups.length)} groups`, "groups") : "";
  return [coordinatorWarning(found), table(GROUPS, groups.slice(0, limit), "There are no groups."), rest];
}

export function groupList(signal) {
  const notes = el("div", { class: "notes" });
  const list = listing({
    name: "groups",
    columns: [...GROUPS, TOPICS],
    key: (g) => g.group,
    filterText: (g) => [g.group, ...g.topics].join(" "),
    emptyText: "There are no groups.",
  });
  poll(signal, async () => {
    const found = await get(["groups"], {}, signal);
    list.show(everyGroup(found).toSorted((a, b) => a.group.localeCompare(b.group)));
    refill(notes, coordinatorWarning(found));
  });
  return [el("h1", {}, "Groups"), el("section", { class: "card" }, notes, list.node)];
}

function notesOn(found) {
  const uncommitted = `${count(found.uncommitted_lag)} of its lag is in partitions without a commit, where every record counts as unread.`;
  return [
    ...(found.unknown_lag ?? []).map((cause) => warning(UNKNOWN_LAG[cause])),
    found.hidden_members ? warning("You may not see its members.") : "",
    found.uncommitted_lag ? quiet(uncommitted) : "",
    found.protocol === "share" ? el("p", { class: "quiet" }, "A share group's lag is what it has not settled. ", link("Queues", "queues"), " has its retries and dead letters.") : "",
  ];
}

function diagnosis({ reasons, lag }) {
  if (reasons.length) return el("ul", { class: "reasons" }, reasons.map((each) => el("li", {}, each.text)));
  return quiet(lag === 0 ? "It is not behind." : "No cause shows yet.");
}

export function groupPage(signal, group) {
  const [figures, notes, why] = [el("div", { class: "row" }), el("div", { class: "notes" }), el("div", {}, quiet("Looking…"))];
  const partitions = listing({ name: "partitions", columns: PARTITIONS, key: placeOf, filterText: (p) => `${placeOf(p)} ${p.client ?? ""}`, emptyText: "None to show." });
  const members = listing({ name: "members", columns: MEMBERS, key: (m) => m.id, filterText: (m) => `${m.client_id} ${m.host} ${m.id}`, emptyText: "None to show." });
  const refusal = el("div", { class: "notes" });
  const content = el(
    "div",
    { class: "parts" },
    figures,
    notes,
    el("div", { class: "row wide" }, card("Why it is behind", why), lagChart(signal, group)),
    card("Partitions", partitions.node),
    card("Members", members.node),
    rewind(group),
  );

  function draw(found) {
    const lag = figure("Lag", lagText(found), found.unknown_lag ? "warn" : "");
    const size = found.hidden_members ? null : found.members.length;
    refill(figures, lag, figure("State", found.state, toneOf(found.state)), figure("Members", known(size)), figure("Protocol", found.protocol));
    refill(notes, ...notesOn(found));
    partitions.show([...found.partitions, ...(found.other_partitions ?? [])].toSorted((a, b) => a.topic.localeCompare(b.topic) || a.partition - b.partition));
    members.show(found.members);
  }

  function follow(parts, show) {
    poll(signal, async () => {
      let refused = "";
      try {
        show(await get(parts, {}, signal));
      } catch (error) {
        if (!(refused = REFUSALS[error.status])) throw error;
      }
      content.hidden = Boolean(refused);
      refill(refusal, refused && warning(refused));
    });
  }
  follow(["groups", group], draw);
  follow(["groups", group, "why"], (found) => refill(why, diagnosis(found)));
  return [el("h1", {}, group), refusal, content];
}
