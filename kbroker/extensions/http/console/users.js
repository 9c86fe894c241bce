// The users that have a stored password.

import { accessList, agreed, lacking } from "./access_list.js";
import { rowActions } from "./actions.js";
import { button, card, field, quiet } from "./dom.js";
import { form } from "./forms.js";

const SECRET = { type: "password", required: "", autocomplete: "new-password" };

export function userCards(signal, access) {
  const [actions, readOnly] = [rowActions(), lacking(access, "alter", "change users")];
  async function remove(user) {
    const question = `Delete the user ${user}? Its ACLs stay, and so do the connections that it has open.`;
    if (!(await agreed(["users", "delete"], { user }, question, { always: true }))) return null;
    await list.change(["users", "delete"], { user });
    return `Deleted ${user}.`;
  }
  const list = accessList(signal, "users", lacking(access, "describe", "see the users"), {
    columns: [
      { title: "User", cell: (u) => u.user, sortBy: (u) => u.user },
      { title: "Mechanisms", cell: (u) => u.mechanisms.join(", ") },
      ...(readOnly ? [] : [{ title: "Action", cell: (u) => actions.button("Delete", u.user, () => remove(u.user)) }]),
    ],
    key: (u) => u.user,
    filterText: (u) => u.user,
    emptyText: "No user has a stored password.",
  });
  const fields = [field("User", "user", { required: "" }), field("Password", "password", SECRET), field("Password again", "again", SECRET)];
  const setting = form([...fields, button("Set password")], async ({ user, password, again }) => {
    if (password !== again) throw new Error("The two passwords differ.");
    if (user !== user.trim()) throw new Error("The user's name begins or ends with a space.");
    if (!(await agreed(["users"], { user }, `Set the password of ${user}?`))) return null;
    await list.change(["users"], { user, password });
    setting.reset();
    return `Saved the password of ${user}.`;
  });
  const others = quiet("Users from the broker's settings, from certificates and from tokens are not listed.");
  return [card("Add a user, or change a password", readOnly ?? setting), card("Users", actions.node, list.node, others)];
}
