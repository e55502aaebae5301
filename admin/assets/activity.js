// The log: its two views, searched as you type, with a timeline and exports.

import { call, send } from "./api.js";
import { aside, attempt, button, cell, empty, h, heading, table, tag, tight, when } from "./dom.js";
import { applyPolicy } from "./settings.js";

/**
 * A request has the first of these fields, and a decision the last two.
 * @typedef {{record: number, time: string, verdict: string, could_be_forged: boolean,
 *   session: string | null, caller: string | null, foreign_keys?: string[],
 *   action?: string, credential?: string | null, result?: string | number, approval?: string | null,
 *   parts?: {kind: string} | null, summary?: string | null, message?: string | null, event?: string, detail?: string}} Row
 */

const PAGE_ROWS = 100;
const BUCKETS = 60;
const VERDICTS = ["allowed", "asked", "refused"];
/** @type {Record<string, string>} */
const RESULTS = {
  unknown: "no result yet",
  closed: "tunnelled",
  abandoned: "client left",
  policy: "against policy",
  approval_timeout: "unanswered",
};

/** @returns {import("./app.js").View} */
export function activityView() {
  /** @param {string} name */
  const input = (name) => h("input", { type: "search", "aria-label": name, placeholder: name, input: reload });
  const options = ["", ...VERDICTS].map((value) => h("option", { value }, value || "Any result"));
  const filters = {
    search: input("Search"),
    session: input("Session"),
    credential: input("Credential"),
    host: input("Host"),
    result: h("select", { "aria-label": "Result", change: reload }, ...options),
  };
  const tabs = ["Requests", "Decisions"].map((name, at) => button(name, () => ((decisions = at === 1), reload())));
  const [chain, chart, list] = [h("p", { class: "small grow" }), h("div", { class: "panel padded" }), h("div")];
  const older = button("Show older", () => load(true));
  let [decisions, records, isBusy, searching] = [false, 0, false, new AbortController()];
  /** @type {Row[]} */
  let rows = [];

  const query = () => ({
    decisions,
    ...Object.fromEntries(Object.entries(filters).map(([name, field]) => [name, field.value])),
  });

  function reload() {
    return load(false);
  }

  /**
   * @param {boolean} goesOn
   * @param {boolean} isQuiet Nobody asked for it, so the list stays until the new one is whole.
   */
  async function load(goesOn, isQuiet = false) {
    searching.abort();
    const { signal } = (searching = new AbortController());
    const found = goesOn ? [...rows] : [];
    const before = found.at(-1)?.record;
    const full = found.length + PAGE_ROWS;
    isBusy = true;
    const slow = setTimeout(() => signal.aborted || isQuiet || draw(found, true), 250);
    for await (const batch of batches(await send({ log: { ...query(), before, limit: PAGE_ROWS } }, signal))) {
      found.push(...batch);
      if (!isQuiet) draw(found, true);
    }
    clearTimeout(slow);
    draw(found, false);
    older.hidden = found.length < full;
    isBusy = false;
  }

  /**
   * @param {Row[]} found
   * @param {boolean} isSearching
   */
  function draw(found, isSearching) {
    rows = found;
    tabs.forEach((tab, at) => (tab.ariaPressed = `${decisions === (at === 1)}`));
    list.ariaBusy = `${isSearching}`;
    chart.hidden = !rows.length;
    older.hidden = true;
    if (!rows.length) {
      const isFiltered = Object.values(filters).some((field) => field.value);
      const title = isSearching ? "Searching…" : isFiltered ? "Nothing matches" : "Nothing has happened yet";
      return list.replaceChildren(empty(title, "Each request is written here before it is sent."));
    }
    chart.replaceChildren(...timeline(rows));
    /** @param {string} session */
    const narrow = (session) => ((filters.session.value = session), reload());
    const body = h("tbody", {}, ...rows.map((row) => drawRow(row, narrow)));
    list.replaceChildren(table(["Time", decisions ? "Event" : "Result", "What", ""], body));
  }

  async function verify() {
    chain.replaceChildren(tag("neutral", "Verifying the chain…"));
    /** @type {{whole: boolean, text: string}} */
    const { whole, text } = await call("verify");
    const verdict = whole ? tag("allowed", "Chain verified") : tag("refused", "Chain broken");
    chain.replaceChildren(verdict, h("span", { class: "muted" }, ` ${text}`));
  }

  /** @param {string} format */
  async function save(format) {
    const href = URL.createObjectURL(await (await send({ log: { ...query(), format } })).blob());
    h("a", { href, download: `garita-${decisions ? "sessions" : "activity"}.${format}` }).click();
    URL.revokeObjectURL(href);
  }

  const exports = [button("Export CSV", () => save("csv")), button("Export JSON Lines", () => save("jsonl"))];
  const element = h(
    "section",
    {},
    heading("Activity", ...tabs),
    h("div", { class: "row" }, chain, ...exports),
    h("div", { class: "filters", role: "search" }, ...Object.values(filters)),
    chart,
    list,
    older,
  );
  return {
    element,
    open: () => attempt(() => reload().then(verify)),
    update(state) {
      // The list stays still for someone who is reading further down, or working in it.
      const isInUse = isBusy || rows.length > PAGE_ROWS || list.contains(document.activeElement) || filters.search.value;
      if (!element.isConnected || isInUse || state.records === records) return;
      records = state.records;
      void attempt(() => load(false, true));
    },
  };
}

