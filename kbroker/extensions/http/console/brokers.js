// The brokers, their replicas, and the partitions that need attention.

import { notice } from "./actions.js";
import { call, get, poll } from "./api.js";
import { badge, button, bytes, card, count, el, figure, link, quiet, refill, table } from "./dom.js";
import { form } from "./forms.js";
import { listing } from "./lists.js";
import { moveForm, moveList, PARTITION, place } from "./moves.js";

const STATE_TONES = { up: "good", silent: "warn", down: "bad" };
const size = (value) => (value == null ? "unknown" : bytes(value));

const BROKERS = [
  ["Broker", (b) => link(`Broker ${b.broker}`, "brokers", b.broker), "unbroken"],
  ["State", (b) => el("span", {}, badge(b.state, STATE_TONES[b.state]), b.is_controller && " controller")],
  ["Address", (b) => el("code", {}, b.address)],
  ["Rack", (b) => b.rack ?? "–"],
  ["Leaders", (b) => count(b.leaders), "number"],
  ["Replicas", (b) => count(b.replicas), "number"],
  ["Out of sync", (b) => count(b.out_of_sync), "number"],
  ["Stored", (b) => size(b.bytes), "number"],
  ["Disk free", (b) => size(b.free_bytes), "number"],
];
const PARTITIONS = [
  PARTITION,
  {
    title: "State",
    cell: (p) => badge(p.problem ?? "in sync", p.problem === "offline" ? "bad" : p.problem ? "warn" : "good"),
    sortBy: (p) => p.problem ?? "",
  },
  { title: "Leader", cell: (p) => p.leader ?? "none", sortBy: (p) => p.leader },
  { title: "Replicas", cell: (p) => p.replicas.join(", "), kind: "unbroken" },
  { title: "Out of sync", cell: (p) => p.out_of_sync.join(", ") || "–", kind: "unbroken" },
  { title: "Size", cell: (p) => size(p.bytes), sortBy: (p) => p.bytes, kind: "number" },
];

function partitionList(emptyText) {
  return listing({ name: "partitions", columns: PARTITIONS, key: place, filterText: (p) => `${place(p)} ${p.problem ?? ""}`, emptyText });
}

function figures({ brokers, partitions, moves }) {
  const up = brokers.filter((each) => each.state === "up").length;
  const troubled = (title, problem, tone) => {
    const found = partitions.filter((each) => each.problem === problem).length;
    return figure(title, count(found), found ? tone : "");
  };
  return [
    figure("Brokers up", `${up} of ${brokers.length}`, up < brokers.length ? "warn" : ""),
    troubled("Offline partitions", "offline", "bad"),
    troubled("Under-replicated", "under-replicated", "warn"),
    figure("Moving", moves ? count(moves.length) : "unknown"),
  ];
}

function election() {
  return form([button("Elect preferred leaders")], async () => {
    const { elected, left } = await call("POST", ["elections"]);
    return `Leaders elected: ${count(elected)}.${left ? ` Preferred leaders that are not in sync, and were left: ${count(left)}.` : ""}`;
  });
}

export function brokerList(signal) {
  const [notices, totals, brokers] = [el("div", { class: "stack" }), el("div", { class: "row" }), el("div")];
  const [problems, moves] = [partitionList("No partition with a problem was found."), moveList()];
  const changes = el("div", { class: "stack", hidden: "" }, card("Move a partition", moveForm()), card("Leaders", quiet("A partition's first replica is its preferred leader."), election()));
  const refusal = el("p", { class: "quiet", hidden: "" }, "You may not move partitions or elect leaders. That takes the right alter on the cluster.");
  poll(signal, async () => {
    const found = await get(["brokers"], {}, signal);
    refill(notices, ...found.unknown.map((text) => notice(text)));
    refill(totals, ...figures(found));
    refill(brokers, table(BROKERS, found.brokers));
    problems.show(found.partitions);
    moves.show(found);
    [changes.hidden, refusal.hidden] = [!found.may_alter, found.may_alter];
  });
  const cards = [card("Nodes", brokers), card("Partitions that need attention", problems.node), card("Moves under way", ...moves.nodes)];
  return [el("h1", {}, "Brokers"), notices, totals, ...cards, changes, refusal];
}

export function brokerPage(signal, id) {
  const [notices, summary, replicas] = [el("div", { class: "stack" }), el("div"), partitionList("No replica was found.")];
  poll(signal, async () => {
    const found = await get(["brokers"], { broker: id }, signal);
    refill(notices, ...found.unknown.map((text) => notice(text)));
    refill(summary, table(BROKERS.slice(1), found.brokers.filter((each) => each.broker === Number(id)), "There is no such broker."));
    replicas.show(found.partitions);
  });
  return [el("h1", {}, `Broker ${id}`), notices, card("Node", summary), card("Its replicas", replicas.node)];
}
