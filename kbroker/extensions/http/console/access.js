// Users, ACLs and quotas, under notices that say how far they protect the broker.

import { aclCards } from "./acls.js";
import { notice } from "./actions.js";
import { get, poll } from "./api.js";
import { el, link, quiet } from "./dom.js";
import { quotaCards } from "./quotas.js";
import { userCards } from "./users.js";

const TABS = new Map([
  ["users", ["Users", userCards]],
  ["acls", ["ACLs", aclCards]],
  ["quotas", ["Quotas", quotaCards]],
]);

function* gaps(access) {
  if (!access.has_logins) {
    yield "Logins are off. Nobody is asked for a password, and every client is the user ANONYMOUS.";
  } else {
    if (access.open_listeners?.length) {
      yield `These listeners need no login, and their clients are the user ANONYMOUS: ${access.open_listeners.join(", ")}.`;
    }
    if (!access.takes_passwords) yield "No listener takes passwords, so users log in only with a certificate or a token.";
  }
  if (!access.has_acls) {
    yield "ACLs are off. Every client may do anything, until the broker is started with authorizer.class.name.";
  }
  if (access.allows_unlisted) yield "Allow-all is on. Whatever no ACL names is open to every user.";
}

export function accessPage(signal, tab) {
  const chosen = TABS.has(tab) ? tab : "users";
  const tabs = [...TABS].map(([name, [title]]) => {
    const each = link(title, "access", name);
    if (name === chosen) each.setAttribute("aria-current", "page");
    return each;
  });
  const content = el("div", { class: "stack" });
  let [shown, redrawn] = ["", new AbortController()];
  poll(signal, async () => {
    const access = await get(["access"], {}, signal);
    if (JSON.stringify(access) === shown) return;
    redrawn.abort();
    [shown, redrawn] = [JSON.stringify(access), new AbortController()];
    content.replaceChildren(
      ...[...gaps(access)].map((text) => notice(text)),
      quiet(`You are ${access.user}${access.is_super_user ? ", a super user" : ""}.`),
      ...TABS.get(chosen)[1](AbortSignal.any([signal, redrawn.signal]), access),
    );
  });
  return [el("h1", {}, "Access"), el("nav", { "aria-label": "Access" }, tabs), content];
}
