// Moves of partitions between brokers: their progress, and starting and cancelling one.

import { paragraphs, rowActions } from "./actions.js";
import { call } from "./api.js";
import { button, bytes, el, field, link, quiet } from "./dom.js";
import { confirmed, form } from "./forms.js";
import { listing } from "./lists.js";

export const place = (p) => `${p.topic}-${p.partition}`;
export const PARTITION = {
  title: "Partition",
  cell: (p) => link(place(p), "topics", p.topic, "partitions"),
  sortBy: place,
  kind: "name",
};

function progress(move) {
  if (move.copies.every((copy) => copy.in_sync)) return "It waits for enough of the replicas that stay to be in sync.";
  return el("div", {}, move.copies.map((copy) => el("p", {}, `Broker ${copy.broker}: `, ...copied(copy, move.bytes))));
}

function copied(copy, whole) {
  if (copy.in_sync) return ["in sync"];
  if (copy.bytes == null || whole == null) return [el("span", { class: "warn" }, "unknown")];
  return [`${bytes(copy.bytes)} of ${bytes(whole)} `, el("progress", { value: copy.bytes, max: whole || 1 })];
}

async function cancel(move) {
  const question = `Cancel the move of ${place(move)}? It stays on brokers ${move.old.join(", ")}, and the new copies are deleted.`;
  if (!(await confirmed(question))) return null;
  await call("POST", ["moves", "cancel"], { body: { topic: move.topic, partition: move.partition } });
  return `Cancelled the move of ${place(move)}.`;
}

export function moveList() {
  const [actions, unknown] = [rowActions(), quiet("It is unknown which partitions are moving.")];
  let mayAlter = false;
  const list = listing({
    name: "moves",
    columns: [
      PARTITION,
      { title: "From", cell: (move) => move.old.join(", "), kind: "unbroken" },
      { title: "To", cell: (move) => move.new.join(", "), kind: "unbroken" },
      { title: "Progress", cell: progress },
      { title: "Action", cell: (move) => (mayAlter ? actions.button("Cancel", `the move of ${place(move)}`, () => cancel(move)) : "–") },
    ],
    key: place,
    filterText: place,
    emptyText: "No partition is moving.",
  });
  unknown.hidden = true;
  function show({ moves, may_alter }) {
    mayAlter = may_alter;
    [list.node.hidden, unknown.hidden] = [moves == null, moves != null];
    list.show(moves ?? []);
  }
  return { nodes: [actions.node, unknown, list.node], show };
}

export function moveForm() {
  const fields = [
    field("Topic", "topic", { required: "" }),
    field("Partition", "partition", { type: "number", min: 0, required: "" }),
    field("To brokers, the preferred leader first", "brokers", { required: "", placeholder: "2, 3, 1" }),
  ];
  return form([...fields, button("Move")], async ({ topic, partition, brokers }) => {
    const ids = brokers.trim().split(/[\s,]+/);
    if (!ids.every((id) => /^\d{1,10}$/.test(id))) throw new Error("Give the brokers as numbers, such as 2, 3, 1.");
    const body = { topic: topic.trim(), partition: Number(partition), replicas: ids.map(Number) };
    const plan = await call("POST", ["moves"], { body: { ...body, dry_run: true } });
    const question = `Move ${place(plan)} from brokers ${plan.old.join(", ")} to ${plan.new.join(", ")}?`;
    if (!(await confirmed(paragraphs(question, plan.warnings, "It is copied at full speed, unless a throttle is set.")))) return null;
    await call("POST", ["moves"], { body });
    return `Began to move ${place(plan)}.`;
  });
}
