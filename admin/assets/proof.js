// The form that takes the passphrase or a passkey, and the dialog in which a change asks for it again.

import { call, messageOf } from "./api.js";
import { state, update } from "./store.js";
import { alert, button, field } from "./ui.js";
import { Component, createRef, h } from "./vendor/preact.mjs";
import { passkeyProof } from "./webauthn.js";

/**
 * @import { Children, Proof } from "./types.js"
 * @typedef {object} ProofProps
 * @property {string} verb
 * @property {(proof: Proof, fields: FormData) => Promise<void>} submit
 * @property {"confirms" | "unlocks" | "refused"} [passkey] What a passkey does here. It confirms, unless this says otherwise.
 * @property {Children} [children]
 */

/**
 * @typedef {{problem: string}} ProofState
 * @typedef {ProofProps & {title: string}} DialogProps
 */

/** @extends {Component<ProofProps, ProofState>} */
export class ProofForm extends Component {
  state = { problem: "" };
  /** @type {import("./vendor/preact.mjs").RefObject<HTMLFormElement | null>} */
  form = createRef();
  /** This is no part of `state`, which changes too late to stop a second Enter. */
  isBusy = false;

  /** @param {(fields: FormData) => Promise<Proof>} prove */
  async submitWith(prove) {
    const form = this.form.current;
    if (this.isBusy || !form?.reportValidity()) return;
    this.isBusy = true;
    this.setState({ problem: "" });
    const fields = new FormData(form);
    let problem = "";
    try {
      await this.props.submit(await prove(fields), fields);
    } catch (error) {
      problem = messageOf(error);
    }
    this.isBusy = false;
    /** @type {HTMLInputElement} */ (form.elements.namedItem("passphrase")).value = "";
    this.setState({ problem });
  }

  /** @param {Event} event */
  onSubmit = (event) => {
    event.preventDefault();
    const passphrase = /** @type {HTMLInputElement} */ (this.form.current?.elements.namedItem("passphrase"));
    // An empty one would count as a wrong guess.
    if (!passphrase.value) return passphrase.focus();
    void this.submitWith(async () => ({ passphrase: passphrase.value }));
  };

  render() {
    const { verb, passkey, children } = this.props;
    const waiting = { "aria-disabled": this.isBusy };
    const usePasskey = () => this.submitWith(() => passkeyProof(passkey === "unlocks"));
    return h(
      "form",
      { class: "stack", ref: this.form, onSubmit: this.onSubmit },
      children,
      field("Passphrase", h("input", { type: "password", name: "passphrase", autocomplete: "off" })),
      alert(this.state.problem),
      h(
        "div",
        { class: "row" },
        h("button", { class: "strong grow", ...waiting }, verb),
        passkey !== "refused" && button("Use a passkey", usePasskey, waiting),
      ),
    );
  }
}

/** @extends {Component<DialogProps>} */
export class ProofDialog extends Component {
  /** @type {import("./vendor/preact.mjs").RefObject<HTMLDialogElement | null>} */
  dialog = createRef();

  componentDidMount() {
    this.dialog.current?.showModal();
    /** @type {HTMLElement | null | undefined} */ (this.dialog.current?.querySelector("select, input, textarea"))?.focus();
  }

  /** Closing it before it is removed gives the focus back to where it was. */
  close = () => {
    if (!this.dialog.current) return;
    this.dialog.current.close();
    update({ dialog: null });
  };

  render() {
    const { title, submit, children, ...props } = this.props;
    /** @type {ProofProps["submit"]} */
    const submitAndClose = async (proof, fields) => {
      await submit(proof, fields);
      this.close();
    };
    return h(
      "dialog",
      { ref: this.dialog, "aria-label": title, onClose: this.close },
      h("div", { class: "row" }, h("h2", { class: "grow" }, title), button("Cancel", this.close)),
      h(ProofForm, { ...props, submit: submitAndClose }, children),
    );
  }
}

/**
 * A dialog that is open stays, since the person may be reading it.
 * @param {Children} dialog
 */
export function openDialog(dialog) {
  if (state.token && !state.dialog) update({ dialog });
}

/**
 * @param {Record<string, unknown>} edit
 * @param {Proof} proof
 * @returns {Promise<string | null>} The public half of a key that the change has made.
 */
export function change(edit, proof) {
  return call("change", { edit, proof });
}
