// The bytes of a key, a value or a header, and their forms as text.

import { FieldError } from "./forms.js";

const CONTROLS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
const JSON_TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/gs;
const MAX_INDENT = 40;

/** `name` is "key" or "value". Returns null for a null one. */
export function bytesOf(holder, name) {
  const [encoded, text] = [holder[`${name}_base64`], holder[name]];
  if (encoded != null) return Uint8Array.from(atob(encoded), (char) => char.charCodeAt(0));
  return text == null ? null : new TextEncoder().encode(text);
}

export const headersOf = (record) => record.header_list ?? Object.entries(record.headers).map(([key, value]) => ({ key, value }));

/** Integers and Avro are often valid UTF-8, but they are not text. */
export function isBinary(holder, name) {
  const text = holder[name] ?? "";
  return `${name}_base64` in holder || text.includes("\0") || (text.match(CONTROLS)?.length ?? 0) * 5 > text.length;
}

export const toBase64 = (data) => btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(""));
export const toHex = (data, gap = " ") => Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join(gap);

export function fromHex(text, title) {
  const digits = text.replace(/\s/g, "").replace(/^0x/i, "");
  if (digits.length % 2 || /[^0-9a-f]/i.test(digits)) throw new FieldError(`${title} is not hex. Give two digits for each byte, such as 00 2a.`);
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** As Kafka's IntegerSerializer and LongSerializer write it. */
export function fromInteger(text, bits, title) {
  const number = /^-?\d+$/.test(text.trim()) ? BigInt(text) : null;
  if (number === null || BigInt.asIntN(bits, number) !== number) throw new FieldError(`${title} is not a ${bits}-bit integer.`);
  return fromHex(BigInt.asUintN(bits, number).toString(16).padStart(bits / 4, "0"));
}

export function asInteger(data) {
  return data.length === 4 || data.length === 8 ? BigInt.asIntN(data.length * 8, BigInt(`0x${toHex(data, "")}`)) : null;
}

export function hexDump(data, width) {
  const lines = [];
  for (let start = 0; start < data.length; start += width) {
    const row = data.subarray(start, start + width);
    const letters = Array.from(row, (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${start.toString(16).padStart(4, "0")}  ${toHex(row).padEnd(width * 3)}${letters}`);
  }
  return lines.join("\n");
}

export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export const jsonTokens = (text) => text.match(JSON_TOKENS);

/** Changes only the white space. Parsing would reorder numeric names and drop repeated ones. */
export function indented(text) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  function spaced(token) {
    const step = "{[".includes(token) ? 1 : "}]".includes(token) ? -1 : 0;
    depth += step;
    if (step > 0 || token === ",") return token + newLine();
    if (step < 0) return newLine() + token;
    return token === ":" ? ": " : token;
  }
  return jsonTokens(text).map(spaced).join("");
}
