// The first page: health, throughput and lag.

import { get, poll } from "./api.js";
import { badge, card, count, el, figure, link, quiet, refill, table } from "./dom.js";
import { furthestBehind } from "./groups.js";
import { lagChart, rateMeter, throughputChart } from "./history.js";
import { listing } from "./lists.js";
import { storedBytes, TOPIC_COLUMNS, whatIsMissing } from "./topic_figures.js";

const MAX_SHOWN = 6;
// No rate is known before the second look, and idle topics tie, so the number of records decides then.
const busiestOf = (topics) => topics.toSorted((a, b) => b.rate - a.rate || b.offsets - a.offsets).slice(0, MAX_SHOWN);
const linkToAll = (items, section) => items.length > MAX_SHOWN && link(`All ${count(items.length)} ${section}`, section);
const partitionName = (p) => `${p.topic}-${p.partition}`;

const BROKERS = [
  ["Broker", (b) => b.broker],
  ["State", (b) => badge(b.state, b.state === "up" ? "good" : "bad")],
  ["Address", (b) => el("code", {}, b.address)],
  ["Rack", (b) => b.rack ?? "–"],
  ["Leaders", (b) => count(b.leaders), "number"],
  ["Replicas", (b) => count(b.replicas), "number"],
];
const PROBLEMS = [
  { title: "Partition", cell: (p) => link(partitionName(p), "topics", p.topic, "partitions"), sortBy: partitionName },
  { title: "Problem", cell: (p) => badge(p.problem, p.leader == null ? "bad" : "warn"), sortBy: (p) => p.problem },
  { title: "Replicas", cell: (p) => p.replicas.join(", ") },
  { title: "In sync", cell: (p) => p.in_sync.join(", ") },
];

function health(cluster) {
  if (cluster.problems.some((each) => each.leader == null)) return ["Partly offline", "bad"];
  const isShort = cluster.brokers.some((each) => each.state !== "up");
  return isShort || cluster.problems.length || cluster.store_problem ? ["Degraded", "warn"] : ["Healthy", "good"];
}

/** The parts that show the cluster's state. */
function clusterParts(signal) {
  const [user, state, nodes, brokers] = [quiet(""), el("div"), el("div"), el("div", { class: "stack" })];
  const troubled = listing({ name: "problems", columns: PROBLEMS, key: partitionName, filterText: (p) => `${partitionName(p)} ${p.problem}` });
  const problems = card("Partitions that need attention", troubled.node);
  user.hidden = problems.hidden = true;

  async function look() {
    const cluster = await get(["cluster"], {}, signal);
    user.hidden = cluster.user === "ANONYMOUS";
    user.textContent = `You are ${cluster.user}. Topics and groups that you may not describe are left out.`;
    refill(state, figure("Cluster", ...health(cluster)));
    refill(nodes, figure("Brokers up", `${cluster.brokers.filter((b) => b.state === "up").length} of ${cluster.brokers.length}`));
    refill(brokers, table(BROKERS, cluster.brokers), cluster.store_problem && el("p", { class: "bad" }, cluster.store_problem));
    troubled.show(cluster.problems);
    problems.hidden = !cluster.problems.length;
  }
  function forget() {
    refill(state, figure("Cluster", "Unknown", "bad"));
    refill(nodes, figure("Brokers up", "–"));
    refill(brokers, quiet("Their state is not known."));
  }
  poll(signal, look, undefined, forget);
  return { user, state, nodes, brokers, problems };
}

export function overview(signal) {
  const meter = rateMeter();
  const { user, state, nodes, brokers, problems } = clusterParts(signal);
  const [held, sizes, busiest, behind] = [el("div"), el("div"), el("div", { class: "stack" }), el("div", { class: "stack" })];
  poll(signal, async () => {
    const topics = meter((await get(["topics"], {}, signal)).topics);
    const missing = whatIsMissing(topics);
    refill(held, figure("Topics", count(topics.length)));
    refill(sizes, figure("Stored", storedBytes(topics)));
    refill(busiest, table(TOPIC_COLUMNS, busiestOf(topics), "There are no topics."), missing && quiet(missing), linkToAll(topics, "topics"));
  });
  poll(signal, async () => {
    refill(behind, ...furthestBehind(await get(["groups"], {}, signal), MAX_SHOWN));
  });
  return [
    el("h1", {}, "Overview"),
    user,
    el("div", { class: "row" }, state, nodes, held, sizes),
    el("div", { class: "row wide" }, throughputChart(signal), lagChart(signal)),
    el("div", { class: "row wide" }, card("Busiest topics", busiest), card("Groups furthest behind", behind)),
    card("Brokers", brokers),
    problems,
  ];
}
