// Signs in, keeps the state fresh, and shows one view at a time.

import { activityView } from "./activity.js";
import { SignedOut, call, proofForm, signIn } from "./api.js";
import { announce, button, h, icon } from "./dom.js";
import { sessionsView } from "./sessions.js";
import { settingsView } from "./settings.js";
import { waitingView } from "./waiting.js";

/**
 * @typedef {{id: string, kind: string, title: string, lines: [string, string][], footer: string,
 *   labels: {approve: string, deny: string}}} Card
 * @typedef {{id: string, caller: string, approved: boolean, confined: boolean, signature: string, changed: boolean,
 *   fingerprint: string | null, used: Record<string, number>}} Session
 * @typedef {{stamp: string, cards: Card[] | null, sessions: Session[], records: number}} State
 *   `cards` is null while they are unchanged.
 * @typedef {{element: HTMLElement, open?: () => unknown, update?: (state: State) => void,
 *   press?: (key: string) => void}} View
 */

const root = /** @type {HTMLElement} */ (document.getElementById("root"));

/** @param {string} note */
function showSignIn(note) {
  document.title = "Garita";
  /** @param {import("./api.js").Proof} proof */
  const act = async (proof) => void showApp(await signIn(proof));
  const form = proofForm("Sign in", act, icon(52), h("h1", {}, "Garita"), h("p", { class: "muted" }, note));
  root.replaceChildren(h("main", { class: "panel sign-in" }, form));
  form.querySelector("input")?.focus();
}

/** @param {boolean} logWasAltered */
async function showApp(logWasAltered) {
  /** @type {Record<string, View>} */
  const views = { Waiting: waitingView(), Sessions: sessionsView(), Activity: activityView(), Credentials: settingsView() };
  const names = Object.keys(views);
  const links = names.map((name) => h("a", { href: `#${name.toLowerCase()}` }, name));
  const count = links[0].appendChild(h("span", { class: "count", hidden: true }));
  const tools = [button("Theme", switchTheme), button("Lock", () => call("lock"))];
  const main = h("main");
  const brand = h("span", { class: "brand" }, icon(26), "Garita");
  root.replaceChildren(h("header", {}, h("div", {}, brand, h("nav", { "aria-label": "Views" }, ...links), ...tools)), main);

  let shown = views.Waiting;
  const navigate = () => {
    const at = Math.max(0, links.findIndex((link) => link.hash === location.hash));
    links.forEach((link, own) => (link.ariaCurrent = own === at ? "page" : null));
    shown = views[names[at]];
    main.replaceChildren(shown.element);
    main.querySelector("h1")?.focus();
    shown.open?.();
  };
  /** @param {KeyboardEvent} event */
  const press = (event) => {
    const isTyping = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
    if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const link = links[Number(event.key) - 1];
    if (link) link.click();
    else shown.press?.(event.key);
  };
  const listening = new AbortController();
  addEventListener("hashchange", navigate, { signal: listening.signal });
  addEventListener("keydown", press, { signal: listening.signal });
  navigate();
  if (logWasAltered) announce("The audit log was cut or rewritten since it was last open.");

  try {
    for (let stamp = ""; ; ) {
      /** @type {State} */
      const state = await call({ state: stamp });
      stamp = state.stamp;
      if (state.cards) {
        document.title = state.cards.length ? `(${state.cards.length}) Garita` : "Garita";
        Object.assign(count, { hidden: !state.cards.length, textContent: `${state.cards.length}` });
      }
      Object.values(views).forEach((view) => view.update?.(state));
    }
  } catch (error) {
    listening.abort();
    showSignIn(error instanceof SignedOut ? "Garita was locked. Sign in again." : "Garita has stopped. Run garita admin.");
  }
}

function switchTheme() {
  const page = document.documentElement.dataset;
  const isDark = page.theme ? page.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (page.theme = isDark ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
showSignIn("See what your agents are asking for.");
