// Redraws a part of a page, and keeps the reader's place in it.

const STOPS = "a, button, summary, input, select, textarea, [tabindex]";
const OPENED = "details[open] > summary, button[aria-expanded=true]";

/** In a table, a control is known by its row and column, since its text may be a figure that changes. */
function describe(control) {
  const cell = control.closest("td");
  if (cell) return [control.tagName, cell.parentNode.dataset.key ?? cell.parentNode.cells[0].textContent, cell.cellIndex];
  return [control.tagName, control.dataset.key ?? control.getAttribute("href") ?? (control.name || control.ariaLabel || control.textContent)];
}

function controlsByIdentity(part) {
  const [found, repeats] = [new Map(), new Map()];
  for (const control of part.querySelectorAll(STOPS)) {
    const description = JSON.stringify(describe(control));
    repeats.set(description, (repeats.get(description) ?? 0) + 1);
    found.set(description + repeats.get(description), control);
  }
  return found;
}

/** Opens in `fresh` what the reader has opened in `old`. */
export function reopen(old, fresh) {
  if (!old.querySelector(OPENED)) return;
  const before = controlsByIdentity(old);
  for (const [identity, control] of controlsByIdentity(fresh)) {
    if (!before.get(identity)?.matches(OPENED)) continue;
    if (control.matches("summary")) control.parentNode.open = true;
    else if (control.ariaExpanded === "false") control.click();
  }
}

/** After `change`, the keyboard's focus is on the same control, wherever that now is. */
export function keepingFocus(part, change) {
  const focused = document.activeElement;
  const held = part.contains(focused) && [...controlsByIdentity(part)].find(([, control]) => control === focused);
  change();
  if (held && document.activeElement !== focused) controlsByIdentity(part).get(held[0])?.focus({ preventScroll: true });
}

export function refill(part, ...children) {
  const scrollers = () => [...part.querySelectorAll(".scroll, pre")];
  const positions = scrollers().map((each) => [each.scrollLeft, each.scrollTop]);
  keepingFocus(part, () => {
    const fresh = part.cloneNode(false);
    fresh.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
    reopen(part, fresh);
    if (fresh.isEqualNode(part)) return;
    part.replaceChildren(...fresh.childNodes);
    scrollers().forEach((each, index) => each.scrollTo(...(positions[index] ?? [0, 0])));
  });
}
