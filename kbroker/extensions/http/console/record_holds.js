// Warns that an open transaction keeps a topic's newest records out of every search.

import { ApiError, get } from "./api.js";
import { clipped, count, el, link, refill } from "./dom.js";

const PAUSE_MS = 10_000;
const MIN_AGE_MS = 5000; // A busy transactional producer always has a young one open.

export function heldBackNotice(topic, signal) {
  const node = el("div", { class: "notes" });
  async function look() {
    const { transactions } = await get(["transactions"], {}, signal);
    const held = transactions.flatMap((t) => (t.age_ms >= MIN_AGE_MS ? t.partitions : [])).filter((p) => p.topic === topic && p.holds_back);
    const places = held.map((p) => `partition ${p.partition} from offset ${count(p.last_stable_offset)}`).join(", ");
    const text = ["An ", link("open transaction", "transactions"), " holds back records, which are neither shown nor searched: ", clipped(places, 200), "."];
    refill(node, places && el("p", { class: "notice warn" }, text));
  }
  // The page's own requests report a broker that fails.
  const lookQuietly = () => look().catch((error) => error instanceof ApiError || signal.aborted || Promise.reject(error));
  const timer = setInterval(lookQuietly, PAUSE_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  lookQuietly();
  return node;
}
