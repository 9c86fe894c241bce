// Moving a group's offsets.

import { call } from "./api.js";
import { card, count, el, field, quiet, table } from "./dom.js";
import { previewed } from "./previews.js";
import { withZone } from "./typed_times.js";

const FORMS = "earliest, latest, a span ago such as 30m, a time such as 2026-03-01 12:00, offset 120, or a shift such as -500 or +1";
const MOVES = [
  ["Partition", (m) => `${m.topic}-${m.partition}`],
  ["Old", (m) => (m.old == null ? "no commit" : count(m.old)), "number"],
  ["New", (m) => count(m.new), "number"],
  ["Change", (m) => (m.change > 0 ? "+" : "") + count(m.change), "number"],
];

function target(text) {
  if (/^[+-]\d{1,15}$/.test(text)) return { shift_by: Number(text) };
  const offset = /^offset +(\d{1,15})$/i.exec(text);
  if (offset) return { offset: Number(offset[1]) };
  return { to: /^(earliest|latest)$/i.test(text) ? text.toLowerCase() : withZone(text) };
}

function indexes(text) {
  const parts = text.split(/[ ,]+/).filter(Boolean);
  if (!parts.every((each) => /^\d{1,9}$/.test(each))) throw new Error("“Only these partitions” takes numbers, such as 0, 3.");
  return parts.map(Number);
}

export function rewind(group) {
  async function reset(body) {
    try {
      return await call("POST", ["groups", group, "reset"], { body });
    } catch (error) {
      if (error.status === 404) throw new Error("There is no such topic.");
      if (error.message.includes("is not a time")) throw new Error(`“To” takes ${FORMS}.`);
      throw error;
    }
  }

  async function preview({ to, topic, partitions }) {
    const plan = await reset({ ...target(to.trim()), topics: topic.trim() ? [topic.trim()] : [], partitions: indexes(partitions) });
    const skipped = plan.skipped?.map((each) => `${each.topic}-${each.partition}`).join(", ");
    const nodes = [
      table(MOVES, plan.partitions),
      skipped && el("p", { class: "warn" }, `It has no commit to shift in ${skipped}.`),
      plan.hidden_topics && el("p", { class: "warn" }, "It also reads topics that you may not see, where it is not moved."),
    ];
    return { nodes, apply: () => reset({ offsets: plan.partitions, execute: true }).then(() => "Done.") };
  }

  const fields = [field("To", "to", { required: "", placeholder: "30m" }), field("Only this topic", "topic"), field("Only these partitions", "partitions")];
  return card("Rewind", quiet(`Stop its members first. It can go to ${FORMS}.`), ...previewed(fields, "Rewind", preview));
}
