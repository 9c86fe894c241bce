// The first page: health, throughput and lag.

import { get, poll } from "./api.js";
import { chart, rateMeter } from "./chart.js";
import { badge, bytes, card, count, el, figure, refill, table } from "./dom.js";
import { groupTable } from "./groups.js";
import { topicTable } from "./topics.js";

const MAX_SHOWN = 6;
const sum = (items, name) => items.reduce((total, each) => total + (each[name] ?? 0), 0);
const most = (items, name) => items.toSorted((a, b) => b[name] - a[name]).slice(0, MAX_SHOWN);

const BROKERS = [
  ["Broker", (b) => b.broker],
  ["State", (b) => badge(b.state, b.state === "up" ? "good" : "bad")],
  ["Address", (b) => el("code", {}, b.address)],
  ["Rack", (b) => b.rack ?? "–"],
  ["Leaders", (b) => count(b.leaders), "number"],
  ["Replicas", (b) => count(b.replicas), "number"],
];
const PROBLEMS = [
  ["Partition", (p) => `${p.topic}-${p.partition}`],
  ["Problem", (p) => badge(p.problem, p.leader == null ? "bad" : "warn")],
  ["Replicas", (p) => p.replicas.join(", ")],
  ["In sync", (p) => p.in_sync.join(", ")],
];

function health(cluster) {
  if (cluster.problems.some((each) => each.leader == null)) return ["Partly offline", "bad"];
  const isShort = cluster.brokers.some((each) => each.state !== "up");
  return isShort || cluster.problems.length || cluster.store_problem ? ["Degraded", "warn"] : ["Healthy", "good"];
}

export function overview(signal) {
  const [writes, lag, meter] = [chart("Records written per second", "good"), chart("Lag of all groups", "warn"), rateMeter()];
  const [state, sizes, brokers, busiest, behind] = [el("div"), el("div"), el("div"), el("div"), el("div")];
  const [nodes, held] = [el("div"), el("div")];
  poll(signal, async () => {
    const cluster = await get(["cluster"]);
    refill(state, figure("Cluster", ...health(cluster)));
    refill(nodes, figure("Brokers up", `${cluster.brokers.filter((b) => b.state === "up").length} of ${cluster.brokers.length}`));
    refill(
      brokers,
      table(BROKERS, cluster.brokers),
      cluster.problems.length ? table(PROBLEMS, cluster.problems.slice(0, 50)) : "",
      el("p", { class: "bad" }, cluster.store_problem),
    );
  });
  poll(signal, async () => {
    const topics = meter((await get(["topics"])).topics);
    if (topics.some((each) => each.rate != null)) writes.add(sum(topics, "rate"));
    refill(held, figure("Topics", count(topics.length)));
    refill(sizes, figure("Stored", bytes(sum(topics, "bytes"))));
    refill(busiest, topicTable(most(topics, "rate")));
  });
  poll(signal, async () => {
    const { groups } = await get(["groups"]);
    lag.add(sum(groups, "lag"));
    refill(behind, groupTable(most(groups, "lag")));
  });
  return [
    el("h1", {}, "Overview"),
    el("div", { class: "row" }, state, nodes, held, sizes),
    el("div", { class: "row wide" }, writes.node, lag.node),
    el("div", { class: "row wide" }, card("Busiest topics", busiest), card("Groups furthest behind", behind)),
    card("Brokers", brokers),
  ];
}
