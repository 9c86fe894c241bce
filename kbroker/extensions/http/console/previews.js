// A change in two steps. The second does what the first showed, once, and any edit voids it.

import { button, el, quiet } from "./dom.js";
import { form } from "./forms.js";

/** `preview` gets the fields' values, and returns `nodes` to show and perhaps `apply`. */
export function previewed(fields, actionText, preview) {
  const shown = el("div", { class: "preview" });
  let edits = 0;

  function confirmation(apply) {
    const go = button(actionText, "bad");
    return form([go], async () => {
      go.disabled = asking.inert = true;
      try {
        return await apply();
      } catch (error) {
        throw error.status >= 500 ? new Error(`${error.message}. It may have been done all the same: preview again to see.`) : error;
      } finally {
        asking.inert = false;
      }
    });
  }

  const asking = form([...fields, button("Preview")], async (values) => {
    const editsBefore = edits;
    shown.replaceChildren();
    const { nodes, apply } = await preview(values);
    if (edits === editsBefore) shown.replaceChildren(...nodes.filter(Boolean), apply ? confirmation(apply) : "");
  });
  asking.addEventListener("input", () => {
    edits++;
    if (shown.hasChildNodes()) shown.replaceChildren(quiet("The form has changed. Preview again."));
  });
  return [asking, shown];
}
