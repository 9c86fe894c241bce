// The line under a topic's name: whether the broker validates its records, and its subjects.

import { get, untilLoaded } from "./api.js";
import { badge, el, link, refill } from "./dom.js";

const quietly = (text) => el("span", { class: "quiet" }, text);

function validation({ config, defaults }) {
  if (!config) return quietly("You may not see whether it validates schemas.");
  const settings = { ...defaults, ...config };
  const isOn = (name) => settings[name]?.trim().toLowerCase() === "true";
  const [checksKeys, decodes] = [isOn("confluent.key.schema.validation"), isOn("schema.validation.records")];
  const checksValues = isOn("confluent.value.schema.validation") || (decodes && !checksKeys);
  const parts = [checksKeys && "key", checksValues && "value"].filter(Boolean);
  if (!parts.length) return quietly("Schemas are not validated.");
  const isByRecordName = parts.some((part) => settings[`confluent.${part}.subject.name.strategy`].endsWith(".RecordNameStrategy"));
  return [
    badge(`Validates ${parts.map((part) => `${part}s`).join(" and ")}`, "good"),
    quietly(decodes ? "They must decode by their schema." : "They must name a schema of their subject."),
    isByRecordName && link("Subjects are named after records", "schemas"),
  ];
}

/** By the topic's name, or by the topic's and a record's. `orders-eu-value` is another topic's. */
const isOf = (topic, subject) => !subject.replace(/^:\.[^:]*:/, "").slice(topic.length + 1).includes("-");

async function subjectLinks(topic, signal) {
  try {
    const subjects = await get(["registry", "subjects"], { subjectPrefix: `:*:${topic}-` }, signal);
    const own = subjects.filter((each) => isOf(topic, each));
    return own.length > 0 && [quietly("Subjects:"), own.map((each) => link(each, "schemas", each))];
  } catch (error) {
    if (!error.status) throw error;
    return error.status !== 404 && quietly(`Its subjects cannot be listed: ${error.message}`); // 404: there is no registry.
  }
}

/** `show` takes the topic's description after its settings have changed. */
export function schemaLine(topic, signal) {
  const [validates, subjects] = [el("span", { class: "inline" }), el("span", { class: "inline" })];
  const show = (found) => refill(validates, validation(found));
  untilLoaded(signal, async () => {
    try {
      show(await get(["topics", topic], {}, signal));
    } catch (error) {
      if (error.status === 403 || error.status === 404) return; // The tab says so.
      throw error;
    }
    refill(subjects, await subjectLinks(topic, signal));
  });
  return { node: el("p", { class: "inline schema-line" }, validates, subjects), show };
}
