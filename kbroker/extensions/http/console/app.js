// Shows the page that the address names, and keeps the choice of light or dark.

import { accessPage } from "./access.js";
import { pathParts } from "./address.js";
import { ping, poll, showTrouble, token } from "./api.js";
import { brokerList, brokerPage } from "./brokers.js";
import { channelList, channelPage } from "./channels.js";
import { groupList, groupPage } from "./groups.js";
import { loginPage } from "./login.js";
import { overview } from "./overview.js";
import { queueList } from "./queues.js";
import { schemaList } from "./schemas.js";
import { subjectPage } from "./subject.js";
import { topicList, topicPage } from "./topics.js";
import { transactionList } from "./transactions.js";

// Each section's list, and its page for one thing. A page is `(signal, ...pathParts) => Node[]`, and has an h1.
const PAGES = new Map([
  ["topics", [topicList, topicPage]],
  ["groups", [groupList, groupPage]],
  ["queues", [queueList]],
  ["schemas", [schemaList, subjectPage]],
  ["channels", [channelList, channelPage]],
  ["transactions", [transactionList]],
  ["brokers", [brokerList, brokerPage]],
  ["access", [accessPage]],
]);

const main = document.querySelector("main");
const [logOut, apiLink] = [document.getElementById("log-out"), document.getElementById("api")];
let leaving = new AbortController();
let isLoggingIn = false;

function replacePage(page) {
  leaving.abort();
  leaving = new AbortController();
  showTrouble("");
  main.replaceChildren(...page(leaving.signal).filter(Boolean));
  document.title = `${main.querySelector("h1").textContent} · kbroker`;
  logOut.hidden = !token.get();
  apiLink.hidden = isLoggingIn || !logOut.hidden; // A link cannot carry the token.
}

function show() {
  const [section = "", ...parts] = pathParts();
  const [list, detail = list] = PAGES.get(section) ?? [overview];
  isLoggingIn = false;
  replacePage((signal) => (parts[0] ? detail : list)(signal, ...parts));
  for (const each of document.querySelectorAll("header nav a")) {
    each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
  }
}

function askForToken(refusal) {
  if (isLoggingIn) return;
  isLoggingIn = true;
  replacePage(() => loginPage(refusal, show));
  main.querySelector("input").focus();
}

addEventListener("hashchange", () => {
  show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("tokenneeded", (event) => askForToken(event.detail));
logOut.addEventListener("click", () => {
  token.remove();
  askForToken(null);
});

const root = document.documentElement.dataset;
root.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
});

poll(new AbortController().signal, ping); // So that a page that asks nothing also warns of a silent broker.
show();
