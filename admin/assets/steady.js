// Nobody has chosen what they have not seen. So an element with the attribute `data-steady` takes an answer only once
// it has stood still on the screen for a moment, and takes a key only while it is in view. The attribute's value names
// its content.

import { warn } from "./notices.js";

const SETTLING_MS = 700;
/** How much of an element, or of the window for a taller one, must be in view for a key to answer it. */
const SHARE_IN_VIEW = 0.9;
/** The style sheet leaves this many pixels for the notices when it scrolls a card into view. */
const ROOM_FOR_NOTICES = 100;

/** @type {WeakMap<Element, number>} */
const movedAt = new WeakMap();
/**
 * Where notices have just gone. A click there was meant for the notice.
 * @type {{box: DOMRect, time: number}[]}
 */
let uncovered = [];

const guardedElements = () => [...document.querySelectorAll("[data-steady]")];
const notices = () => [...document.querySelectorAll(".notices p")];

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
  const before = new Map(guardedElements().map((element) => [element, appearanceOf(element)]));
  const covers = notices().map((notice) => ({ notice, box: notice.getBoundingClientRect() }));
  draw();
  for (const element of guardedElements()) {
    if (before.get(element) !== appearanceOf(element)) unsettle(element);
  }
  const now = performance.now();
  uncovered = uncovered.filter(({ time }) => now < time + SETTLING_MS);
  for (const { notice, box } of covers) {
    if (!notice.isConnected) uncovered.push({ box, time: now });
  }
}

/** @param {Element} element */
export function unsettle(element) {
  movedAt.set(element, performance.now());
}

export function unsettleAll() {
  for (const element of guardedElements()) unsettle(element);
}

/** @param {Element} element */
export function isInView(element) {
  const coveredFrom = notices()[0]?.getBoundingClientRect().top ?? innerHeight;
  const viewEnd = Math.max(coveredFrom, innerHeight - ROOM_FOR_NOTICES);
  const { top, bottom, height } = element.getBoundingClientRect();
  return Math.min(bottom, viewEnd) - Math.max(top, 0) >= Math.min(height, viewEnd) * SHARE_IN_VIEW;
}

/** @param {Element} element */
export function scrollToShow(element) {
  const fits = element.getBoundingClientRect().height < innerHeight * SHARE_IN_VIEW - ROOM_FOR_NOTICES;
  element.scrollIntoView({ block: fits ? "nearest" : "start" });
}

/** @param {MouseEvent} click */
function hitsVanishedNotice({ clientX, clientY, timeStamp }) {
  return uncovered.some(
    ({ box, time }) =>
      timeStamp < time + SETTLING_MS && clientX >= box.left && clientX <= box.right && clientY >= box.top && clientY <= box.bottom,
  );
}

/**
 * Whether this key or click may act on the element. If not, it tells the person.
 * @param {UIEvent} event
 * @param {Element | null} element
 */
export function isDeliberate(event, element) {
  if (!element) return false;
  // Enter or Space on a button arrives as a click too, but counts no clicks.
  const isByPointer = event instanceof MouseEvent && event.detail > 0;
  if (isByPointer && event.detail > 1) {
    warn("The second click of a double click was ignored.");
    return false;
  }
  if (!isByPointer && !isInView(element)) {
    scrollToShow(element);
    unsettle(element);
    warn("Ignored, because it was out of view. Here it is.");
    return false;
  }
  // The event's own time counts, since a busy page handles it late.
  const hasJustMoved = event.timeStamp < (movedAt.get(element) ?? Infinity) + SETTLING_MS;
  if (hasJustMoved || (isByPointer && hitsVanishedNotice(event))) {
    warn("Ignored, because the list had just moved. Look again, then answer.");
    return false;
  }
  return true;
}

/** @param {Event} event */
export function guardedElementOf(event) {
  return event.target instanceof Element ? event.target.closest("[data-steady]") : null;
}
