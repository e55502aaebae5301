// Draws the page from the state, and hands keys to the view that is shown.

import { Activity } from "./activity.js";
import { pressOnCards } from "./answers.js";
import { call } from "./api.js";
import { signIn } from "./connection.js";
import { Credentials } from "./credentials.js";
import { setFilter, verify } from "./log.js";
import { attempt, dismiss } from "./notices.js";
import { ProofForm } from "./proof.js";
import { Sessions, loadReports } from "./sessions.js";
import { loadSettings } from "./settings.js";
import { guardedElementOf, noteMovement, unsettleAll } from "./steady.js";
import { drawWith, state, update } from "./store.js";
import { button, icon, prose } from "./ui.js";
import { Fragment, h, render } from "./vendor/preact.mjs";
import { Waiting } from "./waiting.js";

/** @import { Proof } from "./types.js" */

const VIEWS = [
  { id: "waiting", name: "Waiting", component: Waiting, load: () => {} },
  { id: "sessions", name: "Sessions", component: Sessions, load: () => loadReports() },
  { id: "activity", name: "Activity", component: Activity, load: () => Promise.all([setFilter({}), verify()]) },
  { id: "credentials", name: "Credentials", component: Credentials, load: loadSettings },
];

const shownView = () => VIEWS.find((view) => view.id === state.view) ?? VIEWS[0];

function openView() {
  update({ view: location.hash.slice(1) });
  if (!state.token) return;
  document.querySelector("h1")?.focus();
  void attempt(shownView().load);
}

/** @param {Proof} proof */
async function signInAndOpen(proof) {
  await signIn(proof);
  openView();
}

/** @param {HTMLElement | null} element */
function focusPassphrase(element) {
  element?.querySelector("input")?.focus();
}

function SignIn() {
  const note = state.whySignedOut || "See what your agents are asking for.";
  return h(
    "main",
    { class: "panel sign-in", ref: focusPassphrase },
    h(
      ProofForm,
      { verb: "Sign in", submit: signInAndOpen, passkey: "unlocks" },
      icon(52),
      h("h1", null, "Garita"),
      h("p", { class: "muted", role: "status" }, prose(note)),
    ),
  );
}

function header() {
  const count = state.cards?.length ?? 0;
  const links = VIEWS.map((view) =>
    h(
      "a",
      { href: `#${view.id}`, "aria-current": view === shownView() ? "page" : undefined },
      view.name,
      view.id === "waiting" && count > 0 && h("span", { class: "count" }, count),
    ),
  );
  return h(
    "header",
    null,
    h(
      "div",
      null,
      h("span", { class: "brand" }, icon(26), "Garita"),
      h("nav", { "aria-label": "Views" }, links),
      button("Theme", switchTheme),
      button("Lock", () => call("lock")),
    ),
  );
}

/** @param {string} text */
const banner = (text) => h("p", { class: "banner", role: "alert" }, prose(text));

function SignedIn() {
  const newest = state.cards?.at(-1);
  // A confirmation quotes an agent's request, in which a backtick means something.
  const notices = state.notices.map(({ id, text, isProblem }) =>
    h("p", { key: id, class: isProblem ? "problem" : "", onClick: () => dismiss(id) }, isProblem ? prose(text) : text),
  );
  return h(
    Fragment,
    null,
    header(),
    h(
      "main",
      null,
      !state.isConnected && banner("Garita does not answer, so this page may be out of date. It keeps trying. If Garita was stopped, `garita admin` starts it."),
      state.logWasAltered && banner("The audit log was cut or rewritten since the vault was last open."),
      h(shownView().component, null),
      h("div", { class: "unseen", role: "status" }, newest && `Waiting: ${newest.title}`),
      h("div", { class: "notices", role: "log" }, notices),
    ),
    state.dialog,
  );
}

function switchTheme() {
  const page = document.documentElement.dataset;
  const isDark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  page.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", page.theme);
}

/** @param {KeyboardEvent} event */
function press(event) {
  // An Enter that is held down would click again and again, until the card had stood still for long enough.
  if (event.repeat && event.key === "Enter" && guardedElementOf(event)) event.preventDefault();
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select");
  if (!state.token || state.dialog || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const view = VIEWS[Number(event.key) - 1];
  if (view) location.hash = view.id;
  else if (shownView().component === Waiting) void attempt(() => pressOnCards(event));
}

function draw() {
  const root = /** @type {HTMLElement} */ (document.getElementById("root"));
  noteMovement(() => render(h(state.token ? SignedIn : SignIn, null), root));
  document.title = state.cards?.length ? `(${state.cards.length}) Garita` : "Garita";
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", openView);
addEventListener("keydown", press);
addEventListener("resize", unsettleAll);
// A key that is pressed just as the window comes to the front was meant for another window.
addEventListener("focus", unsettleAll);
drawWith(draw);
