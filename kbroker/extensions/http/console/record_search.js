// The fields of a search, as they stand in the form, in the address and in a request.

import { el, field } from "./dom.js";
import { FieldError } from "./forms.js";
import { fromHex, fromInteger, toHex } from "./record_bytes.js";
import { epochMs, localTime } from "./typed_times.js";

const NAMES = ["key", "key_as", "value", "value_as", "header", "field", "from", "to", "partition", "offset", "order"];

export const choice = (title, name, options) => field(title, name, { "aria-label": title }, "select", Object.entries(options).map(([value, text]) => el("option", { value }, text)));

/** Its times become moments, so that it means the same on every page, later, and in another zone. */
export function settled(values) {
  const search = Object.fromEntries(NAMES.map((name) => [name, values[name] ?? ""]));
  const moment = (text, title) => text.trim() && new Date(epochMs(text.trim(), title)).toISOString();
  return { ...search, from: moment(search.from, "From"), to: moment(search.to, "To") };
}

export const isOldestFirst = (search) => (search.order ? search.order === "oldest" : Boolean(search.from || search.offset));

function bytesParameter(search, name, title) {
  const [text, form] = [search[name], search[`${name}_as`]];
  if (!text || !form) return { [name]: text };
  const data = form === "hex" ? fromHex(text, title) : fromInteger(text, form === "int32" ? 32 : 64, title);
  if (!data.length) throw new FieldError(`${title} has no hex digits.`);
  return { [`${name}_hex`]: toHex(data, "") };
}

export function parametersOf(search) {
  const { header, field, from, to, partition, offset } = search;
  return { ...bytesParameter(search, "key", "Key"), ...bytesParameter(search, "value", "Value"), header, field, from, to, partition, offset };
}

export function searchFields(given) {
  const forms = { "": "Text", hex: "Hex", int32: "32-bit integer", int64: "64-bit integer" };
  const labels = [
    field("Key", "key", { type: "search" }),
    choice("Key as", "key_as", forms),
    field("Value contains", "value", { type: "search" }),
    choice("Value as", "value_as", forms),
    field("Header", "header", { placeholder: "name=value" }),
    field("Field", "field", { placeholder: "customer.id=4711" }),
    field("From", "from", { placeholder: "2h, or a time" }),
    field("To", "to", { placeholder: "now" }),
    field("Partition", "partition", { inputmode: "numeric", placeholder: "all" }),
    field("From offset", "offset", { inputmode: "numeric" }),
    choice("Order", "order", { "": "Automatic", newest: "Newest first", oldest: "Oldest first" }),
    field("Id", "id", { placeholder: "partition:offset" }),
  ];
  const inputs = labels.map((each) => each.lastChild);
  for (const input of inputs) {
    const text = given[input.name] ?? "";
    const isMoment = ["from", "to"].includes(input.name) && text.endsWith("Z") && Date.parse(text);
    input.value = isMoment ? localTime(Date.parse(text)) : text;
  }
  return { node: el("div", { class: "record-search" }, labels), values: () => Object.fromEntries(inputs.map((each) => [each.name, each.value])) };
}
