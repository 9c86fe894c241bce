// Share groups with their dead letters, and delay topics.

import { call, get, poll } from "./api.js";
import { card, count, el, field, link, quiet, refill } from "./dom.js";
import { span } from "./durations.js";
import { coordinatorWarning } from "./groups.js";
import { listing } from "./lists.js";
import { previewed } from "./previews.js";

function deadLetters(q) {
  if (q.dead_letters == null) return q.dead_letter_topic ? "unknown" : "–";
  return link(count(q.dead_letters) + (q.more_dead_letters ? "+" : ""), "topics", q.dead_letter_topic);
}

const topic = (name) => link(name, "topics", name);
const depth = (q) => (q.depth == null ? "unknown" : count(q.depth) + (q.more_depth ? "+" : ""));
const numbers = (title, name, cell = (row) => count(row[name])) => ({ title, cell, sortBy: (row) => row[name] ?? -1, kind: "number" });
const TOPIC = { title: "Topic", cell: (row) => topic(row.topic), sortBy: (row) => row.topic };
const PROBLEM = { title: "Problem", cell: (row) => (row.problem ? el("span", { class: "bad" }, row.problem) : "–"), sortBy: (row) => row.problem ?? "" };
const QUEUES = [
  { title: "Group", cell: (q) => link(q.group, "groups", q.group), sortBy: (q) => q.group },
  TOPIC,
  numbers("Workers", "workers"),
  numbers("Depth", "depth", depth),
  numbers("In flight", "in_flight"),
  numbers("Retrying", "retrying"),
  numbers("Oldest", "oldest_ms", (q) => span(q.oldest_ms)),
  numbers("Dead letters", "dead_letters", deadLetters),
  PROBLEM,
];
const DELAYS = [
  TOPIC,
  { title: "Target", cell: (d) => (d.target ? topic(d.target) : "–"), sortBy: (d) => d.target },
  numbers("Waiting", "waiting"),
  numbers("Next due", "next_due_ms", (d) => (d.next_due_ms == null ? "–" : el("time", {}, new Date(d.next_due_ms).toLocaleString("sv")))),
  PROBLEM,
];

const totalOf = (outcome) => Object.values(outcome.topics).reduce((sum, each) => sum + each, 0);

async function previewRedrive({ group }) {
  const redrive = (body) => call("POST", ["queues", group, "redrive"], { body });
  const plan = await redrive({});
  const nodes = Object.entries(plan.topics).map(([name, each]) => el("p", {}, `${count(each)} would go back to `, topic(name), "."));
  if (plan.lost) nodes.push(el("p", { class: "warn" }, `${count(plan.lost)} have no copy, and their records are gone.`));
  if (!nodes.length) return { nodes: [quiet("There is nothing to send back.")] };
  return { nodes, apply: async () => `${count(totalOf(await redrive({ letters: plan.letters, execute: true })))} sent back.` };
}

export function queueList(signal) {
  const notes = el("div", { class: "notes" });
  const queues = listing({ name: "queues", columns: QUEUES, key: (q) => `${q.topic} ${q.group}`, filterText: (q) => `${q.group} ${q.topic}`, emptyText: "There are no share groups." });
  const delays = listing({ name: "delays", columns: DELAYS, key: (d) => d.topic, filterText: (d) => `${d.topic} ${d.target}`, emptyText: "No topic has delay.target.topic." });
  poll(signal, async () => {
    const found = await get(["queues"], {}, signal);
    queues.show(found.queues);
    delays.show(found.delays);
    const hidden = found.hidden_groups ? el("p", { class: "warn" }, `You may not see all queues of ${found.hidden_groups.join(", ")}.`) : "";
    refill(notes, coordinatorWarning(found), hidden);
  });
  const redrive = previewed([field("Share group", "group", { required: "" })], "Send back", previewRedrive);
  return [
    el("h1", {}, "Queues"),
    card("Share groups", notes, queues.node),
    card("Delayed records", delays.node),
    card("Send dead letters back", quiet("They are written to their topics again, where every group sees them."), ...redrive),
  ];
}
