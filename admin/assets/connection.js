// Signs in, and keeps the state as the daemon has it.

import { setCards } from "./answers.js";
import { call } from "./api.js";
import { refreshLog } from "./log.js";
import { attempt } from "./notices.js";
import { loadReports } from "./sessions.js";
import { state, update } from "./store.js";

/** @import { Poll, Proof } from "./types.js" */

const RETRY_MS = 1000;
/** The daemon answers a poll within two seconds. */
const POLL_TIMEOUT_MS = 20_000;

/** @param {Proof} proof */
export async function signIn(proof) {
  /** @type {{token: string, log_was_altered: boolean}} */
  const { token, log_was_altered } = await call("sign_in", proof);
  update({ token, logWasAltered: log_was_altered });
  void follow(token);
}

/**
 * Polls for as long as this sign-in is the page's.
 * @param {string} token
 */
async function follow(token) {
  let stamp = "";
  let failures = 0;
  while (state.token === token) {
    const known = new Map((state.cards ?? []).map((card) => [card.id, card]));
    const versions = [...known.values()].map((card) => card.version);
    try {
      /** @type {Poll} */
      const poll = await call("state", { stamp, versions }, AbortSignal.timeout(POLL_TIMEOUT_MS));
      if (state.token !== token) return;
      for (const card of poll.cards) known.set(card.id, { ...card, askedAt: Date.now() - card.age_seconds * 1000 });
      setCards(poll.waiting.flatMap((id) => known.get(id) ?? []));
      takeIn(poll);
      stamp = poll.stamp;
      failures = 0;
    } catch {
      failures += 1;
      // One dropped poll is not worth a word.
      if (failures > 1 && state.token === token) update({ isConnected: false });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** @param {Poll} poll */
function takeIn({ sessions, grants, records }) {
  const hasSameSessions = sessions.map(({ id }) => id).join() === state.sessions.map(({ id }) => id).join();
  update({ sessions, grants, records, isConnected: true });
  if (state.view === "activity") void attempt(refreshLog);
  if (state.view === "sessions" && !hasSameSessions) void attempt(loadReports);
}
