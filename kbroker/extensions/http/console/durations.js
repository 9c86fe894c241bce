// Lengths of time, in words.

import { count } from "./dom.js";

const UNITS = [["d", 86400000], ["h", 3600000], ["min", 60000], ["s", 1000]];

export function span(ms) {
  if (ms == null) return "–";
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? UNITS.at(-1);
  return `${count(ms / size)} ${unit}`;
}
