// Channels, and one channel's history and members.

import { href, query } from "./address.js";
import { call, get, poll } from "./api.js";
import { button, card, clipped, count, el, field, link, quiet, refill, table } from "./dom.js";
import { form } from "./forms.js";
import { parse, stringify } from "./json.js";
import { listing } from "./lists.js";
import { narrowedByPrefix } from "./name_prefix.js";

const PAGE_SIZE = 50;
const MAX_MEMBERS = 10_000;
const SHOWN_CHARS = 500;

const time = (ms) => (ms == null ? "–" : el("time", {}, new Date(ms).toLocaleString("sv")));
const json = (value) => el("code", {}, clipped(stringify(value), SHOWN_CHARS));
const counted = (title, name) => ({ title, cell: (c) => count(c[name]), sortBy: (c) => c[name], kind: "number" });
const CHANNELS = [
  { title: "Channel", cell: (c) => link(c.channel, "channels", c.channel), sortBy: (c) => c.channel },
  counted("Offset", "offset"),
  counted("In history", "history"),
  counted("Members", "members"),
  { title: "Last publication", cell: (c) => time(c.last_ms), sortBy: (c) => c.last_ms ?? 0 },
];
const MEMBERS = [
  { title: "User", cell: (m) => m.user || "–", sortBy: (m) => m.user },
  { title: "Client", cell: (m) => m.client, sortBy: (m) => m.client },
  { title: "Info", cell: (m) => el("code", {}, stringify(m.info)) },
];

export function channelList(signal) {
  const name = (each) => each.channel;
  const list = listing({ name: "channels", columns: CHANNELS, key: name, filterText: name, emptyText: "There are no channels that you may see." });
  const load = async (prefix, limit) => (await get(["channels"], { prefix, limit }, signal)).channels;
  const narrowed = narrowedByPrefix({ load, show: list.show, which: "last used channels" });
  poll(signal, narrowed.look);
  return [el("h1", {}, "Channels"), card("Last used", narrowed.node, list.node)];
}

export function channelPage(signal, name) {
  const [history, members] = [historyOf(name, signal), membersOf(name, signal)];
  const refusal = el("p", { class: "bad", hidden: "" });
  const cards = [card("Publications", history.node), card("Members", members.node)];
  async function look() {
    try {
      await Promise.all([history.look(), members.look()]);
      refusal.hidden = true;
    } catch (error) {
      if (![400, 403].includes(error.status)) throw error;
      refusal.textContent = error.status === 403 ? "You may not read this channel's publications and members." : error.message;
      refusal.hidden = false;
    }
    for (const each of cards) each.hidden = !refusal.hidden;
  }
  poll(signal, look);
  // If this look fails, the publication stands all the same, and the next poll reports the failure.
  return [el("h1", {}, name), refusal, card("Publish", publishForm(name, () => look().catch(() => {}))), ...cards];
}

function historyOf(name, signal) {
  const [place, rows, { before }] = [el("div"), el("div"), query()];
  const read = (query) => call("GET", ["channels", name, "history"], { query, signal, parse });
  let dataCells = new Map();

  async function look() {
    const [page, start] = await Promise.all([read({ reverse: true, limit: PAGE_SIZE, since: before }), read({ limit: 1 })]);
    refill(place, placeInHistory(name, page, start.publications[0]?.offset, before));
    const keyOf = (publication) => `${page.epoch}:${publication.offset}`;
    if (rows.hasChildNodes() && `${page.publications.map(keyOf)}` === `${[...dataCells.keys()]}`) return;
    // Cells are kept, so that data which the reader has unfolded stays so.
    dataCells = new Map(page.publications.map((each) => [keyOf(each), dataCells.get(keyOf(each)) ?? json(each.data)]));
    const columns = [
      ["Offset", (p) => count(p.offset), "number"],
      ["Data", (p) => dataCells.get(keyOf(p)), "channel-data"],
      ["Time", (p) => time(p.time_ms)],
      ["User", (p) => p.user ?? "–"],
      ["Tag", (p) => p.tag ?? "–"],
    ];
    const focused = document.activeElement;
    rows.replaceChildren(table(columns, page.publications, before ? "The history no longer reaches back to here." : "Its history is empty."));
    if (rows.contains(focused)) focused.focus({ preventScroll: true });
  }
  return { node: el("div", { class: "stack" }, place, rows), look };
}

function placeInHistory(name, { publications, epoch, offset: newest, lost }, oldest, before) {
  const [last, first] = [publications[0]?.offset, publications.at(-1)?.offset];
  const to = (text, offset) => el("a", { href: href(["channels", name], offset <= newest ? { before: `${epoch}:${offset}` } : {}) }, text);
  return el(
    "div",
    { class: "inline" },
    lost && el("p", { class: "warn" }, "The channel has begun anew since this address was made."),
    first && quiet(`Offsets ${count(first)} to ${count(last)}. The history has ${count(oldest)} to ${count(newest)}.`),
    before && to("Newest", Infinity),
    last < newest && to("Newer", last + 1 + PAGE_SIZE),
    first > oldest && to("Older", first),
  );
}

function membersOf(name, signal) {
  const filterText = (each) => `${each.user} ${each.client}`;
  const list = listing({ name: "members", columns: MEMBERS, key: (each) => each.client, filterText, emptyText: "Nobody is subscribed." });
  const sign = el("p", { class: "warn", hidden: "" });
  async function look() {
    const present = await call("GET", ["channels", name, "presence"], { query: { limit: MAX_MEMBERS }, signal, parse });
    list.show(present.members);
    sign.textContent = `The broker lists only ${count(MAX_MEMBERS)} of the ${count(present.count)} members.`;
    sign.hidden = present.count <= MAX_MEMBERS;
  }
  return { node: el("div", { class: "stack" }, sign, list.node), look };
}

function publishForm(name, onPublished) {
  let unconfirmed = {}; // It may have been stored, so another try of the same text takes its key.
  return form([field("Data, as JSON", "text", { required: "", rows: 2 }, "textarea"), button("Publish")], async ({ text }) => {
    if (unconfirmed.text !== text) unconfirmed = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const body = { data: parsedData(text), idempotency_key: unconfirmed.key };
    const { offset } = await call("POST", ["channels", name], { body }).catch((error) => {
      throw new Error(error.status === 403 ? "You may not publish to this channel." : error.message.replace(/^data:/, "Data:"));
    });
    unconfirmed = {};
    onPublished();
    return `Published at offset ${offset}.`;
  });
}

function parsedData(text) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`Data is not JSON. Put text in double quotes. (${error.message})`);
  }
}
