// The form that asks for the API key.

import { Api } from "./api.js";
import { h } from "./dom.js";
import { Notice, VERBATIM, button, field, note, onSubmit } from "./parts.js";

/**
 * @param {string | undefined} why Why the last key was given up.
 * @param {(key: string) => void} onKey Gets a key that the gateway takes.
 */
export function signIn(why, onKey) {
  const notice = new Notice();
  notice.report(why);
  const input = h("input", { ...VERBATIM, type: "password", required: true, autofocus: true });
  const form = h(
    "form",
    { class: "card stack sign-in" },
    h("h1", {}, "Sign in"),
    field("API key", input),
    notice.element,
    button("submit", "Open the console", "primary"),
    note("It is ", h("code", {}, "MOORLINE_API_KEY"), ", or else the gateway made one:"),
    h("pre", {}, "cat moorline-data/api-key"),
    note("This tab keeps it until you close it or sign out."),
  );
  onSubmit(form, notice, async () => {
    const key = input.value.trim();
    if (!key) throw new Error("Paste the API key.");
    await new Api(key).text(["stats"]);
    onKey(key);
  });
  return form;
}
