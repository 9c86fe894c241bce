// Calls to the schema registry, and what a page says when the registry refuses one.

import { href } from "./address.js";
import { get, untilLoaded } from "./api.js";
import { card, el } from "./dom.js";

export const getFromRegistry = (parts, query, signal) => get(["registry", ...parts], query, signal);
export const typeOf = (version) => version.schemaType ?? "AVRO";
export const versionLink = (text, subject, version) => el("a", { href: href(["schemas", subject], { version }) }, text);

const isOff = (error) => error.status === 404 && error.message.includes("serves no schema registry");

/** For `catch`: gives `value` in place of an error with this status. */
export const onStatus = (status, value) => (error) => {
  if (error.status !== status || isOff(error)) throw error;
  return value;
};

/** Fills `part` with the nodes that `load` gives, or with the reason why there are none. */
export function fillFromRegistry(signal, part, load) {
  return untilLoaded(signal, async () => {
    const nodes = await load().catch(explained);
    if (!signal.aborted) part.replaceChildren(...nodes.filter(Boolean));
  });
}

function explained(error) {
  if (isOff(error)) {
    const how = ["Install the ", el("code", {}, "registry"), " extra, and start this broker with the setting:"];
    return [card("The schema registry is off", el("p", {}, how), el("pre", {}, "schema.registry.listener=localhost:8081"))];
  }
  if (![400, 403, 404, 422].includes(error.status)) throw error;
  return [el("p", { class: "bad" }, error.status === 403 ? `You may not see this. ${error.message}` : error.message)];
}
