// A line of the last few minutes.

import { count, el } from "./dom.js";

const MAX_POINTS = 90;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function chart(title, tone) {
  const points = [];
  const [area, line] = [shape("polygon", {}), shape("polyline", {})];
  const picture = shape("svg", { class: `chart ${tone}`, viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  picture.append(...[0, 50, 100].map((y) => shape("line", { x1: 0, x2: 100, y1: y, y2: y })), area, line);
  const [latest, span, top] = [el("strong", { class: tone }, "–"), el("span"), el("span")];
  const node = el(
    "section",
    { class: "card" },
    el("div", { class: "spread" }, el("h2", {}, title), latest),
    picture,
    el("div", { class: "spread quiet" }, span, top),
  );

  function add(value) {
    points.push([performance.now(), value]);
    points.splice(0, points.length - MAX_POINTS);
    const [began, highest] = [points[0][0], Math.max(...points.map(([, each]) => each))];
    const spanMs = points.at(-1)[0] - began;
    const path = points.map(([at, each]) => `${(100 * (at - began)) / (spanMs || 1)},${100 - (90 * each) / (highest || 1)}`);
    line.setAttribute("points", path.join(" "));
    area.setAttribute("points", `0,100 ${path.join(" ")} ${spanMs ? 100 : 0},100`);
    latest.textContent = count(value);
    span.textContent = `last ${count(spanMs / 1000)} s`;
    top.textContent = `highest ${count(highest)}`;
  }

  return { node, add };
}

/** Returns a function that gives each topic its `rate`, from how far it got since the last call. */
export function rateMeter() {
  let [earlier, then] = [new Map(), 0];
  return (topics) => {
    const seconds = (performance.now() - then) / 1000;
    for (const each of topics) {
      const before = earlier.get(each.topic);
      each.rate = before == null || each.written == null ? null : Math.max(0, each.written - before) / seconds;
    }
    [earlier, then] = [new Map(topics.map((each) => [each.topic, each.written])), performance.now()];
    return topics;
  };
}
