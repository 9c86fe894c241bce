// The page that asks for a bearer token, on a broker that takes no passwords.

import { get, token } from "./api.js";
import { button, card, el, field, quiet } from "./dom.js";
import { form } from "./forms.js";

const TOKEN_SYNTAX = /^[\w.~+/-]+=*$/; // RFC 6750

/** `refusal` says why the last token no longer serves, if there was one. */
export function loginPage(refusal, onLoggedIn) {
  const asking = form([field("Token", "token", { type: "password", required: "" }), button("Log in")], async (values) => {
    const given = values.token.trim().replace(/^bearer\s+/i, "");
    if (!TOKEN_SYNTAX.test(given)) throw new Error("That is not a token. Paste it without quotes or spaces.");
    token.set(given);
    await get(["cluster"]).catch((error) => {
      if (error.status === 401) throw error; // The next page shows any other trouble.
    });
    onLoggedIn();
  });
  return [
    el("h1", {}, "Log in"),
    card(
      "This broker takes access tokens",
      refusal && el("p", { class: "bad" }, `You were logged out: ${refusal}.`),
      quiet("Paste one from your identity provider. It is kept until you log out or close this tab."),
      asking,
    ),
  ];
}
