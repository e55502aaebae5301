// The view of the credentials, the policy and the passkeys.

import { AddDialog, RotateDialog } from "./credential-forms.js";
import { passkeysPanel } from "./passkeys.js";
import { policyPanel } from "./policy.js";
import { ProofDialog, openDialog } from "./proof.js";
import { changeSettings } from "./settings.js";
import { state, update } from "./store.js";
import { actionsCell, aside, button, cell, empty, heading, table, tag, tightCell, when } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Credential, Proof } from "./types.js" */

const SHOWN_HOSTS = 3;
/** @type {Record<string, string>} */
const ASKS = { session: "asks once a session", writes: "asks for each write", call: "asks for each use" };

export function Credentials() {
  const { settings } = state;
  const add = () => settings && openDialog(h(AddDialog, { settings }));
  const none = empty("No credentials yet", "Add one, and agents can use it without ever holding it.");
  return h(
    "section",
    null,
    heading("Credentials", button("Add a credential", add, { class: "strong", disabled: !settings })),
    newKeyPanel(),
    settings && [
      settings.credentials.length ? table(["Name", "Goes to", "Use"], settings.credentials.map(tableRow)) : none,
      policyPanel(settings),
      passkeysPanel(settings.passkeys),
    ],
  );
}

function newKeyPanel() {
  if (!state.newKey) return null;
  const { name, kind, line } = state.newKey;
  // For a database, the daemon's answer is a warning about its role.
  if (kind === "postgres") return h("p", { class: "panel padded", role: "alert" }, `${name}: ${line}`);
  const step = kind === "ssh" ? "Put it into the account's authorized_keys:" : "Give it to whoever verifies your commits:";
  return h(
    "div",
    { class: "panel padded stack" },
    h("p", null, `This is the public half of the new key of ${name}. ${step}`),
    h("code", { class: "block whole" }, line),
  );
}

/** @param {string} name */
function remove(name) {
  /** @param {Proof} proof */
  const submit = async (proof) => {
    await changeSettings({ remove: name }, proof, `Removed ${name} and its secret.`);
    update({ newKey: null });
  };
  const note = h("p", null, "Its secret is deleted here, and still works at the service until you revoke it there.");
  openDialog(h(ProofDialog, { title: `Remove ${name}`, verb: "Remove", submit }, note));
}

/** @param {string} name */
function lastUse(name) {
  if (!state.lastUse) return "";
  return Object.hasOwn(state.lastUse, name) ? `last used ${when(state.lastUse[name])}` : "not used lately";
}

/** @param {Credential} credential */
function tableRow(credential) {
  const { name, hosts, env, approve, has_secret, public_key } = credential;
  return h(
    "tr",
    { key: name },
    cell(h("strong", null, name), " ", !has_secret && tag("refused", "no secret"), aside(h("code", null, env[0]))),
    cell(
      h("code", null, hosts.slice(0, SHOWN_HOSTS).join(", ")),
      hosts.length > SHOWN_HOSTS && aside(`and ${hosts.length - SHOWN_HOSTS} more`),
      public_key && h("details", { class: "small" }, h("summary", null, "Public key"), h("code", { class: "whole" }, public_key)),
    ),
    tightCell(ASKS[approve], aside(lastUse(name))),
    actionsCell(
      button("Rotate", () => openDialog(h(RotateDialog, { credential })), { "aria-label": `Rotate ${name}` }),
      button("Remove", () => remove(name), { class: "danger", "aria-label": `Remove ${name}` }),
    ),
  );
}
