// Loads the credentials, the policy and the passkeys, and changes them.

import { call } from "./api.js";
import { announce, attempt } from "./notices.js";
import { change } from "./proof.js";
import { update } from "./store.js";

/** @import { Proof } from "./types.js" */

export async function loadSettings() {
  update({ settings: await call("settings") });
  update({ lastUse: await call("last_use") });
}

/**
 * @param {Record<string, unknown>} edit
 * @param {Proof} proof
 * @param {string} confirmation
 * @returns {Promise<string | null>} The public half of a key that the change has made.
 */
export async function changeSettings(edit, proof, confirmation) {
  const publicKey = await change(edit, proof);
  announce(confirmation);
  void attempt(loadSettings);
  return publicKey;
}
