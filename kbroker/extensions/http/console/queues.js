// Share groups with their dead letters, and delay topics.
import { call, get, poll } from "./api.js";
import { button, card, count, el, field, form, link, quiet, refill, table } from "./dom.js";

const UNITS = [["d", 86400000], ["h", 3600000], ["min", 60000], ["s", 1000]];

function span(ms) {
  if (ms == null) return "–";
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? UNITS.at(-1);
  return `${count(ms / size)} ${unit}`;
}

const topic = (name) => link(name, "topics", name);
const PROBLEM = ["Problem", (row) => (row.problem ? el("span", { class: "bad" }, row.problem) : "–")];
const QUEUES = [
  ["Group", (q) => q.group],
  ["Topic", (q) => topic(q.topic)],
  ["Workers", (q) => count(q.workers), "number"],
  ["Depth", (q) => count(q.depth), "number"],
  ["In flight", (q) => count(q.in_flight), "number"],
  ["Retrying", (q) => count(q.retrying), "number"],
  ["Oldest", (q) => span(q.oldest_ms), "number"],
  ["Dead letters", (q) => (q.dead_letters == null ? "–" : link(count(q.dead_letters) + (q.more_dead_letters ? "+" : ""), "topics", q.dead_letter_topic)), "number"],
  PROBLEM,
];
const DELAYS = [
  ["Topic", (d) => topic(d.topic)],
  ["Target", (d) => (d.target ? topic(d.target) : "–")],
  ["Waiting", (d) => count(d.waiting), "number"],
  ["Next due", (d) => (d.next_due_ms == null ? "–" : el("time", {}, new Date(d.next_due_ms).toLocaleString("sv")))],
  PROBLEM,
];

export function queueList(signal) {
  const [queues, delays] = [el("div"), el("div")];
  poll(signal, async () => {
    const found = await get(["queues"]);
    refill(queues, table(QUEUES, found.queues, "There are no share groups."));
    refill(delays, table(DELAYS, found.delays, "No topic has delay.target.topic."));
  });
  const fields = [field("Share group", "group", { required: "" }), button("Preview"), button("Send back", "bad")];
  const redrive = form(fields, async ({ group }, pressed) => {
    const outcome = await call("POST", ["queues", group, "redrive"], { body: { execute: pressed !== "Preview" } });
    const total = Object.values(outcome.topics).reduce((sum, each) => sum + each, 0);
    const lost = outcome.lost ? ` ${count(outcome.lost)} have no copy, and their records are gone.` : "";
    return `${count(total)} ${outcome.executed ? "sent back" : "would be sent back"}.${lost}`;
  });
  return [
    el("h1", {}, "Queues"),
    card("Share groups", queues),
    card("Delayed records", delays),
    card("Send dead letters back", quiet("They are written to their topics again, where every group sees them."), redrive),
  ];
}
