// Channels, and one channel's members and history.
import { call, get, poll } from "./api.js";
import { button, card, count, el, field, form, link, refill, table } from "./dom.js";

const time = (ms) => (ms == null ? "–" : el("time", {}, new Date(ms).toLocaleString("sv")));
const json = (value) => el("code", {}, JSON.stringify(value).slice(0, 500));
const CHANNELS = [
  ["Channel", (c) => link(c.channel, "channels", c.channel)],
  ["Offset", (c) => count(c.offset), "number"],
  ["In history", (c) => count(c.history), "number"],
  ["Members", (c) => count(c.members), "number"],
  ["Last publication", (c) => time(c.last_ms)],
];
const PUBLICATIONS = [
  ["Offset", (p) => count(p.offset), "number"],
  ["Time", (p) => time(p.time_ms)],
  ["User", (p) => p.user ?? "–"],
  ["Tag", (p) => p.tag ?? "–"],
  ["Data", (p) => json(p.data)],
];
const MEMBERS = [
  ["User", (m) => m.user || "–"],
  ["Client", (m) => m.client],
  ["Info", (m) => json(m.info)],
];

export function channelList(signal) {
  const [list, filter] = [el("div"), field("Name starts with", "prefix", { oninput: () => look().catch(() => {}) })];
  async function look() {
    const { channels } = await get(["channels"], { prefix: filter.lastChild.value });
    refill(list, table(CHANNELS, channels, "There are no such channels."));
  }
  poll(signal, look);
  return [el("h1", {}, "Channels"), card("The 100 last used", filter, list)];
}

export function channelPage(signal, name) {
  const [history, members] = [el("div"), el("div")];
  async function look() {
    const { publications } = await get(["channels", name, "history"], { reverse: true, limit: 50 });
    refill(history, table(PUBLICATIONS, publications, "Its history is empty."));
    const present = await get(["channels", name, "presence"], { limit: 100 });
    refill(members, table(MEMBERS, present.members, "Nobody is subscribed."));
  }
  poll(signal, look);
  const publish = form([field("Data, as JSON", "data", { required: "" }), button("Publish")], async ({ data }) => {
    const { offset } = await call("POST", ["channels", name], { body: { data: JSON.parse(data) } });
    await look();
    return `Published at offset ${offset}.`;
  });
  return [el("h1", {}, name), card("Newest publications", history), card("Members", members), card("Publish", publish)];
}
