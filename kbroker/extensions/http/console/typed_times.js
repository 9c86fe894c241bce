// Times as people type and read them, in the browser's zone.

import { FieldError } from "./forms.js";

const UNITS_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const SPAN = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)$/;
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d[\d:.]*) ?(Z|[+-]\d\d:?\d\d)?)?$/;

// The broker would read a time without a zone in its own.
export const withZone = (text) => (/^\d{4}-\d\d-\d\d[T ][\d:.]+$/.test(text) ? new Date(text).toISOString() : text);

export function localTime(ms) {
  const time = new Date(Number(ms.rawJSON ?? ms));
  return Number.isNaN(time.getTime()) ? "out of range" : `${time.toLocaleString("sv")}.${String(time.getMilliseconds()).padStart(3, "0")}`;
}

export function epochMs(text, title) {
  const [span, date] = [text.match(SPAN), text.match(DATE)];
  let ms = text === "now" ? Date.now() : /^(0|\d{9,15})$/.test(text) ? Number(text) : NaN;
  if (span) ms = Math.max(0, Math.round(Date.now() - span[1] * UNITS_MS[span[2]]));
  // `Date` takes 30 February for a day in March.
  if (date && new Date(date[1]).toJSON()?.startsWith(date[1])) ms = Date.parse(`${date[1]}T${date[2] ?? "00:00"}${date[3] ?? ""}`);
  if (Number.isNaN(ms)) throw new FieldError(`${title} is not a time. Give a span ago, such as 5m or 2h, or a time such as 2026-03-01 12:00.`);
  return ms;
}
