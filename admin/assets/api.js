// Calls to the daemon.

import { signedOutState, state, update } from "./store.js";

/** Its message is written for the person. Every other error is the browser's. */
export class Problem extends Error {}

export class SignedOut extends Problem {}

/**
 * @param {string} name
 * @param {unknown} [argument]
 * @param {AbortSignal} [signal]
 */
export async function send(name, argument, signal) {
  const token = state.token;
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  let response;
  try {
    response = await fetch(`/api/${name}`, { method: "POST", headers, body: JSON.stringify(argument), signal });
  } catch {
    signal?.throwIfAborted();
    throw new Problem("Garita does not answer. If it was stopped, `garita admin` starts it.");
  }
  if (response.ok) return response;

  const message = await response.text();
  if (response.status !== 401) throw new Problem(message);
  // The reply may belong to an earlier sign-in.
  if (token && token === state.token) update({ ...signedOutState(), whySignedOut: message });
  throw new SignedOut(message);
}

/**
 * @template Answer
 * @param {string} name
 * @param {unknown} [argument]
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answer>}
 */
export async function call(name, argument, signal) {
  const response = await send(name, argument, signal);
  return response.json();
}

/** @param {unknown} error */
export function messageOf(error) {
  if (error instanceof Problem) {
    const sentence = error.message.charAt(0).toUpperCase() + error.message.slice(1);
    return sentence.endsWith(".") ? sentence : `${sentence}.`;
  }
  console.error(error);
  return "That did not work. Try again, or reload the page.";
}
