// The policy's editor, and the dialog that shows a change before it is applied.

import { call } from "./api.js";
import { announce } from "./notices.js";
import { ProofDialog, openDialog } from "./proof.js";
import { changeSettings } from "./settings.js";
import { state, update } from "./store.js";
import { alert, aside, button, subheading, tag, textRuns, valueOf } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Draft, Mistake, Proof, Proposal, Settings } from "./types.js" */

const MIN_ROWS = 10;

/** @param {Draft | null} draft */
function setDraft(draft) {
  update({ draft, mistake: null });
  sessionStorage.setItem("draft", JSON.stringify(draft));
}

/**
 * @param {Proposal} proposal
 * @param {() => void} [applied]
 */
export function confirmProposal({ text, based_on, difference, warnings }, applied) {
  const added = difference.filter((line) => line.startsWith("+")).length;
  const removed = difference.filter((line) => line.startsWith("-")).length;
  /** @param {Proof} proof */
  const submit = async (proof) => {
    await changeSettings({ policy: { text, based_on } }, proof, `Applied the policy. Lines added: ${added}, removed: ${removed}.`);
    applied?.();
  };
  const scrolling = { class: "block mono scrolls", tabIndex: 0, role: "group", "aria-label": "Difference" };
  const content = [h("div", scrolling, textRuns(difference, true)), warnings.map(alert)];
  openDialog(h(ProofDialog, { title: "Change the policy", verb: "Apply", submit }, content));
}

/** @param {Draft} draft */
async function review(draft) {
  /** @type {Mistake | Proposal} */
  const answer = await call("difference", draft);
  if ("mistake" in answer) return showMistake(answer, draft);
  if (!answer.difference.length) {
    setDraft(null);
    return announce("The draft says what the policy says already.");
  }
  confirmProposal(answer, () => setDraft(null));
}

/**
 * @param {Mistake} mistake
 * @param {Draft} draft
 */
function showMistake(mistake, draft) {
  update({ mistake });
  const editor = document.querySelector(".editor textarea");
  if (!mistake.line || !(editor instanceof HTMLTextAreaElement)) return;
  const upToItsEnd = draft.text.split("\n").slice(0, mistake.line).join("\n");
  editor.setSelectionRange(upToItsEnd.length, upToItsEnd.length);
  editor.focus({ preventScroll: true });
  document.querySelector(".editor mark")?.scrollIntoView({ block: "nearest" });
}

function discard() {
  if (!confirm("Discard your changes to the policy?")) return;
  setDraft(null);
  announce("Discarded the draft of the policy.");
}

/**
 * @param {number} count
 * @param {number | null | undefined} marked
 */
function lineNumbers(count, marked) {
  const numbers = Array.from({ length: count }, (_, index) => `${index + 1}\n`);
  if (!marked) return numbers.join("");
  return [numbers.slice(0, marked - 1).join(""), h("mark", null, `${marked}\n`), numbers.slice(marked).join("")];
}

/** @param {Settings} settings */
export function policyPanel(settings) {
  const { draft, mistake } = state;
  const text = draft?.text ?? settings.text;
  const lines = text.split("\n").length;
  /** @param {Event} event */
  const onInput = (event) => {
    const base = draft?.base ?? settings.text;
    setDraft(valueOf(event) === base ? null : { text: valueOf(event), base });
  };
  const editor = { "aria-label": "Policy", placeholder: "The policy is empty.", wrap: "off", spellcheck: false };
  return h(
    "div",
    { class: "panel padded stack" },
    subheading(
      "Policy",
      draft && tag("asked", "Draft, not applied"),
      button("Discard the draft", discard, { class: "danger", disabled: !draft }),
      button("Review changes", () => draft && review(draft), { disabled: !draft }),
    ),
    draft && draft.base !== settings.text && aside("The policy has changed since you began. Applying the draft keeps both changes."),
    alert(mistake?.line ? `Line ${mistake.line}: ${mistake.mistake}` : (mistake?.mistake ?? "")),
    h(
      "div",
      { class: "editor" },
      h("pre", { "aria-hidden": true }, lineNumbers(lines, mistake?.line)),
      h("textarea", { ...editor, rows: Math.max(lines + 1, MIN_ROWS), value: text, onInput }),
    ),
  );
}
