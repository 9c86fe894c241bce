// The page's address, which is `#/section/name?query`.

import { numberText } from "./json.js";

/** A list gives its name several times. An empty value is left out. */
export function searchOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const given = pairs.filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, numberText(value)]))}` : "";
}

const path = () => location.hash.split("?")[0] || "#/";
const withoutFalse = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value !== false));

export function pathParts() {
  try {
    return path().split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export const query = () => Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, "")));
export const href = (parts, values = {}) => `#/${parts.map(encodeURIComponent).join("/")}${searchOf(withoutFalse(values))}`;

/** Does not redraw the page. A value that is empty or false removes its key. */
export function setQuery(changes, { replace = false } = {}) {
  const address = path() + searchOf(withoutFalse({ ...query(), ...changes }));
  if (address === (location.hash || "#/")) return;
  if (replace) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
}
