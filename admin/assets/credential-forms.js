// The dialogs that add a credential and that give one a new secret.

import { Problem } from "./api.js";
import { ProofDialog } from "./proof.js";
import { changeSettings } from "./settings.js";
import { update } from "./store.js";
import { checkbox, field, select, valueOf } from "./ui.js";
import { Component, h } from "./vendor/preact.mjs";

/**
 * @import { Credential, Preset, Proof, Settings } from "./types.js"
 * @typedef {{credential: Credential}} RotateProps
 * @typedef {{makesKey: boolean}} RotateState
 * @typedef {{settings: Settings}} AddProps
 * @typedef {{choice: string, name: string | null, makesKey: boolean}} AddState
 */

/** The kinds of credential that no preset stands for. A preset's value has no colon. */
const KINDS = {
  ":http": "Another HTTPS API",
  ":ssh": "An SSH server",
  ":signing": "A key that signs commits",
  ":postgres": "A Postgres database",
};

/** @param {string} kind */
const isKey = (kind) => kind === "ssh" || kind === "signing";

/**
 * @param {string} name
 * @param {Record<string, unknown>} attributes
 */
const input = (name, attributes) => h("input", { name, autocomplete: "off", spellcheck: false, ...attributes });

/** @param {string} label */
const secretField = (label) =>
  field(label, h("textarea", { name: "secret", class: "secret", rows: 2, autocomplete: "off", spellcheck: false }));

/**
 * @param {FormData} fields
 * @param {string} name
 */
const typed = (fields, name) => String(fields.get(name) ?? "").trim();

/**
 * Only a tick asks for a new key, and never an empty field.
 * @param {FormData} fields
 * @param {string} kind
 * @param {boolean} makesKey
 */
function secretOf(fields, kind, makesKey) {
  if (makesKey) return "new_key";
  const secret = typed(fields, "secret");
  if (!secret && isKey(kind)) throw new Problem("Do you want a new key? Then tick “Make a new key”. Otherwise paste yours.");
  return { given: secret };
}

/** @extends {Component<RotateProps, RotateState>} */
export class RotateDialog extends Component {
  state = { makesKey: false };

  /**
   * @param {Proof} proof
   * @param {FormData} fields
   */
  submit = async (proof, fields) => {
    const { name, kind } = this.props.credential;
    const secret = secretOf(fields, kind, this.state.makesKey);
    const line = await changeSettings({ rotate: { name, secret } }, proof, `Replaced the secret of ${name}.`);
    update({ newKey: line ? { name, kind, line } : null });
  };

  render() {
    const { name, kind } = this.props.credential;
    const { makesKey } = this.state;
    return h(
      ProofDialog,
      { title: `Rotate ${name}`, verb: "Rotate", submit: this.submit },
      !makesKey && secretField("New secret"),
      isKey(kind) && checkbox("Make a new key", makesKey, (checked) => this.setState({ makesKey: checked })),
      isKey(kind) && h("p", { class: "error" }, "The present key is destroyed. Whatever trusts only that key will refuse the new one."),
    );
  }
}

/** @extends {Component<AddProps, AddState>} */
export class AddDialog extends Component {
  /** `name` is null until the person types one. */
  state = { choice: "github", name: /** @type {string | null} */ (null), makesKey: false };

  preset() {
    return this.props.settings.presets.find((preset) => preset.name === this.state.choice);
  }

  kind() {
    return this.preset() ? "http" : this.state.choice.slice(1);
  }

  /** The preset's own name, numbered for a second account. */
  name() {
    const stem = this.preset()?.name;
    if (this.state.name !== null || !stem) return this.state.name ?? "";
    const taken = this.props.settings.credentials.map((credential) => credential.name);
    let name = stem;
    for (let number = 2; taken.includes(name); number += 1) name = `${stem}-${number}`;
    return name;
  }

