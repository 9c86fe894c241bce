const [status, trouble, log, form] = ["[role=status]", "[role=alert]", "ul", "form"].map((each) => document.querySelector(each));
const pause = () => new Promise((resolve) => setTimeout(resolve, 500));
let [room, token, position] = [];

// JSON.parse alone would round a number such as 1234567890123456789.
const parse = (text) =>
  JSON.parse(text, (_, value, { source }) => (typeof value === "number" && `${value}` !== source ? JSON.rawJSON(source) : value));

async function ask(url, ifSilent, method = "GET") {
  const reply = await fetch(url, { method, signal: AbortSignal.timeout(25_000) }).catch(() => null);
  if (!reply) throw new Error(ifSilent);
  const content = parse(await reply.text());
  if (!reply.ok) throw new Error(content.error);
  return content;
}

async function connect() {
  try {
    ({ room, token } = await ask(`token${location.search}`, "The chat's server does not answer.", "POST"));
    // An EventSource does not tell why it failed, so this is asked even when no history is needed.
    const query = new URLSearchParams({ token, limit: position ? 0 : 10_000 });
    const history = await ask(`${room}/history?${query}`, `This browser cannot reach ${room}.`);
    show(...history.publications.map(lineOf));
    position ??= `${history.epoch}:${(history.publications.at(-1) ?? history).offset}`;
    listen();
  } catch (error) {
    retry(error.message);
  }
}

function retry(cause) {
  status.textContent = "Connecting…";
  if (cause && trouble.textContent !== cause) trouble.textContent = cause;
  pause().then(connect);
}

function listen() {
  const events = new EventSource(`${room}/events?${new URLSearchParams({ token, since: position })}`);
  const on = (kind, act) =>
    events.addEventListener(kind, (event) => {
      position = event.lastEventId || position;
      act(parse(event.data));
    });
  on("publication", (publication) => show(lineOf(publication)));
  on("reset", () => show("Some messages are no longer there."));
  on("subscribed", () => trouble.replaceChildren());
  for (const kind of ["subscribed", "join", "leave"]) on(kind, () => showMembers().catch(() => {}));
  // The browser would resume by itself, but with a token that may have expired.
  events.onerror = (event) => {
    events.close();
    retry(event.data && parse(event.data).error);
  };
}

// Any program may publish to the room, with any JSON and without a user.
function lineOf({ user = "someone", data }) {
  const content = typeof data?.text === "string" && Object.keys(data).length === 1 ? data.text : data;
  return `${user}: ${typeof content === "string" ? content : JSON.stringify(content)}`;
}

// The view follows the newest message, unless the reader has scrolled up.
function show(...lines) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  for (const line of lines) log.appendChild(document.createElement("li")).textContent = line;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

let lookups = 0;
async function showMembers() {
  const lookup = ++lookups;
  const { members } = await (await fetch(`${room}/presence?token=${token}`)).json();
  if (lookup === lookups) status.textContent = `Here: ${members.map((each) => each.user).sort().join(", ")}`;
}

// With its key, a message can be sent again until it is confirmed, and still appears once.
async function send(body) {
  for (;;) {
    const reply = room && (await fetch(`${room}?token=${token}`, { method: "POST", body }).catch(() => null));
    if (reply?.ok) return;
    if (reply && ![401, 503].includes(reply.status)) return show(`Not sent: ${(await reply.json()).error}`);
    await pause();
  }
}

let sending = Promise.resolve();
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const body = JSON.stringify({ data: form.text.value, idempotency_key: crypto.randomUUID() });
  sending = sending.then(() => send(body));
  form.reset();
});
connect();
