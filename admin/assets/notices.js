// Lines that show for a moment, and that a screen reader says.

import { SignedOut, messageOf } from "./api.js";
import { state, update } from "./store.js";

const SHOWN_MS = 5000;
const MAX_SHOWN = 2;
const MAX_CHARACTERS = 240;

let lastId = 0;

/**
 * @param {string} whole
 * @param {boolean} isProblem
 */
function show(whole, isProblem) {
  const text = whole.length > MAX_CHARACTERS ? `${whole.slice(0, MAX_CHARACTERS)}…` : whole;
  lastId += 1;
  const id = lastId;
  const others = state.notices.filter((notice) => notice.text !== text);
  update({ notices: [...others, { id, text, isProblem }].slice(-MAX_SHOWN) });
  setTimeout(() => dismiss(id), SHOWN_MS);
}

/** @param {number} id */
export function dismiss(id) {
  update({ notices: state.notices.filter((notice) => notice.id !== id) });
}

/** @param {string} text */
export function announce(text) {
  show(text, false);
}

/** @param {string} text */
export function warn(text) {
  show(text, true);
}

/**
 * Runs an action, and tells the person if it fails.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    const wasCancelled = error instanceof DOMException && error.name === "AbortError";
    if (!wasCancelled && !(error instanceof SignedOut)) warn(messageOf(error));
  }
}
