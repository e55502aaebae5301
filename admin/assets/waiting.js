// The view of the cards.

import { answer, isCutShort, lastingChoiceOf, openInFull, revealClicked, select } from "./answers.js";
import { state, update } from "./store.js";
import { aside, button, counted, empty, heading, prose, tag, textRuns } from "./ui.js";
import { Component, h } from "./vendor/preact.mjs";

/**
 * @import { Card, Choice } from "./types.js"
 * @typedef {{card: Card, age: string, isSelected: boolean, isCut: boolean, isExpanded: boolean, isBusy: boolean}} CardProps
 * @typedef {{card: Card, isCut: boolean}} FactsProps
 */

const DETAILS_WHEN_CUT = 6;
const CHARACTERS_WHEN_CUT = 240;
/** More lines than this scroll within the card, so that its buttons stay near. */
const DETAILS_BEFORE_SCROLLING = 200;

export function Waiting() {
  const cards = state.cards ?? [];
  const keys = cards.length > 0 && aside("J and K select a card");
  const list = cards.map((card) =>
    h(CardView, {
      key: card.id,
      card,
      age: ageOf(card),
      isSelected: card.id === state.selected,
      isCut: isCutShort(card),
      isExpanded: card.id === state.expanded,
      isBusy: state.busy.includes(card.id),
    }),
  );
  return h(
    "section",
    null,
    heading("Waiting", keys),
    state.cards?.length === 0 && empty("Nothing is waiting", "When an agent needs your answer, its card appears here."),
    h("div", { class: "stack" }, list),
  );
}

/** @param {Card} card */
function ageOf(card) {
  const minutes = Math.floor((Date.now() - card.askedAt) / 60_000);
  if (minutes < 1) return "just now";
  return minutes < 120 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
}

/**
 * A component that is drawn again only when one of its properties has changed.
 * @template {Record<string, unknown>} Props
 * @extends {Component<Props>}
 */
class Memoized extends Component {
  /** @param {Props} next */
  shouldComponentUpdate(next) {
    return Object.keys(next).some((name) => next[name] !== this.props[name]);
  }

  /** @returns {import("./types.js").Children} */
  render() {
    return null;
  }
}

/** @extends {Memoized<CardProps>} */
class CardView extends Memoized {
  render() {
    const { card, age, isSelected, isCut, isExpanded, isBusy } = this.props;
    const attributes = {
      id: `card-${card.id}`,
      class: card.is_partly_unseen ? "card partly-unseen" : "card",
      tabIndex: -1,
      "aria-label": card.title,
      "aria-current": isSelected,
      "aria-busy": isBusy,
      "data-steady": card.version,
      // A click on the text gives the card the focus too, so the keys always act where the person is.
      onFocusIn: () => select(card.id),
      onClick: (/** @type {MouseEvent} */ event) => revealClicked(card, event),
    };
    const tags = [
      isCut && tag("refused", "Cut short"),
      card.is_reported && tag("asked", "reported"),
      tag("asked", card.kind),
    ];
    return h(
      "article",
      attributes,
      h("div", { class: "row" }, h("h2", { class: "grow" }, card.title), aside(age), tags),
      h(Facts, { card, isCut }),
      answerRow(this.props),
      isExpanded && !isCut && furtherChoices(card),
    );
  }
}

/** @extends {Memoized<FactsProps>} */
class Facts extends Memoized {
  render() {
    const { card, isCut } = this.props;
    /** @type {{label: string, text: string, details: string[]}[]} */
    const facts = [];
    for (const [label, whole] of card.lines) {
      const text = isCut && whole.length > CHARACTERS_WHEN_CUT ? `${whole.slice(0, CHARACTERS_WHEN_CUT)}…` : whole;
      if (label) facts.push({ label, text, details: [] });
      else facts.at(-1)?.details.push(text);
    }
    const items = facts.map(({ label, text, details }) => [
      h("dt", null, label),
      h("dd", { class: styleOf(label, text) }, label === "Trust" ? prose(text) : text),
      details.length > 0 && detailsBlock(details, card.kind === "review", isCut),
    ]);
    return h("dl", null, items);
  }
}

/**
 * @param {string} label
 * @param {string} text
 */
function styleOf(label, text) {
  if (label === "What") return "what";
  if (label === "Process") return "muted small";
  const isWarning = ["Note", "Warning", "Client"].includes(label) || (label === "Trust" && /[A-Z]{4}/.test(text));
  return isWarning ? "warning" : "";
}

/**
 * @param {string[]} details
 * @param {boolean} isDifference
 * @param {boolean} isCut
 */
function detailsBlock(details, isDifference, isCut) {
  const shown = isCut ? details.slice(0, DETAILS_WHEN_CUT) : details;
  const runs = textRuns(shown, isDifference);
  if (shown.length > DETAILS_BEFORE_SCROLLING) {
    const scrolling = { class: "block mono scrolls", tabIndex: 0, role: "group", "aria-label": "Details" };
    return h("dd", null, h("div", scrolling, runs), aside(`${counted(shown.length, "line")}. Scroll in the box to read them all.`));
  }
  const left = details.length - shown.length;
  return h("dd", null, h("div", { class: "block mono" }, runs), left > 0 && aside(`and ${counted(left, "more line")}`));
}

/**
 * @param {string} label
 * @param {string} key
 * @param {(event: MouseEvent) => unknown} action
 * @param {string} style
 */
function keyedButton(label, key, action, style) {
  return button([label, h("kbd", { "aria-hidden": true }, key)], action, { key, class: style, "aria-keyshortcuts": key });
}

/** @param {CardProps} props */
function answerRow({ card, isCut, isExpanded }) {
  const [plain] = card.choices;
  const lasting = lastingChoiceOf(card);
  const toggle = () => update({ expanded: isExpanded ? "" : card.id });
  const approvals = [
    furtherChoicesOf(card).length > 0 && button("More…", toggle, { key: "more", "aria-expanded": isExpanded }),
    lasting && keyedButton(lasting.label, "L", (event) => answer(card, lasting, event), ""),
    keyedButton(plain.label, "A", (event) => answer(card, plain, event), "strong"),
  ];
  return h(
    "div",
    { class: "row answers" },
    h("span", { class: "muted small grow" }, prose(card.footer)),
    keyedButton(card.deny_label, "D", (event) => answer(card, null, event), "danger"),
    isCut ? keyedButton("Open in full", "O", () => openInFull(card), "") : approvals,
  );
}

/** @param {Card} card */
const furtherChoicesOf = (card) => card.choices.slice(1).filter((choice) => choice !== lastingChoiceOf(card));

/** @param {Card} card */
function furtherChoices(card) {
  /** @param {Choice} choice */
  const row = (choice) =>
    h(
      "div",
      { class: "row" },
      h("span", { class: "small grow" }, choice.covers),
      button(choice.label, (event) => answer(card, choice, event)),
    );
  return h("div", { class: "choices" }, furtherChoicesOf(card).map(row));
}
