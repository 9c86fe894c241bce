// The quotas of users and client ids.

import { accessList, lacking } from "./access_list.js";
import { rowActions } from "./actions.js";
import { button, card, count, el, field, quiet } from "./dom.js";
import { confirmed, form } from "./forms.js";

const RATE = { type: "number", min: 1, max: Number.MAX_SAFE_INTEGER };

// A name is absent if the quota ignores it, and null if it stands for each that has no quota of its own.
const entityOf = ({ user, client_id }) => ({ user, client_id });
const nameCell = (name) => (name === undefined ? "–" : name === null ? "each (default)" : el("code", {}, name || '""'));
const nameGiven = (text) => (text.trim() === "*" ? null : text.trim() || undefined);
const rateGiven = (text) => (text ? Number(text) : undefined);

function title({ user, client_id }) {
  const part = (kind, name) => (name === undefined ? [] : [name === null ? `each ${kind} by default` : `the ${kind} "${name}"`]);
  return [...part("user", user), ...part("client id", client_id)].join(" with ");
}

const nameColumn = (title, name) => ({ title, cell: (q) => nameCell(q[name]), sortBy: (q) => q[name] ?? "" });
const rateColumn = (title, name) => ({
  title,
  cell: (q) => (q[name] == null ? "–" : `${count(q[name])} B/s`),
  sortBy: (q) => q[name],
  kind: "number",
});
const COLUMNS = [nameColumn("User", "user"), nameColumn("Client id", "client_id"), rateColumn("Produce", "produce"), rateColumn("Fetch", "fetch")];

export function quotaCards(signal, access) {
  const [actions, readOnly] = [rowActions(), lacking(access, "alter-configs", "change quotas")];
  async function remove(quota) {
    if (!(await confirmed(`Delete the quotas of ${title(quota)}?`))) return null;
    await list.change(["quotas"], { ...entityOf(quota), produce: null, fetch: null });
    return `Deleted the quotas of ${title(quota)}.`;
  }
  const removal = { title: "Action", cell: (q) => actions.button("Delete", title(q), () => remove(q)) };
  const list = accessList(signal, "quotas", lacking(access, "describe-configs", "see the quotas"), {
    columns: readOnly ? COLUMNS : [...COLUMNS, removal],
    key: (q) => JSON.stringify(entityOf(q)),
    filterText: title,
    emptyText: "There are no quotas.",
  });
  const fields = [field("User", "user"), field("Client id", "client"), field("Produce, bytes a second", "produce", RATE), field("Fetch, bytes a second", "fetch", RATE)];
  const setting = form([...fields, button("Set quota")], async ({ user, client, produce, fetch }) => {
    const quota = { user: nameGiven(user), client_id: nameGiven(client), produce: rateGiven(produce), fetch: rateGiven(fetch) };
    await list.change(["quotas"], quota);
    return `Saved the quota of ${title(quota)}.`;
  });
  const hint = quiet("A rate holds on each broker, and one that you leave empty stays as it is. The name * is each that has no quota of its own.");
  return [card("Set a quota", ...(readOnly ? [readOnly] : [hint, setting])), card("Quotas", actions.node, list.node)];
}
