// The ACLs.

import { accessList, agreed, lacking } from "./access_list.js";
import { rowActions } from "./actions.js";
import { badge, button, card, el, field, quiet } from "./dom.js";
import { form } from "./forms.js";

const CONFIGS = ["describe-configs", "alter-configs"];
const ON_TOPIC = ["read", "write", "describe", "create", "delete", "alter", ...CONFIGS, "all"];
const OPERATIONS = {
  topic: ON_TOPIC,
  group: ["read", "describe", "delete", ...CONFIGS, "all"],
  cluster: ["describe", "alter", "create", ...CONFIGS, "cluster-action", "idempotent-write", "all"],
  "transactional-id": ["write", "describe", "all"],
  channel: ON_TOPIC,
  subject: ["read", "write", "describe", "delete", ...CONFIGS, "all"],
};

function target({ resource, name, pattern }) {
  if (resource === "cluster") return "the cluster";
  if (pattern === "prefixed") return `each ${resource} that begins with "${name}"`;
  if (name !== "*") return `the ${resource} "${name}"`;
  return resource === "topic" ? "every topic, channel and subject" : `every ${resource}`;
}

function sentence(acl) {
  const who = acl.principal === "User:*" ? "every user" : acl.principal;
  return `${acl.permission} ${who} ${acl.operation} on ${target(acl)}, from ${acl.host === "*" ? "any host" : acl.host}`;
}

const column = (title, name, cell = (acl) => acl[name]) => ({ title, cell, sortBy: (acl) => acl[name] });
const COLUMNS = [
  column("Principal", "principal"),
  column("Permission", "permission", (acl) => badge(acl.permission, acl.permission === "allow" ? "good" : "bad")),
  column("Operation", "operation"),
  column("Resource", "resource"),
  column("Name", "name", (acl) => el("code", {}, acl.name)),
  column("Match", "pattern"),
  column("Host", "host"),
];

const options = (values) => values.map((value) => el("option", {}, value));
const choice = (title, name, values) => field(title, name, { "aria-label": title }, "select", options(values));

function addition(list) {
  const resource = choice("Resource", "resource", Object.keys(OPERATIONS));
  const operation = choice("Operation", "operation", ON_TOPIC);
  const naming = [field("Name", "name", { required: "", placeholder: "* is all" }), choice("Match", "pattern", ["literal", "prefixed"])];
  resource.addEventListener("change", ({ target: { value } }) => {
    const chosen = operation.control.value;
    operation.control.replaceChildren(...options(OPERATIONS[value]));
    if (OPERATIONS[value].includes(chosen)) operation.control.value = chosen;
    for (const each of naming) each.control.disabled = value === "cluster";
  });
  const user = field("User", "user", { required: "", placeholder: "* is every user" });
  const host = field("Host", "host", { required: "", value: "*" });
  const fields = [user, choice("Permission", "permission", ["allow", "deny"]), resource, ...naming, operation, host];
  return form([...fields, button("Add ACL")], async ({ user, name = "", host, ...chosen }) => {
    const acl = { ...chosen, principal: `User:${user.trim().replace(/^User:/, "")}`, name: name.trim(), host: host.trim() };
    if (!(await agreed(["acls"], acl, `Add this ACL: ${sentence(acl)}?`))) return null;
    await list.change(["acls"], acl);
    return `Added: ${sentence(acl)}.`;
  });
}

export function aclCards(signal, access) {
  if (!access.has_acls) return [card("ACLs", quiet("While ACLs are off, none is in force, and none can be listed or added."))];
  const [actions, readOnly] = [rowActions(), lacking(access, "alter", "change ACLs")];
  async function remove(acl) {
    const question = `Delete exactly this one ACL, and no other: ${sentence(acl)}?`;
    if (!(await agreed(["acls", "delete"], acl, question, { always: true }))) return null;
    await list.change(["acls", "delete"], acl);
    return `Deleted: ${sentence(acl)}.`;
  }
  const removal = { title: "Action", cell: (acl) => actions.button("Delete", sentence(acl), () => remove(acl)) };
  const list = accessList(signal, "acls", lacking(access, "describe", "see the ACLs"), {
    columns: readOnly ? COLUMNS : [...COLUMNS, removal],
    key: (acl) => JSON.stringify(acl),
    filterText: (acl) => Object.values(acl).join(" "),
    emptyText: "There are no ACLs.",
  });
  const rules = quiet("A deny beats any allow. No ACL applies to a super user.");
  return [card("Add an ACL", readOnly ?? addition(list)), card("ACLs", actions.node, list.node, rules)];
}
