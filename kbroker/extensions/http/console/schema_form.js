// Checks a pasted schema against a subject, and registers it there.

import { call } from "./api.js";
import { button, clipped, el, field } from "./dom.js";
import { form } from "./forms.js";
import { stringify } from "./json.js";
import { typeOf } from "./registry.js";

const TYPES = ["AVRO", "JSON", "PROTOBUF"];
const REFERENCE = '[{"name": "Money", "subject": "money", "version": 1}]';

/** `latest` is the subject's latest version, if it has one. `onRegistered` gets a version's number. */
export function schemaForm(subject, latest, onRegistered) {
  const messages = el("ul", { class: "reasons schema-messages", hidden: "" });
  const post = (parts, body, query) => call("POST", ["registry", ...parts, "subjects", subject, "versions"], { body, query });
  const type = el("select", { name: "schemaType", "aria-label": "Type" }, TYPES.map((each) => el("option", {}, each)));
  type.value = typeOf(latest ?? {});

  async function check(body) {
    // A registration takes the latest version's metadata, which can decide what is compatible.
    const found = await post(["compatibility"], { ...body, metadata: latest?.metadata }, { verbose: true });
    messages.replaceChildren(...found.messages.map((each) => el("li", {}, readable(each))));
    messages.hidden = found.is_compatible;
    if (!found.is_compatible) throw new Error("The registry refuses this schema, for these reasons:");
    return "The schema is compatible. Nothing was registered.";
  }

  async function register(body) {
    const { id, version } = await post([], body).catch(async (error) => {
      if (error.status === 409) await check(body);
      throw error;
    });
    onRegistered(version);
    return `The schema is version ${version}, with id ${id}.`;
  }

  const fields = [
    field("Schema text", "schema", { required: "", rows: 8, spellcheck: "false" }, "textarea"),
    el("label", {}, "Type", type),
    field("References, as JSON", "references", { value: latest?.references ? stringify(latest.references) : "", placeholder: REFERENCE }),
    button("Check"),
    button("Register", ""),
  ];
  const node = form(fields, ({ schema, schemaType, references }, pressed) => {
    messages.hidden = true;
    if (!schema.trim()) throw new Error("Schema text is empty.");
    return (pressed === "Register" ? register : check)({ schema, schemaType, references: parsedReferences(references) });
  });
  // A verdict holds only for the text that got it.
  node.addEventListener("input", () => {
    messages.hidden = true;
    node.querySelector("output").replaceChildren();
  });
  return el("div", { class: "stack" }, node, messages);
}

/** The registry wraps its messages in Confluent's braces. One of an unknown form is shown as it is. */
function readable(message) {
  const [, description] = message.match(/^\{errorType:.\w+., description:['"](.*?)['"](?:, additionalInfo:.*)?\}$/s) ?? [];
  const [, version] = message.match(/^\{oldSchemaVersion: (\d+)\}$/) ?? [];
  const [, schema] = message.match(/^\{oldSchema: '(.*)'\}$/s) ?? [];
  const [, level] = message.match(/^\{validateFields: '\w+', compatibility: '(\w+)'\}$/) ?? [];
  if (version) return `It was compared with version ${version}.`;
  if (schema) return ["That version is ", el("code", {}, clipped(schema, 100))];
  if (level) return `The compatibility level is ${level}.`;
  return description ?? message;
}

function parsedReferences(text) {
  try {
    return [...JSON.parse(text.trim() || "[]")];
  } catch {
    throw new Error(`References must be a list such as ${REFERENCE}.`);
  }
}
