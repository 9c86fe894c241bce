// A line over time, with its axes. An unknown value is a gap, and a lower bound is dashed.

import { el } from "./dom.js";

const SPANS_MS = [4, 10, 20, 60].map((minutes) => minutes * 60000);
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const exact = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
const clock = (ms, timeStyle) => new Date(ms).toLocaleTimeString("sv", { timeStyle });
const textOf = (point) => (point.value == null ? "unknown" : `${point.isPartial ? "≥ " : ""}${exact(point.value)}`);

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** A round number, whose half is round too. */
function axisTop(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, highest)));
  return [2, 4, 6, 8, 10].map((each) => each * power).find((each) => each >= highest);
}

/** Parts the points into runs of one kind: "gap", "partial" or "whole". */
function runsOf(points) {
  const runs = [];
  for (const point of points) {
    const kind = point.value == null ? "gap" : point.isPartial ? "partial" : "whole";
    if (runs.at(-1)?.kind !== kind) runs.push({ kind, points: [] });
    runs.at(-1).points.push(point);
  }
  return runs;
}

function shapesOf({ kind, points }, stepWidth) {
  const [left, right] = [points[0].x, points.at(-1).x];
  if (kind === "gap") return [shape("rect", { class: kind, x: left - stepWidth / 2, width: right - left + stepWidth, y: 0, height: 100 })];
  // The first point stands twice, so that a run of one shows as a dot.
  const path = [points[0], ...points].map(({ x, y }) => `${x},${y}`).join(" ");
  const line = shape("polyline", { class: kind, points: path });
  return kind === "whole" ? [shape("polygon", { points: `${left},100 ${path} ${right},100` }), line] : [line];
}

/** `show` takes a reply of a history route, and sentences to stand under the chart. */
export function chart(title, tone) {
  const picture = shape("svg", { class: `chart ${tone}`, viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  const [reading, when, note] = [el("strong", { class: tone }, "–"), el("span", { class: "quiet" }), el("p", { class: "quiet" })];
  const [heights, times] = [el("div", { class: "heights" }), el("div", { class: "times" })];
  const heading = el("div", { class: "spread" }, el("h2", {}, title), el("span", { class: "reading" }, when, reading));
  const plot = el("div", { class: "plot" }, heights, picture, times);
  let [points, pointerX] = [[], null];

  function read() {
    const point = pointerX == null ? points.at(-1) : (points.find((each) => each.x >= pointerX) ?? points.at(-1));
    when.textContent = point ? clock(point.ms, "medium") : "";
    reading.textContent = point ? textOf(point) : "–";
  }

  function follow(event) {
    const box = picture.getBoundingClientRect();
    pointerX = event.type === "pointerleave" ? null : (100 * (event.clientX - box.left)) / box.width;
    read();
  }
  picture.addEventListener("pointermove", follow);
  picture.addEventListener("pointerleave", follow);

  function show({ values, partial = [], end_ms: endMs, step_ms: stepMs }, notes) {
    const spanMs = SPANS_MS.find((each) => each >= values.length * stepMs) ?? SPANS_MS.at(-1);
    const [top, bounds] = [axisTop(Math.max(0, ...values)), new Set(partial)];
    points = values.map((value, index) => {
      const ageMs = (values.length - 1 - index) * stepMs;
      return { value, isPartial: bounds.has(index), ms: endMs - ageMs, x: 100 - (100 * ageMs) / spanMs, y: 100 - (100 * value) / top };
    });
    const grid = [0, 50, 100].map((y) => shape("line", { x1: 0, x2: 100, y1: y, y2: y }));
    picture.replaceChildren(...grid, ...runsOf(points).flatMap((run) => shapesOf(run, (100 * stepMs) / spanMs)));
    heights.replaceChildren(...[top, top / 2, 0].map((each) => el("span", {}, compact(each))));
    times.replaceChildren(...(points.length ? [spanMs, spanMs / 2, 0] : []).map((ageMs) => el("span", {}, clock(endMs - ageMs, "short"))));
    const legend = [values.includes(null) && "Shaded: unknown.", partial.length && "Dashed: at least this, as a part is unknown."];
    note.textContent = [...notes, ...legend].filter(Boolean).join(" ");
    read();
  }

  return { node: el("section", { class: "card" }, heading, plot, note), show };
}
