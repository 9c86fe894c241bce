// A list on the Access page: who may see and change it, and how a change is confirmed.

import { paragraphs } from "./actions.js";
import { call, get, poll } from "./api.js";
import { quiet } from "./dom.js";
import { confirmed } from "./forms.js";
import { listing } from "./lists.js";

const POLL_MS = 10000;

/** Says that the user lacks this right, or is null if the user has it. */
export function lacking(access, right, doing) {
  return access.cluster_rights.includes(right) ? null : quiet(`You may not ${doing}. That takes the right ${right} on the cluster.`);
}

/** Shows what the route `name` lists. `change` posts to a route, and then shows the list anew. */
export function accessList(signal, name, refusal, options) {
  const list = listing({ name, ...options });
  const look = async () => list.show((await get([name], {}, signal))[name]);
  if (!refusal) poll(signal, look, POLL_MS);
  async function change(parts, body) {
    await call("POST", parts, { body });
    // The change is made even if the list cannot be read now, which the next poll reports.
    if (!refusal) await look().catch(() => {});
  }
  return { node: refusal ?? list.node, change };
}

/** Asks with the broker's warnings. If it has none, only a question that is `always` due is asked. */
export async function agreed(parts, body, question, { always = false } = {}) {
  const { warnings } = await call("POST", parts, { body: { ...body, dry_run: true } });
  return (!always && !warnings.length) || confirmed(paragraphs(question, warnings));
}
