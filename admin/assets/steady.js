// Nobody has chosen what has only just come under their pointer. So an element with the attribute `data-steady` takes
// an answer only once it has stood still on the screen for a moment. The attribute's value names its content.

import { warn } from "./notices.js";

const SETTLING_MS = 700;

/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();

const guardedElements = () => document.querySelectorAll("[data-steady]");

/** @param {Element} element */
function appearanceOf(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return [Math.round(top), Math.round(bottom), element.getAttribute("data-steady")].join();
}

/**
 * Measures the screen before and after, since a list also moves when the browser scrolls to make up for a lost row.
 * @param {() => void} draw
 */
export function noteMovement(draw) {
  const before = new Map([...guardedElements()].map((element) => [element, appearanceOf(element)]));
  draw();
  for (const element of guardedElements()) {
    if (before.get(element) !== appearanceOf(element)) unsettle(element);
  }
}

/** @param {Element} element */
export function unsettle(element) {
  movedAt.set(element, performance.now());
}

export function unsettleAll() {
  for (const element of guardedElements()) unsettle(element);
}

/**
 * Whether this key or click may act on the element. If not, it tells the person.
 * @param {UIEvent} event
 * @param {Element | null} element
 */
export function isDeliberate(event, element) {
  if (!element) return false;
  if (event.type === "click" && event.detail > 1) {
    warn("The second click of a double click was ignored.");
    return false;
  }
  // The event's own time counts, since a busy page handles it late.
  if (event.timeStamp < (movedAt.get(element) ?? Infinity) + SETTLING_MS) {
    warn("Ignored, because the list had just moved. Look again, then answer.");
    return false;
  }
  return true;
}

/** @param {Event} event */
export function guardedElementOf(event) {
  return event.target instanceof Element ? event.target.closest("[data-steady]") : null;
}
