// The list of passkeys, and the dialogs that add one, let one unlock the vault, and remove one.

import { Problem } from "./api.js";
import { ProofDialog, openDialog } from "./proof.js";
import { changeSettings } from "./settings.js";
import { state, whileBusy } from "./store.js";
import { aside, button, checkbox, field, prose, subheading, tag } from "./ui.js";
import { Component, h } from "./vendor/preact.mjs";
import { choosePrfInput, hasPrfInput, keepPrfInput, newPasskey, prfOutputFor } from "./webauthn.js";

/**
 * @import { Passkey, Proof } from "./types.js"
 * @typedef {{made: Awaited<ReturnType<typeof newPasskey>>, input: string}} AddProps
 * @typedef {{unlocks: boolean}} AddState
 */

/** @extends {Component<AddProps, AddState>} */
class AddDialog extends Component {
  state = { unlocks: this.props.made.hasPrf };

  /**
   * @param {Proof} proof
   * @param {FormData} fields
   */
  submit = async (proof, fields) => {
    const { made, input } = this.props;
    const { id, registration, prfOutput } = made;
    const name = String(fields.get("name")).trim();
    const output = this.state.unlocks ? (prfOutput ?? (await requirePrfOutput(id, input))) : null;
    const edit = { add_passkey: { registration: { ...registration, name }, prf_output: output } };
    await changeSettings(edit, proof, `Added the passkey ${name}.`);
    if (output) keepPrfInput(input);
  };

  render() {
    const { unlocks } = this.state;
    return h(
      ProofDialog,
      { title: "Add the passkey", verb: "Add", submit: this.submit, passkey: unlocks ? "refused" : "confirms" },
      field("Name", h("input", { name: "name", required: true, maxLength: 60, placeholder: "Laptop's fingerprint reader" })),
      this.props.made.hasPrf
        ? checkbox("Let it unlock the vault from this browser", unlocks, (checked) => this.setState({ unlocks: checked }))
        : aside("It will sign you in. It cannot unlock the vault, since it or this browser lacks WebAuthn's PRF extension."),
    );
  }
}

/**
 * @param {string} id
 * @param {string} input
 */
async function requirePrfOutput(id, input) {
  const output = await prfOutputFor(id, input);
  if (!output) {
    throw new Problem("This passkey gave no key through WebAuthn's PRF extension. If it is an old one, adding it anew may help.");
  }
  return output;
}

/** @param {string} [id] The passkey that the input is for, if it exists already. */
function inputFor(id) {
  const passkeys = state.settings?.passkeys ?? [];
  return choosePrfInput(passkeys.some((other) => other.unlocks && other.id !== id));
}

function add() {
  return whileBusy("passkey", async () => {
    const input = inputFor();
    openDialog(h(AddDialog, { made: await newPasskey(input), input }));
  });
}

/** @param {Passkey} passkey */
function letUnlock({ id, name }) {
  return whileBusy("passkey", async () => {
    const input = inputFor(id);
    const edit = { let_passkey_unlock: { id, prf_output: await requirePrfOutput(id, input) } };
    /** @param {Proof} proof */
    const submit = async (proof) => {
      await changeSettings(edit, proof, `The passkey ${name} now unlocks the vault from this browser.`);
      keepPrfInput(input);
    };
    const note = h("p", null, "It will unlock the vault from this browser, and from no other.");
    openDialog(h(ProofDialog, { title: `Let ${name} unlock the vault`, verb: "Allow", submit, passkey: "refused" }, note));
  });
}

/** @param {Passkey} passkey */
function remove({ id, name, unlocks }) {
  /** @param {Proof} proof */
  const submit = async (proof) => {
    await changeSettings({ remove_passkey: id }, proof, `Removed the passkey ${name}.`);
  };
  const notes = [
    h("p", null, "Every page that signed in with it is signed out."),
    unlocks && h("p", null, prose("If somebody else may have it, run `garita passwd` too, which gives the vault a new key.")),
  ];
  openDialog(h(ProofDialog, { title: `Remove the passkey ${name}`, verb: "Remove", submit }, notes));
}

/** @param {Passkey} passkey */
function row(passkey) {
  const { id, name, unlocks } = passkey;
  const ability = unlocks && !hasPrfInput() ? "unlocks from another browser" : "unlocks";
  const label = unlocks ? "Unlock from this browser…" : "Let it unlock…";
  return h(
    "div",
    { class: "row", key: id },
    h("span", { class: "grow" }, name, " ", unlocks ? tag("allowed", ability) : tag("neutral", "signs in only")),
    button(label, () => letUnlock(passkey), { "aria-label": `${label} ${name}` }),
    button("Remove", () => remove(passkey), { class: "danger", "aria-label": `Remove the passkey ${name}` }),
  );
}

/** @param {Passkey[]} passkeys */
export function passkeysPanel(passkeys) {
  return h(
    "div",
    { class: "panel padded stack" },
    subheading("Passkeys", button("Add a passkey", add)),
    aside("A passkey signs you in and confirms changes. Most can unlock the vault too. The passphrase goes on working."),
    passkeys.map(row),
  );
}