  /**
   * The variable for a credential whose usual ones another credential has, or else null.
   * @param {string[]} usual
   * @param {string} ending
   */
  spareVariable(usual, ending) {
    const taken = this.props.settings.credentials.flatMap((credential) => credential.env);
    if (!usual.some((variable) => taken.includes(variable))) return null;
    return `${this.name().toUpperCase().replace(/[^A-Z0-9]/g, "_")}_${ending}`;
  }

  /**
   * @param {string[]} usual
   * @param {string} ending
   */
  variableField(usual, ending) {
    const spare = this.spareVariable(usual, ending);
    const hint = spare ? `Another credential has \`${usual[0]}\`.` : "It holds the placeholder in a session.";
    return field("Variable", input("env", { placeholder: spare ?? usual[0] }), hint);
  }

  /** @param {Preset} preset */
  presetFields({ hosts, env }) {
    const hint = hosts.length ? "Fill this in only for a server of your own." : undefined;
    const host = input("hosts", { required: !hosts.length, placeholder: hosts[0] ?? "api.example.com" });
    return [field("Host", host, hint), this.variableField(env, "TOKEN")];
  }

  ownFields() {
    const preset = this.preset();
    if (preset) return this.presetFields(preset);
    switch (this.kind()) {
      case "http":
        return [
          field("Host", input("hosts", { required: true, placeholder: "api.example.com" })),
          field("Goes in", input("inject", { placeholder: "bearer" }), "Or `header:NAME`, `query:NAME`, `basic:USER`, `path`, `aws`."),
          this.variableField([], "TOKEN"),
        ];
      case "ssh":
        return field("Account", input("ssh", { required: true, placeholder: "deploy@staging.example" }));
      case "postgres":
        return [
          field("Database", input("postgres", { required: true, placeholder: "app@db.example:5432/shop" }), "Its password is the secret."),
          this.variableField(["DATABASE_URL"], "DATABASE_URL"),
        ];
      default:
        return null;
    }
  }

  /** @param {FormData} fields */
  credential(fields) {
    /** @param {string} name */
    const list = (name) => typed(fields, name).split(/[\s,]+/).filter(Boolean);
    const preset = this.preset();
    const spare = this.kind() === "postgres" ? this.spareVariable(["DATABASE_URL"], "DATABASE_URL") : this.spareVariable(preset?.env ?? [], "TOKEN");
    return {
      service: preset?.name,
      hosts: list("hosts"),
      ssh: list("ssh"),
      postgres: list("postgres"),
      sign: this.kind() === "signing" ? "git" : undefined,
      inject: typed(fields, "inject") || undefined,
      env: typed(fields, "env") || spare,
    };
  }

  /**
   * @param {Proof} proof
   * @param {FormData} fields
   */
  submit = async (proof, fields) => {
    const name = typed(fields, "name");
    const kind = this.kind();
    const add = { name, credential: this.credential(fields), secret: secretOf(fields, kind, this.state.makesKey) };
    const line = await changeSettings({ add }, proof, `Added ${name}.`);
    update({ newKey: line ? { name, kind, line } : null });
  };

  render() {
    const { choice, makesKey } = this.state;
    /** @type {[string, string][]} */
    const presets = this.props.settings.presets.map((preset) => [preset.name, preset.title]);
    /** @param {string} chosen */
    const choose = (chosen) => this.setState({ choice: chosen, makesKey: false });
    /** @param {Event} event */
    const onInput = (event) => this.setState({ name: valueOf(event) });
    return h(
      ProofDialog,
      { title: "Add a credential", verb: "Add", submit: this.submit },
      field("Service", select("Service", [...Object.entries(KINDS), ...presets], choice, choose)),
      field("Name", input("name", { required: true, value: this.name(), onInput })),
      // The key empties these fields with each choice, so that one service's host never gets another's secret.
      h("div", { class: "stack", key: choice }, this.ownFields()),
      !makesKey && secretField("Secret"),
      isKey(this.kind()) && checkbox("Make a new key", makesKey, (checked) => this.setState({ makesKey: checked })),
    );
  }
}
