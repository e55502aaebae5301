// The browser's side of passkeys.
//
// Any page on any port of localhost can ask the same passkey for its PRF output, for an input of its choice. So the
// input for the output that unlocks the vault is itself a secret. It is random, and it stays in this origin's local
// storage, which other ports cannot read. The daemon never sees it.

import { Problem, call } from "./api.js";

/** @import { Proof } from "./types.js" */

const PRF_INPUT = "prf-input";

/** @param {ArrayBuffer | Uint8Array} bytes */
const toBase64 = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes)));

/** @param {string} input In base64. */
function prfExtension(input) {
  return { prf: { eval: { first: Uint8Array.from(atob(input), (letter) => letter.charCodeAt(0)) } } };
}

export const hasPrfInput = () => localStorage.getItem(PRF_INPUT) !== null;

/**
 * The input for a passkey that is to unlock. It is a new one unless another passkey depends on the present one, so that
 * an output that has leaked is worthless after `garita passwd`.
 * @param {boolean} isInUse
 */
export function choosePrfInput(isInUse) {
  const present = isInUse ? localStorage.getItem(PRF_INPUT) : null;
  return present ?? toBase64(crypto.getRandomValues(new Uint8Array(32)));
}

/** @param {string} input One whose output the daemon has accepted. */
export function keepPrfInput(input) {
  localStorage.setItem(PRF_INPUT, input);
}

/** @param {PublicKeyCredential} passkey */
function prfOutputOf(passkey) {
  const output = passkey.getClientExtensionResults().prf?.results?.first;
  return output ? toBase64(/** @type {ArrayBuffer} */ (output)) : null;
}

/**
 * The passkey's answer without its PRF output, which the daemon takes apart from it, and wipes.
 * @param {PublicKeyCredential} passkey
 */
const publicPartOf = (passkey) => ({ ...passkey.toJSON(), clientExtensionResults: {} });

/** @param {() => Promise<Credential | null>} ceremony */
async function askBrowser(ceremony) {
  if (!globalThis.PublicKeyCredential?.parseRequestOptionsFromJSON) {
    throw new Problem("This browser is too old for Garita's passkeys.");
  }
  try {
    return /** @type {PublicKeyCredential} */ (await ceremony());
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
    // The browser does not tell a page which of these it was.
    throw new Problem("No passkey was used: you cancelled, the time ran out, or this device has none that fits.");
  }
}

/** @param {Partial<PublicKeyCredentialRequestOptions>} options */
function sign(options) {
  return askBrowser(async () => {
    const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(await call("passkey_request"));
    return navigator.credentials.get({ publicKey: { ...publicKey, ...options } });
  });
}

/**
 * @param {boolean} mayUnlock
 * @returns {Promise<Proof>}
 */
export async function passkeyProof(mayUnlock) {
  const input = mayUnlock ? localStorage.getItem(PRF_INPUT) : null;
  const passkey = await sign(input ? { extensions: prfExtension(input) } : {});
  const assertion = publicPartOf(passkey);
  const output = prfOutputOf(passkey);
  return output ? { unlocking_passkey: { assertion, prf_output: output } } : { passkey: assertion };
}

/**
 * Null if the passkey or the browser has no PRF.
 * @param {string} id In base64url.
 * @param {string} input
 */
export async function prfOutputFor(id, input) {
  const named = { challenge: "", allowCredentials: [{ type: "public-key", id }] };
  const { allowCredentials } = PublicKeyCredential.parseRequestOptionsFromJSON(named);
  return prfOutputOf(await sign({ allowCredentials, extensions: prfExtension(input) }));
}

/**
 * Has the browser make a passkey, and gives what the daemon needs to check and store it.
 * @param {string} input For its PRF.
 */
export async function newPasskey(input) {
  const passkey = await askBrowser(async () => {
    const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(await call("passkey_creation"));
    return navigator.credentials.create({ publicKey: { ...publicKey, extensions: prfExtension(input) } });
  });
  const credential = publicPartOf(passkey);
  const { publicKey } = /** @type {{publicKey?: string}} */ (credential.response);
  return {
    id: passkey.id,
    registration: { credential, public_key: publicKey },
    hasPrf: Boolean(passkey.getClientExtensionResults().prf?.enabled),
    // Many security keys give an output only when they sign.
    prfOutput: prfOutputOf(passkey),
  };
}
