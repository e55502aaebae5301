// The list of cards, which of them is selected, and what keys and clicks do to them.

import { call } from "./api.js";
import { announce, warn } from "./notices.js";
import { ProofDialog, change, openDialog } from "./proof.js";
import { isDeliberate, unsettle } from "./steady.js";
import { state, update, whileBusy } from "./store.js";
import { prose } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Card, Choice, Proof } from "./types.js" */

/** Past these a card is cut short, and must be opened before it can be approved. */
const SHOWN_DETAILS = 12;
const SHOWN_CHARACTERS = 2000;
/** How much of a card, or of the window for a taller card, must be in view for a key to answer it. */
const SHARE_IN_VIEW = 0.9;
/** The height of a card's title and first line, in pixels. */
const HEAD_HEIGHT = 100;

/** @param {string} id */
const elementOf = (id) => document.getElementById(`card-${id}`);

/** @param {Card} card */
export const subjectOf = (card) => card.lines[0][1];

/** @param {Card} card */
export function isCutShort(card) {
  if (state.opened.includes(card.id)) return false;
  let details = 0;
  let characters = 0;
  for (const [label, text] of card.lines) {
    details += label ? 0 : 1;
    characters += text.length;
    if (details > SHOWN_DETAILS || characters > SHOWN_CHARACTERS) return true;
  }
  return false;
}

/**
 * The selection moves on only after the person's own answer, and never back to a card that they have skipped.
 * @param {Card[]} cards
 */
function selectionAmong(cards) {
  const before = (state.cards ?? []).map((card) => card.id);
  if (!before.length) return cards[0]?.id ?? "";
  if (cards.some((card) => card.id === state.selected)) return state.selected;
  if (!state.busy.includes(state.selected)) return "";
  const skipped = before.slice(0, before.indexOf(state.selected));
  return cards.find((card) => !skipped.includes(card.id))?.id ?? "";
}

/** @param {Card[]} cards */
export function setCards(cards) {
  const previous = state.selected;
  const hadFocus = elementOf(previous)?.contains(document.activeElement);
  const opened = state.opened.filter((id) => cards.some((card) => card.id === id));
  update({ cards, opened, selected: selectionAmong(cards) });

  const element = elementOf(state.selected);
  if (state.selected === previous || !element) return;
  unsettle(element);
  if (hadFocus) element.focus({ preventScroll: true });
}

/** @param {string} id */
export function select(id) {
  if (state.selected !== id) update({ selected: id });
}

/**
 * Scrolls the card into view. If its head was out of sight, nobody has read it yet.
 * @param {string} id
 */
function reveal(id) {
  const element = elementOf(id);
  if (!element) return;
  const { top, height } = element.getBoundingClientRect();
  if (top < 0 || top + HEAD_HEIGHT > innerHeight) unsettle(element);
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: height > innerHeight * SHARE_IN_VIEW ? "start" : "nearest" });
}

/** @param {Element} element */
function isInView(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) >= Math.min(height, innerHeight) * SHARE_IN_VIEW;
}

/** @param {Card} card */
export function openInFull(card) {
  update({ opened: [...state.opened, card.id], selected: card.id });
  reveal(card.id);
}

/**
 * @param {Card} card
 * @param {() => Promise<string | null>} send It gives what came of the answer, where the daemon has words for that.
 * @param {string} confirmation
 */
function carryOut(card, send, confirmation) {
  select(card.id);
  return whileBusy(card.id, async () => {
    const outcome = await send();
    setCards((state.cards ?? []).filter((other) => other.id !== card.id));
    announce(outcome ?? confirmation);
  });
}

/**
 * @param {Card} card
 * @param {Choice | null} choice Null denies it.
 * @param {UIEvent} event
 */
export async function answer(card, choice, event) {
  if (!isDeliberate(event, elementOf(card.id))) return;
  if (!choice) return carryOut(card, () => call("deny", card.id), `Denied: ${subjectOf(card)}`);
  if (isCutShort(card)) return warn("This card is cut short. Press O to open it in full first.");
  if (choice.changes_policy) return confirmRule(card, choice);

  const isPlain = choice === card.choices[0];
  const approved = card.client_left ? "Approved, for when the client tries again" : "Approved";
  const confirmation = isPlain ? `${approved}: ${subjectOf(card)}` : `${choice.label.replace("Allow", "Allowed")}: ${choice.covers}`;
  await carryOut(card, () => call("approve", { id: card.id, approval: choice.approval }), confirmation);
}

/**
 * @param {Card} card
 * @param {Choice} choice
 */
function confirmRule(card, choice) {
  /** @param {Proof} proof */
  const submit = (proof) =>
    carryOut(card, () => change({ approve_always: card.id }, proof), `Changed the policy. It ${choice.covers}`);
  const content = [h("p", { class: "mono" }, subjectOf(card)), h("p", null, prose(`This ${choice.covers}.`))];
  openDialog(h(ProofDialog, { title: choice.label, verb: "Change the policy", submit }, content));
}

/**
 * The choice that has a button and a key of its own, beside the plain approval.
 * @param {Card} card
 */
export const lastingChoiceOf = (card) => (card.choices[1]?.changes_policy ? undefined : card.choices[1]);

/** @param {number} step */
function moveSelection(step) {
  const cards = state.cards ?? [];
  const index = cards.findIndex((card) => card.id === state.selected);
  const next = index < 0 ? cards.at(step > 0 ? 0 : -1) : (cards[index + step] ?? cards[index]);
  if (!next) return;
  select(next.id);
  reveal(next.id);
}

/** @param {KeyboardEvent} event */
export async function pressOnCards(event) {
  const key = event.key.toLowerCase();
  if (key === "j" || key === "k") return moveSelection(key === "j" ? 1 : -1);
  if (event.repeat || !["a", "d", "l", "o"].includes(key) || !state.cards?.length) return;

  const card = state.cards.find((own) => own.id === state.selected);
  const element = elementOf(state.selected);
  if (!card || !element) return warn("No card is selected. Press J to select one.");
  if (key === "o") return openInFull(card);
  if (!isInView(element)) {
    reveal(card.id);
    unsettle(element);
    return warn("Ignored, because the selected card was out of view. Here it is.");
  }
  const choice = { a: card.choices[0], l: lastingChoiceOf(card), d: null }[key];
  if (choice === undefined) return warn("This card has no lasting approval.");
  await answer(card, choice, event);
  if (state.selected !== card.id && !state.dialog) reveal(state.selected);
}
