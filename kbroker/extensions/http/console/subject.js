// One subject: a version of it, its difference from another, and a form for the next.

import { href, query, setQuery } from "./address.js";
import { badge, card, copyButton, el, quiet, table } from "./dom.js";
import { stringify } from "./json.js";
import { fillFromRegistry, getFromRegistry, onStatus, typeOf, versionLink } from "./registry.js";
import { schemaForm } from "./schema_form.js";
import { difference, indented } from "./schema_text.js";

export function subjectPage(signal, ...nameParts) {
  const subject = nameParts.join("/"); // A typed address may leave its slashes unencoded.
  const [content, versionsPart] = [el("div", { class: "stack" }), el("div", { class: "stack" })];
  const read = (parts, query) => getFromRegistry(["subjects", subject, "versions", ...parts], query, signal);
  let drawing = new AbortController();

  async function versionCards() {
    const [signed, config] = await Promise.all([
      read([], { deleted: true, deletedAsNegative: true }).catch(onStatus(404, [])),
      getFromRegistry(["config", subject], { defaultToGlobal: true }, signal).catch(onStatus(403, null)),
    ]);
    if (!signed.length) return [quiet("This subject has no versions.")];
    const numbers = signed.map((each) => `${Math.abs(each)}`);
    const version = query().version ?? `${signed.findLast((each) => each > 0) ?? numbers.at(-1)}`;
    const from = query().from ?? numbers[numbers.indexOf(version) - 1] ?? numbers[1];
    const load = (number) => (numbers.includes(number) ? read([number], { deleted: true }) : null);
    const [shown, earlier] = await Promise.all([load(version), load(from)]);
    const missing = (number) => [el("p", { class: "bad" }, `There is no version ${number}.`)];
    const versionChoice = choice("Version", "version", signed, version, (version) => choose({ version }));
    const fromChoice = choice("Compare with version", "from", signed, from, (from) => choose({ version, from }));
    return [
      card("Schema", versionChoice, ...(shown ? details(shown, config) : missing(version))),
      shown && from && card("Difference", fromChoice, ...(earlier ? difference(earlier, shown) : missing(from))),
    ];
  }

  async function choose(changes) {
    const focused = versionsPart.contains(document.activeElement) && document.activeElement.name;
    setQuery(changes);
    drawing.abort();
    drawing = new AbortController();
    await fillFromRegistry(AbortSignal.any([signal, drawing.signal]), versionsPart, versionCards);
    if (focused) versionsPart.querySelector(`[name=${focused}]`)?.focus({ preventScroll: true });
  }

  fillFromRegistry(signal, content, async () => {
    const [latest, cards] = await Promise.all([read(["latest"]).catch(onStatus(404, null)), versionCards()]);
    versionsPart.replaceChildren(...cards.filter(Boolean));
    const next = schemaForm(subject, latest, (version) => signal.aborted || choose({ version, from: "" }));
    return [versionsPart, card("Check or register a schema", next)];
  });
  return [el("h1", {}, subject), content];
}

/** A deleted version's number is negative in `signed`. */
function choice(title, name, signed, chosen, onChoice) {
  const options = signed.map((each) => el("option", { value: Math.abs(each) }, each > 0 ? `${each}` : `${-each} (deleted)`));
  const select = el("select", { name, "aria-label": title, onchange: () => onChoice(select.value) }, options.reverse());
  select.value = chosen;
  return el("label", {}, title, select);
}

function details(version, config) {
  const text = indented(version);
  const facts = {
    Type: typeOf(version),
    Id: el("a", { href: href(["schemas"], { id: version.id }) }, `${version.id}`),
    Compatibility: config?.compatibilityLevel ?? "You may not see it.",
  };
  const fact = ([title, value]) => el("div", {}, el("dt", { class: "quiet" }, title), el("dd", {}, value));
  const folded = (title, value) => value && el("details", {}, el("summary", {}, title), el("pre", {}, stringify(value, 2)));
  return [
    el("dl", { class: "schema-facts" }, Object.entries(facts).map(fact)),
    version.deleted && el("p", {}, badge("deleted", "warn"), " Records with this id can still be read."),
    el("pre", { class: "schema", tabindex: 0 }, text),
    el("div", {}, copyButton(() => text)),
    version.references && references(version),
    folded("Metadata", version.metadata),
    folded("Rules", version.ruleSet),
  ];
}

/** A reference that names no context is in that of its own subject. */
function references(version) {
  const context = version.subject.match(/^:\.[^:]*:/)?.[0] ?? "";
  const target = ({ subject }) => (subject.startsWith(":.") ? subject : context + subject);
  const columns = [
    ["Reference", (each) => each.name],
    ["Subject", (each) => versionLink(target(each), target(each), each.version)],
    ["Version", (each) => `${each.version}`, "number"],
  ];
  return table(columns, version.references, "");
}
