// Shows the page that the address names, and keeps the choice of light or dark.

import { showTrouble } from "./api.js";
import { channelList, channelPage } from "./channels.js";
import { groupList, groupPage } from "./groups.js";
import { overview } from "./overview.js";
import { queueList } from "./queues.js";
import { topicList, topicPage } from "./topics.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function partsOfAddress() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

function show() {
  leaving.abort();
  leaving = new AbortController();
  showTrouble("");
  const [section = "", name, ...rest] = partsOfAddress();
  let page = overview;
  if (section === "topics") page = name ? topicPage : topicList;
  if (section === "groups") page = name ? groupPage : groupList;
  if (section === "queues") page = queueList;
  if (section === "channels") page = name ? channelPage : channelList;
  main.replaceChildren(...page(leaving.signal, name, ...rest));
  document.title = `${main.querySelector("h1").textContent} · kbroker`;
  for (const each of document.querySelectorAll("header nav a")) {
    each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
  }
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});

const root = document.documentElement.dataset;
root.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
});
show();
