// All of the page's state. It changes only through `update`, which draws the page before it returns, so a key or a
// click always acts on what is on the screen.

/** @import { State } from "./types.js" */

/** @returns {State} */
export function signedOutState() {
  return {
    token: "",
    whySignedOut: "",
    isConnected: true,
    logWasAltered: false,
    view: location.hash.slice(1),
    dialog: null,
    notices: [],
    cards: null,
    selected: "",
    selectsNewCard: true,
    opened: [],
    expanded: "",
    busy: [],
    sessions: [],
    grants: [],
    reports: null,
    reportPeriod: 24,
    records: 0,
    log: {
      filter: { decisions: false, search: "", session: "", credential: "", host: "", verdict: "", writes: false, period: 24 },
      rows: [],
      limit: 0,
      isLoading: true,
      minutes: null,
      countedTo: 0,
      chain: null,
    },
    settings: null,
    lastUse: null,
    newKey: null,
    // A draft of the policy outlasts a lock and a reload.
    draft: JSON.parse(sessionStorage.getItem("draft") ?? "null"),
    mistake: null,
  };
}

/** @type {Readonly<State>} */
export const state = signedOutState();

let draw = () => {};

/** @param {() => void} drawPage */
export function drawWith(drawPage) {
  draw = drawPage;
  draw();
}

/** @param {Partial<State>} changes */
export function update(changes) {
  Object.assign(state, changes);
  draw();
}

/**
 * Runs the action unless one is under way for this id already.
 * @param {string} id
 * @param {() => Promise<void>} action
 */
export async function whileBusy(id, action) {
  if (state.busy.includes(id)) return;
  update({ busy: [...state.busy, id] });
  try {
    await action();
  } finally {
    update({ busy: state.busy.filter((other) => other !== id) });
  }
}