/**
 * The rows of a reply, as they arrive.
 * @param {Response} response
 * @returns {AsyncGenerator<Row[]>}
 */
async function* batches(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; (piece = (await reader?.read())?.value) !== undefined; ) {
    const lines = (rest + piece).split("\n");
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
}

/**
 * @param {Row} row
 * @param {(session: string) => unknown} narrow
 */
function drawRow(row, narrow) {
  const { action, parts, credential, session } = row;
  const result = `${row.event ?? row.result}`;
  const foreignKeys = (row.foreign_keys ?? []).map((key) => `with the foreign key ${key}`);
  const facts = [row.caller, credential && `with ${credential}`, ...foreignKeys, row.approval && "you approved it"];
  const propose = async () => applyPolicy(await call({ propose: { parts, credential } }), result === "wrong_host");
  const canPropose = ["policy", "wrong_host"].includes(result) && ["http", "https"].includes(parts?.kind ?? "");
  return h(
    "tr",
    {},
    tight(aside(when(row.time))),
    tight(tag(row.verdict, RESULTS[result] ?? result.replaceAll("_", " "))),
    cell(
      h("div", { class: action ? "mono" : "" }, action ?? row.detail),
      row.summary && h("div", { class: "small" }, row.summary.replace(/:$/, "")),
      row.message && h("div", { class: "small" }, row.message),
      row.could_be_forged && h("div", { class: "small error" }, "Written while the vault was locked, so it could have been forged."),
      aside(facts.filter(Boolean).join(" · ")),
    ),
    tight(h("div", { class: "row" }, session && button("Session", () => narrow(session)), canPropose && button("Allow…", propose))),
  );
}

/** @param {Row[]} rows Newest first. */
function timeline(rows) {
  const times = rows.map((row) => Date.parse(row.time));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const buckets = Array.from({ length: BUCKETS }, () => VERDICTS.map(() => 0));
  rows.forEach((row, at) => {
    const bucket = buckets[Math.floor(((times[at] - first) / (last - first + 1)) * BUCKETS)];
    if (VERDICTS.includes(row.verdict)) bucket[VERDICTS.indexOf(row.verdict)] += 1;
  });
  const tallest = Math.max(1, ...buckets.map((counts) => counts.reduce((sum, count) => sum + count)));
  const columns = buckets.map((counts) => {
    const bars = VERDICTS.map((verdict) => h("i", { class: verdict }));
    bars.forEach((bar, at) => (bar.style.height = `${(100 * counts[at]) / tallest}%`));
    return h("div", {}, ...bars);
  });
  const totals = VERDICTS.map((verdict) => tag(verdict, `${rows.filter((row) => row.verdict === verdict).length} ${verdict}`));
  return [
    h("div", { class: "row" }, h("span", { class: "muted small grow" }, `The ${rows.length} shown below`), ...totals),
    h("div", { class: "timeline", "aria-hidden": "true" }, ...columns),
    h("div", { class: "row muted small" }, h("span", { class: "grow" }, when(first)), when(last)),
  ];
}
