// The cards. A key or a click acts only on a card that has stood still for a moment.

import { call } from "./api.js";
import { announce, attempt, button, empty, h, heading, tag } from "./dom.js";

/** @typedef {import("./app.js").Card} Card */

const SETTLING_MS = 700;
/** Past this a card is cut short, and must be opened before it can be approved. */
const SHOWN_LINES = 16;
const SHOWN_CHARACTERS = 1500;

/** @returns {import("./app.js").View} */
export function waitingView() {
  const list = h("div", { class: "stack" });
  const keys = h("span", { class: "muted small" }, "Move with J and K");
  /** @type {Card[]} */
  let cards = [];
  /** @type {Set<string>} */
  const opened = new Set();
  /** @type {Map<string, number>} When each card may next be answered. */
  const steadyAt = new Map();
  let selected = "";

  /** @param {string} id */
  const isSteady = (id) => performance.now() >= (steadyAt.get(id) ?? Infinity);
  /** @param {Card[]} moved */
  const unsettle = (moved) => moved.forEach(({ id }) => steadyAt.set(id, performance.now() + SETTLING_MS));
  /** @param {Card} card */
  const isCut = (card) =>
    !opened.has(card.id) && (card.lines.length > SHOWN_LINES || card.lines.flat().join("").length > SHOWN_CHARACTERS);

  /**
   * @param {Card} card
   * @param {"approve" | "deny"} answer
   */
  async function decide(card, answer) {
    if (!isSteady(card.id) || (answer === "approve" && isCut(card))) return;
    steadyAt.delete(card.id);
    await call({ [answer]: card.id });
    if (card.kind === "review") announce(`You chose ${card.labels[answer]}.`);
    else announce(answer === "approve" ? "Approved." : "Denied.");
  }

  /** @param {Card} card */
  function open(card) {
    opened.add(card.id);
    unsettle(cards.slice(cards.indexOf(card)));
    select(card.id);
  }

  /** @param {string} id */
  function select(id) {
    selected = id;
    draw();
    document.getElementById(id)?.focus();
  }

  /** @param {Card} card */
  function drawCard(card) {
    /** @type {(label: string, key: string, action: () => unknown, style: string) => HTMLElement} */
    const keyed = (label, key, action, style) => {
      const element = button(label, action, style);
      element.ariaKeyShortcuts = key;
      element.append(h("kbd", { "aria-hidden": "true" }, key));
      return element;
    };
    const second = isCut(card)
      ? keyed("Open in full", "O", () => open(card), "")
      : keyed(card.labels.approve, "A", () => decide(card, "approve"), "strong");
    const footer = h("span", { class: "muted small grow" }, card.footer);
    return h(
      "article",
      { id: card.id, class: "card", tabindex: "-1", "aria-label": card.title, "aria-current": `${card.id === selected}` },
      h("div", { class: "row" }, h("h2", { class: "grow" }, card.title), isCut(card) && tag("refused", "Cut short"), tag("asked", card.kind)),
      facts(card.lines, isCut(card)),
      h("div", { class: "row" }, footer, keyed(card.labels.deny, "D", () => decide(card, "deny"), "danger"), second),
    );
  }

  function draw() {
    const hadFocus = list.contains(document.activeElement);
    keys.hidden = cards.length < 2;
    const nothing = empty("Nothing is waiting", "When an agent needs your answer, its card appears here.");
    list.replaceChildren(...(cards.length ? cards.map(drawCard) : [nothing]));
    if (hadFocus) document.getElementById(selected)?.focus({ preventScroll: true });
  }

  // A key pressed just as the window comes to the front was meant for another window.
  addEventListener("focus", () => unsettle(cards));
  return {
    element: h("section", {}, heading("Waiting", keys), list),
    open: () => unsettle(cards),
    update({ cards: now }) {
      if (!now) return;
      const first = now.findIndex((card, at) => JSON.stringify(card) !== JSON.stringify(cards[at]));
      if (first < 0 && now.length === cards.length && list.children.length) return;
      if (now.some((card) => !cards.some(({ id }) => id === card.id))) announce(`Waiting: ${now.at(-1)?.title}`);
      cards = now;
      unsettle(first < 0 ? [] : cards.slice(first));
      if (!cards.some(({ id }) => id === selected)) {
        selected = cards[0]?.id ?? "";
        unsettle(cards);
      }
      draw();
    },
    press(key) {
      const at = cards.findIndex(({ id }) => id === selected);
      const next = cards[at + ({ j: 1, k: -1 }[key.toLowerCase()] ?? NaN)];
      if (next) return select(next.id);
      const box = document.getElementById(selected)?.getBoundingClientRect();
      if (!box || !/^[ado]$/i.test(key)) return;
      // Nobody answers a card that they have scrolled away from.
      if (box.bottom < 0 || box.top > innerHeight) return select(selected);
      if (key.toLowerCase() === "o") open(cards[at]);
      else void attempt(() => decide(cards[at], key.toLowerCase() === "a" ? "approve" : "deny"));
    },
  };
}

/**
 * @param {[string, string][]} lines A line with no label is a detail of the request.
 * @param {boolean} isCut
 */
function facts(lines, isCut) {
  const list = h("dl");
  const details = h("dd", { class: "block mono" });
  for (const [label, whole] of lines) {
    const text = isCut && whole.length > 240 ? `${whole.slice(0, 240)}…` : whole;
    const isWarning = label === "Note" || (label === "Trust" && /UNCONFINED|CHANGED/.test(text));
    if (label) {
      list.append(h("dt", {}, label), h("dd", { class: label === "What" ? "what" : isWarning ? "warning" : "" }, text));
    } else if (!isCut || details.children.length < 6) {
      if (!details.children.length) list.append(details);
      details.append(h("div", {}, text));
    }
  }
  return list;
}
