// Reads and writes records, and words a refusal in the terms of the Records page.

import { ApiError, call, get, untilLoaded } from "./api.js";

const TITLES = { key_hex: "Key", value_hex: "Value", cursor: "The place in the address" };
const PASSING = [0, 401, 408, 429];

export const idOf = (record) => `${record.partition}:${record.offset.rawJSON ?? record.offset}`;

/** The cursor for the records before the place of a forward one. */
export const before = (cursor) => `before:${cursor}`;

function reworded(error, topic, verb) {
  if (!error.status) return error;
  let text = error.message.replace(/^record 0: /, "").replace(/^([a-z_]+): /, (whole, name) => `${TITLES[name] ?? name}: `);
  if (error.status === 403 && /on TOPIC\.$|TOPIC_AUTHORIZATION_FAILED/.test(text)) text = `You may not ${verb} this topic.`;
  if (error.status === 404 && /no such topic/.test(text)) text = `There is no such topic: ${topic}.`;
  return new ApiError(text[0].toUpperCase() + text.slice(1), error.status);
}

export function readRecords(topic, parameters, signal) {
  return get(["topics", topic, "records"], parameters, signal).catch((error) => Promise.reject(reworded(error, topic, "read the records of")));
}

export async function readRecord(topic, id, signal, trustsIds) {
  if (!/^\d+:\d+$/.test(id)) throw new ApiError("An id is a partition and an offset, such as 0:4711.", 400);
  const { records, unreadable } = await readRecords(topic, { id, trust_schema_ids: trustsIds ? true : null }, signal);
  if (records.length) return records[0];
  const causes = "It is deleted, aborted or not committed yet, or a transaction's marker has that offset.";
  throw new ApiError(unreadable ? `The batch at ${id} is malformed.` : `There is no record ${id}. ${causes}`, 404);
}

export async function writeRecord(topic, record, schemas) {
  const request = { query: { create: "false" }, body: { records: [record], ...schemas } };
  const reply = await call("POST", ["topics", topic, "records"], request).catch((error) => Promise.reject(reworded(error, topic, "write to")));
  return reply.records[0];
}

/** Gives `{found}`, or `{error}` if asking again would not help. An outage is thrown. */
export async function outcomeOf(read) {
  try {
    return { found: await read() };
  } catch (error) {
    if (error.name === "FieldError" || (error.status < 500 && !PASSING.includes(error.status))) return { error: error.message };
    throw error;
  }
}

/** The same, but it waits for the end of an outage. */
export const load = (signal, read) => untilLoaded(signal, () => outcomeOf(read));
