// A schema's text as people read it, and the difference between two versions.

import { count, el, quiet } from "./dom.js";
import { stringify } from "./json.js";
import { diffLines, MAX_EDITS } from "./line_diff.js";

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const MAX_INDENT = 40;
const CONTEXT_LINES = 3;
const LINES_AT_ONCE = 1000;
const BESIDE_TEXT = { schemaType: "type", references: "references", metadata: "metadata", ruleSet: "rules" };

/** Only the space between tokens changes. Parsing would reorder keys that look like numbers. */
export function indented({ schema, schemaType }) {
  if (schemaType === "PROTOBUF" || !/^\s*[{[]/.test(schema)) return schema.trimEnd();
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, MAX_INDENT)))}`;
  function spaced(token) {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token;
  }
  return schema.match(TOKENS).map(spaced).join("");
}

export function difference(before, after) {
  const { lines, isMinimal } = diffLines(indented(before).split("\n"), indented(after).split("\n"));
  const [removed, added] = ["-", "+"].map((sign) => lines.filter((line) => line.sign === sign).length);
  const others = Object.keys(BESIDE_TEXT).filter((name) => stringify(before[name] ?? null) !== stringify(after[name] ?? null));
  const summary = removed + added ? `Lines removed (-): ${count(removed)}. Lines added (+): ${count(added)}.` : "The text is the same.";
  return [
    quiet(`From version ${before.version} to version ${after.version}. ${summary}`),
    !isMinimal && el("p", { class: "warn" }, `Over ${count(MAX_EDITS)} lines differ, so both versions are shown whole.`),
    others.length > 0 && el("p", { class: "warn" }, `They differ in their ${others.map((name) => BESIDE_TEXT[name]).join(" and ")}.`),
    removed + added > 0 && el("pre", { class: "diff", tabindex: 0 }, inPortions(folded(lines))),
  ].filter(Boolean);
}

/** Puts each run of lines that are far from any change into an array of its own. */
function folded(lines) {
  const rows = [];
  for (const [at, line] of lines.entries()) {
    const near = lines.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1);
    if (near.some(({ sign }) => sign !== " ")) rows.push(line);
    else if (Array.isArray(rows.at(-1))) rows.at(-1).push(line);
    else rows.push([line]);
  }
  return rows.map((row) => (row.length === 1 ? row[0] : row));
}

function inPortions(rows) {
  const rest = rows.slice(LINES_AT_ONCE);
  const nodes = rows.slice(0, LINES_AT_ONCE).map(rowOf);
  return rest.length ? [...nodes, unfolder(`Show more (${count(rest.flat().length)} lines are left)`, rest)] : nodes;
}

function rowOf(row) {
  if (Array.isArray(row)) return unfolder(`Show ${count(row.length)} unchanged lines`, row);
  return el({ "-": "del", "+": "ins", " ": "span" }[row.sign], {}, `${row.sign} ${row.text}`);
}

function unfolder(text, rows) {
  function onclick({ target }) {
    target.parentElement.focus({ preventScroll: true });
    target.replaceWith(...inPortions(rows));
  }
  return el("button", { type: "button", onclick }, text);
}
