// Calls to the HTTP API, and repeating them while a page is open.

import { searchOf } from "./address.js";
import { clearTrouble, setTrouble } from "./banner.js";
import { parseReply, stringify } from "./json.js";

const POLL_MS = 2000;
const SILENCE_MS = 12_000; // Longer than a search, a diagnosis or a failover takes.
const [READ_TIMEOUT_MS, WRITE_TIMEOUT_MS] = [30_000, 120_000];
const NO_ANSWER = "The broker does not answer.";

/** `status` is 0 if there was no answer. `code` is the schema registry's own error code. */
export class ApiError extends Error {
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { name: "ApiError", status, code });
  }
}

/** The bearer token, which lasts as long as the browser's tab. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
  remove: () => sessionStorage.removeItem("token"),
};

async function exchange(path, request, signal) {
  const [timeout, isRead] = [new AbortController(), request.method === "GET"];
  const timer = setTimeout(() => timeout.abort(), isRead ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS);
  try {
    // From `location`, since fetch refuses the page's own address if a password was typed into it.
    const url = location.origin + location.pathname + path;
    const reply = await fetch(url, { ...request, signal: AbortSignal.any([timeout.signal, signal].filter(Boolean)) });
    return [reply, await reply.text()];
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(isRead ? NO_ANSWER : `${NO_ANSWER} It may have acted all the same, so check before you try again.`, 0);
  } finally {
    clearTimeout(timer);
  }
}

function contentOf(reply, text, parse) {
  try {
    return text ? parse(text) : null;
  } catch {
    throw new ApiError(`The answer is not JSON (HTTP status ${reply.status}).`, reply.status);
  }
}

async function send(method, path, body, signal, parse = parseReply) {
  const sentToken = token.get();
  const headers = { "Content-Type": "application/json", ...(sentToken && { Authorization: `Bearer ${sentToken}` }) };
  const [reply, text] = await exchange(path, { method, headers, body: stringify(body) }, signal);
  const content = contentOf(reply, text, parse);
  if (reply.ok) return content;
  const message = content?.error ?? content?.message ?? `The broker answers with HTTP status ${reply.status}.`;
  if (reply.headers.get("WWW-Authenticate")?.startsWith("Bearer") && sentToken === token.get()) {
    token.remove();
    dispatchEvent(new CustomEvent("tokenneeded", { detail: sentToken && message }));
  }
  throw new ApiError(message, reply.status, content?.error_code);
}

export function call(method, parts, { query = {}, body, signal, parse } = {}) {
  return send(method, `v1/${parts.map(encodeURIComponent).join("/")}${searchOf(query)}`, body, signal, parse);
}

export const get = (parts, query, signal) => call("GET", parts, { query, signal });
export const ping = () => send("GET", "healthz");
export const showTrouble = (text) => (text ? setTrouble(showTrouble, text) : clearTrouble(showTrouble));

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Returns a function that tries `load` once, and gives `{value}` or nothing. The banner shows a failure or a long silence. */
function watched(signal, load, onTrouble) {
  let loadedMs;
  function report(text) {
    if (signal.aborted) return;
    setTrouble(attempt, text, loadedMs);
    onTrouble?.();
  }
  async function attempt() {
    const silence = setTimeout(report, SILENCE_MS, NO_ANSWER);
    try {
      const value = await load();
      loadedMs = Date.now();
      clearTrouble(attempt);
      return { value };
    } catch (error) {
      if (error instanceof TypeError || error instanceof ReferenceError) reportError(error);
      if (error.name !== "AbortError") report(error.message);
    } finally {
      clearTimeout(silence);
    }
  }
  signal.addEventListener("abort", () => clearTrouble(attempt));
  return attempt;
}

/** A slow answer delays the next question, so that they never pile up. `onTrouble` is called when the data goes stale. */
export async function poll(signal, look, pauseMs = POLL_MS, onTrouble = undefined) {
  const attempt = watched(signal, look, onTrouble);
  while (!signal.aborted) {
    if (!document.hidden) await attempt();
    await pause(pauseMs);
  }
}

/** Gives what `load` returns, once it succeeds. It never fails, and never ends if the page is left before that. */
export async function untilLoaded(signal, load) {
  const attempt = watched(signal, load);
  while (!signal.aborted) {
    const loaded = await attempt();
    if (loaded && !signal.aborted) return loaded.value;
    await pause(POLL_MS);
  }
  return new Promise(() => {});
}
