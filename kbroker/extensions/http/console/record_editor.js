// The fields in which a key, a value or a header is typed, and what is posted for them.

import { href } from "./address.js";
import { el, field } from "./dom.js";
import { parse, stringify } from "./json.js";
import { bytesOf, fromHex, fromInteger, indented, isBinary, jsonTokens, toBase64, toHex } from "./record_bytes.js";
import { choice } from "./record_search.js";

const FORMS = { text: "Text", hex: "Hex", int32: "32-bit integer", int64: "64-bit integer", null: "Null" };
const EXACT_DIGITS = 15;

const posted = (name, data) => (data ? { [`${name}_base64`]: toBase64(data) } : { [name]: null });

/** A text field would change line ends, so such text is edited as hex. */
function editable(holder, name, lineEnds) {
  const data = bytesOf(holder, name);
  if (!data) return ["null", ""];
  return isBinary(holder, name) || lineEnds.test(holder[name]) ? ["hex", toHex(data)] : ["text", holder[name]];
}

function typedBytes(form, text, title) {
  if (form === "null") return null;
  if (form === "text") return new TextEncoder().encode(text);
  return form === "hex" ? fromHex(text, title) : fromInteger(text, Number(form.slice(3)), title);
}

/** The broker reads a fraction as a double, which must not round it unseen. */
function typedJson(text, title) {
  let value;
  try {
    value = parse(text);
  } catch (error) {
    throw new Error(`${title} is not JSON: ${error.message}`);
  }
  const digits = (number) => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  const isRounded = (token) => /^-?\d+[.e]/i.test(token) && digits(token).length > EXACT_DIGITS && digits(token) !== digits(String(Number(token)));
  const rounded = jsonTokens(text).find(isRounded);
  if (rounded) throw new Error(`${title} has ${rounded}, which would be rounded. Put a decimal in quotes, or give fewer digits.`);
  return value;
}

function typing(title, [form, text], forms, rows) {
  const [box, as] = [rows ? field(title, "", { rows, spellcheck: false }, "textarea") : field(title, ""), choice(`${title} as`, "", forms)];
  const [input, select] = [box.lastChild, as.lastChild];
  [input.value, select.value] = [text, form];
  input.addEventListener("input", () => select.value === "null" && (select.value = "text"));
  select.addEventListener("change", () => select.value === "null" && (input.value = ""));
  return { box, as, input, select };
}

function schemaFields(title, subjects, schema) {
  const names = Object.fromEntries([...new Set([...subjects, schema.subject])].map((each) => [each, each]));
  const subject = subjects.length ? choice(`${title} subject`, "", names) : field(`${title} subject`, "");
  const version = field(`${title} schema version`, "", { type: "number", min: 1, placeholder: "latest", value: schema.version ?? "" });
  const message = field(`${title} message (Protobuf)`, "", { placeholder: schema.needsMessage ? "" : "the first" });
  const page = el("a", {}, "See the schema");
  const point = () => (page.href = href(["schemas", subject.lastChild.value]));
  subject.lastChild.value = schema.subject;
  subject.addEventListener("change", () => {
    version.lastChild.value = "";
    point();
  });
  point();
  function read() {
    const [name, number, type] = [subject, version, message].map((each) => each.lastChild.value);
    if (schema.needsMessage && name === schema.subject && !type) throw new Error(`Fill in "${title} message": the record may not be of the schema's first message.`);
    return { subject: name, version: number ? Number(number) : undefined, message: type || undefined };
  }
  return { node: el("div", { class: "record-fields" }, subject, version, message, page), read };
}

/** `read` gives fields of the posted record, and of the request. What is not edited keeps the bytes of `original`. */
export function partEditor({ title, name, rows, subjects, schema, original }) {
  let start = [subjects.includes(schema.subject) ? "schema" : name === "key" ? "null" : "text", ""];
  if (original) start = schema.version ? ["schema", indented(stringify(original[`${name}_decoded`]))] : editable(original, name, /\r/);
  const { box, as, input, select } = typing(title, start, { ...FORMS, schema: "JSON, by a schema" }, rows);
  const bySchema = schemaFields(title, subjects, schema);
  const node = el("div", { class: "record-fields" }, box, as, bySchema.node);
  const state = () => JSON.stringify([...node.querySelectorAll("input, select, textarea")].map((each) => each.value));
  const [unedited, reveal] = [state(), () => (bySchema.node.hidden = select.value !== "schema")];
  select.addEventListener("change", reveal);
  reveal();
  function read() {
    if (original && state() === unedited) return [posted(name, bytesOf(original, name)), {}];
    if (select.value !== "schema") return [posted(name, typedBytes(select.value, input.value, title)), {}];
    return [{ [name]: null, [`${name}_decoded`]: typedJson(input.value, title) }, { [`${name}_schema`]: bySchema.read() }];
  }
  return { node, read };
}

export function headerEditor(originals) {
  const [list, readers] = [el("div", { class: "record-fields" }), new Set()];
  const adding = el("button", { type: "button", onclick: () => add({ key: "", value: "" }).focus() }, "Add a header");
  function add(header) {
    const named = field("Header name", "", { value: header.key });
    const [name, unedited] = [named.lastChild, named.lastChild.value];
    const { box, as, input, select } = typing("Header value", editable(header, "value", /[\r\n]/), FORMS);
    const row = el("div", { class: "record-fields" }, named, box, as, el("button", { type: "button", onclick: remove }, "Remove"));
    function read() {
      const stored = { key: header.key, key_base64: header.key_base64 };
      const value = posted("value", typedBytes(select.value, input.value, `The header "${name.value}"`));
      return { ...(name.value === unedited ? stored : { key: name.value }), ...value };
    }
    function remove() {
      readers.delete(read);
      row.remove();
      adding.focus();
    }
    readers.add(read);
    list.append(row);
    return name;
  }
  for (const each of originals) add(each);
  return { node: el("div", { class: "record-fields" }, list, adding), read: () => [...readers].map((read) => read()) };
}
