// Calls to the daemon, and the two ways of proving who you are.

import { button, h, messageOf } from "./dom.js";

/** @typedef {{passphrase: string} | {passkey: unknown}} Proof */

/** Kept in this page's memory alone, so a reload signs out. */
let token = "";

export class SignedOut extends Error {}

/** @typedef {string | Record<string, unknown>} Call A call's name, or an object with its argument under its name. */

/**
 * @param {Call} request
 * @param {AbortSignal} [signal]
 */
export async function send(request, signal) {
  const [name, argument] = typeof request === "string" ? [request] : Object.entries(request)[0];
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(argument), signal });
  if (response.ok) return response;
  throw new (response.status === 401 ? SignedOut : Error)(await response.text());
}

/**
 * @template Answer
 * @param {Call} request
 * @returns {Promise<Answer>}
 */
export const call = async (request) => (await send(request)).json();

/**
 * @param {Proof} proof
 * @returns {Promise<boolean>} Whether the log was found altered.
 */
export async function signIn(proof) {
  /** @type {{token: string, log_was_altered: boolean}} */
  const answer = await call({ sign_in: proof });
  token = answer.token;
  return answer.log_was_altered;
}

/** @returns {Promise<Proof>} */
async function passkeyProof() {
  const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(await call("passkey_request"));
  const key = /** @type {PublicKeyCredential} */ (await navigator.credentials.get({ publicKey }));
  return { passkey: key.toJSON() };
}

/** Has the browser make a passkey, and gives what the daemon needs to check and store it. */
export async function newPasskey() {
  const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(await call("passkey_creation"));
  const key = /** @type {PublicKeyCredential} */ (await navigator.credentials.create({ publicKey }));
  const credential = /** @type {{response: {publicKey?: string}}} */ (key.toJSON());
  const name = `Added ${new Date().toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}`;
  return { name, credential, public_key: credential.response.publicKey };
}

/**
 * A form that takes the passphrase or a passkey, and shows what goes wrong.
 * @param {string} verb
 * @param {(proof: Proof) => Promise<void>} act
 * @param {...import("./dom.js").Child} before
 */
export function proofForm(verb, act, ...before) {
  const field = h("input", { type: "password", autocomplete: "off", name: "passphrase" });
  const problem = h("p", { class: "error", role: "alert" });
  /** @param {() => Promise<Proof>} prove */
  const submit = async (prove) => {
    problem.replaceChildren();
    await prove()
      .then(act)
      .catch((error) => problem.replaceChildren(messageOf(error)));
    field.value = "";
  };
  const form = h("form", { class: "stack" }, ...before, h("label", {}, "Passphrase", field), problem);
  const byPasskey = button("Use a passkey", () => form.reportValidity() && submit(passkeyProof));
  form.append(h("div", { class: "row" }, h("button", { class: "strong grow" }, verb), byPasskey));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    void submit(async () => ({ passphrase: field.value }));
  });
  return form;
}

/**
 * Asks for proof again in a dialog, and makes the change.
 * @param {string} title
 * @param {string} verb
 * @param {() => unknown} edit
 * @param {...import("./dom.js").Child} content
 * @returns {Promise<{result: string | null} | null>} Null where the person backs out.
 */
export function confirmChange(title, verb, edit, ...content) {
  return new Promise((resolve) => {
    /** @type {HTMLDialogElement} */
    const dialog = h("dialog", { "aria-label": title, close: () => (dialog.remove(), resolve(null)) });
    const top = h("div", { class: "row" }, h("h2", { class: "grow" }, title), button("Cancel", () => dialog.close()));
    /** @param {Proof} proof */
    const act = async (proof) => {
      resolve({ result: await call({ change: { edit: edit(), proof } }) });
      dialog.close();
    };
    dialog.append(proofForm(verb, act, top, ...content));
    document.getElementById("root")?.append(dialog);
    dialog.showModal();
    /** @type {HTMLElement | null} */ (dialog.querySelector("select, input, textarea"))?.focus();
  });
}
