// Calls to the HTTP API, and repeating them while a page is open.

const POLL_MS = 2000;

export async function call(method, parts, { query = {}, body } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  // From `location`, since fetch refuses the page's own address if a password was typed into it.
  const base = location.origin + location.pathname;
  const url = `${base}v1/${parts.map(encodeURIComponent).join("/")}?${new URLSearchParams(given)}`;
  const headers = { "Content-Type": "application/json" };
  const reply = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The broker does not answer.");
  });
  const content = await reply.json();
  if (!reply.ok) throw new Error(content.error);
  return content;
}

export const get = (parts, query) => call("GET", parts, { query });

export function showTrouble(text) {
  const banner = document.getElementById("trouble");
  banner.textContent = text;
  banner.hidden = !text;
}

/** A slow answer delays the next question, so that they never pile up. */
export async function poll(signal, look, pauseMs = POLL_MS) {
  let hasFailed = false;
  while (!signal.aborted) {
    try {
      if (!document.hidden) await look();
      if (hasFailed) showTrouble("");
      hasFailed = false;
    } catch (error) {
      if (!signal.aborted) showTrouble(error.message);
      hasFailed = true;
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}
