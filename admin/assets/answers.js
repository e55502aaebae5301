// The list of cards, which of them is selected, and what keys and clicks do to them.

import { call } from "./api.js";
import { announce, warn } from "./notices.js";
import { ProofDialog, change, openDialog } from "./proof.js";
import { isDeliberate, isInView, scrollToShow, unsettle } from "./steady.js";
import { state, update, whileBusy } from "./store.js";
import { h } from "./vendor/preact.mjs";

/** @import { Card, Choice, Proof } from "./types.js" */

/** Past these a card is cut short, and must be opened before it can be approved. */
const SHOWN_DETAILS = 12;
const SHOWN_CHARACTERS = 2000;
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
  if (!before.length) return state.selectsNewCard ? (cards[0]?.id ?? "") : "";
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
  const selectsNewCard = state.cards?.length ? state.busy.includes(previous) : state.selectsNewCard;
  update({ cards, opened, selected: selectionAmong(cards), selectsNewCard });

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
  const { top } = element.getBoundingClientRect();
  if (top < 0 || top + HEAD_HEIGHT > innerHeight) unsettle(element);
  element.focus({ preventScroll: true });
  scrollToShow(element);
}

/**
 * A click on a card's text brings the rest of it into view, ready for a key.
 * @param {Card} card
 * @param {MouseEvent} event
 */
export function revealClicked(card, event) {
  const element = elementOf(card.id);
  const isOnControl = event.target instanceof Element && event.target.closest("button, .scrolls");
  const isSelectingText = !getSelection()?.isCollapsed;
  if (element && !isOnControl && !isSelectingText && !isInView(element)) scrollToShow(element);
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
  if (choice.approval === "always") return confirmRule(card, choice);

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
  const content = [h("p", { class: "mono" }, subjectOf(card)), h("p", null, `This ${choice.covers}.`)];
  openDialog(h(ProofDialog, { title: choice.label, verb: "Change the policy", submit }, content));
}

/**
 * The one lasting choice that has a key. The card's own line says what it covers, which does not hold for wider ones.
 * @param {Card} card
 */
export const lastingChoiceOf = (card) => card.choices.find(({ approval }) => typeof approval === "object" && "these" in approval);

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
  if (!card) return warn("No card is selected. Press J to select one.");
  if (key === "o") return openInFull(card);
  const choice = { a: card.choices[0], l: lastingChoiceOf(card), d: null }[key];
  if (choice === undefined) return warn("This card offers no grant.");
  await answer(card, choice, event);
  if (state.selected !== card.id && !state.dialog) reveal(state.selected);
}
