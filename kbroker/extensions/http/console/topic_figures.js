// The figures of topics, marked where they lack some partitions.

import { badge, bytes, count, el, link } from "./dom.js";

const sum = (items, name) => items.reduce((total, each) => total + each[name], 0);

function marked(text, missing, partitions) {
  if (!missing) return text;
  return missing === partitions ? "–" : `≥ ${text}`;
}

export const storedBytes = (topics) => marked(bytes(sum(topics, "bytes")), sum(topics, "unmeasured"), sum(topics, "partitions"));

/** Says why figures are marked. It is empty if none is. */
export function whatIsMissing(topics) {
  const [offline, unmeasured] = [sum(topics, "offline"), sum(topics, "unmeasured")];
  const records = offline ? `Record counts lack the partitions without a leader (${count(offline)}). ` : "";
  const cause = "their brokers are down, or you may not describe the cluster";
  return records + (unmeasured ? `Sizes lack some partitions (${count(unmeasured)}): ${cause}.` : "");
}

const name = (t) => el("div", { class: "inline name" }, link(t.topic, "topics", t.topic), t.offline > 0 && badge(`${count(t.offline)} offline`, "bad"));

export const TOPIC_COLUMNS = [
  { title: "Topic", cell: name, sortBy: (t) => t.topic },
  { title: "Partitions", cell: (t) => count(t.partitions), sortBy: (t) => t.partitions, kind: "number" },
  { title: "Records", cell: (t) => marked(count(t.offsets), t.offline, t.partitions), sortBy: (t) => t.offsets, kind: "number" },
  { title: "Size", cell: (t) => storedBytes([t]), sortBy: (t) => t.bytes, kind: "number" },
  { title: "Per second", cell: (t) => count(t.rate), sortBy: (t) => t.rate, kind: "number" },
];
