// Open transactions, the partitions that they hold back, and aborting one.

import { notice, paragraphs, rowActions } from "./actions.js";
import { call, get, poll } from "./api.js";
import { badge, card, count, el, link, quiet, refill } from "./dom.js";
import { span } from "./durations.js";
import { confirmed } from "./forms.js";
import { numberText } from "./json.js";
import { listing } from "./lists.js";

const MAX_LINES = 5;
const TONES = { Ongoing: "good", Hanging: "bad" };
const place = (p) => `${p.topic}-${p.partition}`;
const producer = (t) => `${numberText(t.producer_id)}, epoch ${t.producer_epoch}`;
const title = (t) => t.transactional_id ?? `producer ${producer(t)}`;
const canBeAborted = (t) => t.state === "Hanging" || (t.state === "Ongoing" && t.transactional_id != null);

function effect(p) {
  if (p.holds_back == null) return el("span", { class: "warn" }, "unknown: no leader answers");
  if (p.holds_back) return el("span", { class: "warn" }, `held back at ${count(p.last_stable_offset)} of ${count(p.end)}`);
  return el("span", { class: "quiet" }, p.first_offset == null ? "no open records" : `open from ${count(p.first_offset)}`);
}

function partitionLines({ partitions }) {
  const heldFirst = partitions.toSorted((a, b) => (a.holds_back === false) - (b.holds_back === false));
  const lines = heldFirst.map((p) => el("p", {}, link(place(p), "topics", p.topic), " ", effect(p)));
  const rest = lines.splice(MAX_LINES);
  return el("div", {}, lines, rest.length > 0 && el("details", {}, el("summary", {}, `${count(rest.length)} more`), rest));
}

const COLUMNS = [
  {
    title: "Transactional id",
    cell: (t) => t.transactional_id ?? el("span", { class: "quiet" }, t.started_ms == null ? "unknown" : "hidden from you"),
    sortBy: (t) => t.transactional_id,
    kind: "name",
  },
  { title: "Producer", cell: producer, kind: "unbroken" },
  { title: "State", cell: (t) => badge(t.state, TONES[t.state] ?? "warn"), sortBy: (t) => t.state },
  { title: "Age", cell: (t) => `${t.started_ms == null ? "at least " : ""}${span(t.age_ms)}`, sortBy: (t) => t.age_ms, kind: "number" },
  { title: "Timeout", cell: (t) => span(t.timeout_ms), kind: "number" },
  { title: "Partitions", cell: partitionLines, kind: "places" },
];

function question(t) {
  const effects = "Its records stay hidden from read_committed consumers for good, and those consumers go on.";
  if (t.state === "Hanging") {
    const places = t.partitions.map((p) => `${place(p)} from offset ${count(p.first_offset)}`).join(", ");
    const doubt = "No coordinator knows its outcome. If its commit was lost here, records that it committed elsewhere stay committed.";
    return paragraphs(`Abort the hanging transaction of ${title(t)}, in ${places}?`, effects, doubt);
  }
  const began = new Date(t.started_ms).toLocaleString();
  const fencing = "It is aborted in all its partitions, and its producer is fenced. If it has ended meanwhile, nothing is aborted.";
  return paragraphs(`Abort the transaction of ${title(t)} that began at ${began}?`, effects, fencing);
}

async function abort(t) {
  if (!(await confirmed(question(t)))) return null;
  const { producer_id, producer_epoch, transactional_id, started_ms } = t;
  const targets = t.state === "Hanging"
    ? t.partitions.map(({ topic, partition, first_offset }) => ({ topic, partition, first_offset }))
    : [{ transactional_id, started_ms }];
  for (const target of targets) {
    await call("POST", ["transactions", "abort"], { body: { producer_id, producer_epoch, ...target } });
  }
  return `Aborted the transaction of ${title(t)}.`;
}

export function transactionList(signal) {
  const [actions, notices, rights] = [rowActions(), el("div", { class: "stack" }), el("div")];
  let mayAbort = false;
  const identity = (t) => `${title(t)}, ${t.started_ms == null ? `offset ${t.partitions[0].first_offset}` : new Date(t.started_ms).toISOString()}`;
  const abortion = (t) => (mayAbort && canBeAborted(t) ? actions.button("Abort", identity(t), () => abort(t)) : "–");
  const list = listing({
    name: "transactions",
    columns: [...COLUMNS, { title: "Action", cell: abortion }],
    key: identity,
    filterText: (t) => [title(t), t.state, ...t.partitions.map(place)].join(" "),
    emptyText: "No open transaction was found.",
  });
  poll(signal, async () => {
    const found = await get(["transactions"], {}, signal);
    mayAbort = found.may_alter;
    refill(notices, ...found.unknown.map((text) => notice(text)));
    refill(rights, mayAbort ? "" : quiet("You may not abort a transaction. That takes the right alter on the cluster."));
    list.show(found.transactions);
  });
  const meaning = quiet(
    "A read_committed consumer stops where a partition is held back. An ongoing transaction is aborted at its timeout, and a prepared one is decided already. A hanging one is known to no coordinator, and stays until it is aborted.",
  );
  return [el("h1", {}, "Transactions"), notices, card("Open transactions", meaning, actions.node, list.node, rights)];
}
