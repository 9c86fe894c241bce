// Charts of the broker's last hour, and topics' present rates.

import { get, poll } from "./api.js";
import { chart } from "./chart.js";

const PAUSE_MS = 5000;
const REFUSALS = { 403: "You may not see this.", 404: "It does not exist." };

function notesOn(found, things) {
  if (found.values.length) {
    return [
      found.filtered && `Only the ${things} that you may see are counted.`,
      found.untracked && `There are more ${things} than the broker tracks, so some may be missing.`,
      found.hidden_topics && "Some groups read topics that you may not see.",
    ];
  }
  if (found.hidden_topics) return ["Its history is not shown, as it reads topics that you may not see."];
  if (found.untracked) return [`It is not tracked: the broker keeps no history of internal ${things}, or of more than a fixed number.`];
  return [`There is no sample yet. The broker takes one every ${found.step_ms / 1000} s.`];
}

function historyChart(signal, { node, show }, route, query, things) {
  async function look() {
    try {
      const found = await get(["history", route], query, signal);
      show(found, notesOn(found, things));
    } catch (error) {
      if (!REFUSALS[error.status]) throw error;
      show({ values: [] }, [REFUSALS[error.status]]);
    }
  }
  poll(signal, look, PAUSE_MS);
  return node;
}

/** Of the whole cluster, unless a topic is given. */
export function throughputChart(signal, topic) {
  return historyChart(signal, chart("Records written per second", "good"), "throughput", { topic }, "topics");
}

/** Of all groups, unless one is given. */
export function lagChart(signal, group) {
  return historyChart(signal, chart(group ? "Lag over time" : "Lag of all groups", "warn"), "lag", { group }, "groups");
}

/** Returns a function that gives each topic its `rate`, from how far it got since the last call. */
export function rateMeter() {
  let [earlier, then] = [new Map(), 0];
  return (topics) => {
    const seconds = (performance.now() - then) / 1000;
    for (const each of topics) {
      const before = earlier.get(each.topic);
      each.rate = before == null || each.written == null ? null : Math.max(0, each.written - before) / seconds;
    }
    [earlier, then] = [new Map(topics.map((each) => [each.topic, each.written])), performance.now()];
    return topics;
  };
}
