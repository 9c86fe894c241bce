// The live tail: the newest records that match the form as it is now.

import { poll } from "./api.js";
import { count, el } from "./dom.js";
import { outcomeOf, readRecords } from "./record_api.js";
import { parametersOf, settled } from "./record_search.js";
import { noteRow, omissions, recordRow, recordTable } from "./record_table.js";

const [PER_LOOK, MAX_ROWS, PAUSE_MS] = [100, 200, 500];

/** `onSearch` hears of each search that the tail starts. Returns a function that gives its cursor. */
export function followTail({ topic, signal, values, list, status, onSearch }) {
  let tail = {};

  function start(typed) {
    const search = settled(JSON.parse(typed));
    tail = { typed, parameters: parametersOf(search), skipped: 0, unreadable: 0, undecoded: 0, table: recordTable([]) };
    onSearch(search);
  }

  function show(found) {
    const body = tail.table.tBodies[0];
    if (!tail.cursor) tail.hasOlder = !found.finished;
    if (found.skipped) body.prepend(noteRow(`${count(found.skipped)} offsets were passed over here.`));
    body.prepend(...found.records.toReversed().map((each) => recordRow(topic, each)));
    tail.hasOlder ||= found.skipped > 0 || body.rows.length > MAX_ROWS;
    for (const row of [...body.rows].slice(MAX_ROWS)) row.remove();
    for (const name of ["skipped", "unreadable", "undecoded"]) tail[name] += found[name];
    tail.undecoded_cause ??= found.undecoded_cause;
    tail.cursor = found.cursor;
    if (!tail.table.isConnected) list.replaceChildren(tail.table);
    const state = body.rows.length ? "Following the newest records." : "Waiting for a record that matches.";
    const passed = tail.skipped ? ` ${count(tail.skipped)} offsets were passed over to keep up.` : "";
    const text = `${state}${passed}${tail.hasOlder ? " Stop the live tail to page through the older ones." : ""}${omissions([tail])}`;
    if (status.textContent !== text) status.textContent = text;
  }

  async function look() {
    const typed = JSON.stringify(values());
    const { found, error } = await outcomeOf(() => {
      if (typed !== tail.typed) start(typed);
      return readRecords(topic, { ...tail.parameters, newest: true, cursor: tail.cursor, limit: PER_LOOK }, signal);
    });
    if (signal.aborted || typed !== JSON.stringify(values())) return;
    if (found) return show(found);
    list.replaceChildren();
    status.replaceChildren(el("span", { class: "bad" }, error));
    // A refusal is not asked for twice a second, since each one goes into the audit log.
    tail = { refused: typed };
  }

  poll(signal, () => tail.refused !== JSON.stringify(values()) && look(), PAUSE_MS);
  return () => (tail.typed === JSON.stringify(values()) ? tail.cursor : undefined);
}
