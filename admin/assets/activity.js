// The view of the log: requests or decisions, searched as you type.

import { call } from "./api.js";
import { exportLog, setFilter, showOlder } from "./log.js";
import { attempt } from "./notices.js";
import { confirmProposal } from "./policy.js";
import { state } from "./store.js";
import { VERDICTS, timeline } from "./timeline.js";
import { actionsCell, aside, button, cell, checkbox, empty, heading, periodSelect, prose } from "./ui.js";
import { select, table, tag, tightCell, valueOf, when } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Row } from "./types.js" */

export function Activity() {
  const { filter, rows, limit, isLoading, minutes } = state.log;
  const tabs = [
    button("Requests", () => setFilter({ decisions: false }), { "aria-pressed": !filter.decisions }),
    button("Decisions", () => setFilter({ decisions: true }), { "aria-pressed": filter.decisions }),
  ];
  const exports = [button("Export CSV", () => exportLog("csv")), button("Export JSON Lines", () => exportLog("jsonl"))];
  const list = rows.length ? table(["Time", filter.decisions ? "Event" : "Result", "What"], rows.map(tableRow)) : noRows();
  return h(
    "section",
    null,
    heading("Activity", tabs),
    h("div", { class: "row" }, chainStatus(), exports),
    filters(),
    timeline(minutes, filter.period),
    h("div", { "aria-busy": isLoading }, list),
    rows.length >= limit && !isLoading && button("Show older", showOlder),
  );
}

function chainStatus() {
  const { chain } = state.log;
  if (!chain) return h("p", { class: "small grow" }, tag("neutral", "Verifying the chain…"));
  const verdict = chain.whole ? tag("allowed", `Chain verified at ${when(chain.time)}`) : tag("refused", "Chain broken");
  return h("p", { class: "small grow" }, verdict, " ", h("span", { class: chain.whole ? "muted" : "error" }, chain.text));
}

function filters() {
  const { filter } = state.log;
  /**
   * @param {"search" | "session" | "credential" | "host"} name
   * @param {string} label
   * @param {string} placeholder
   */
  const input = (name, label, placeholder) => {
    /** @param {Event} event */
    const onInput = (event) => attempt(() => setFilter({ [name]: valueOf(event) }));
    return h("input", { type: "search", "aria-label": label, placeholder, value: filter[name], onInput });
  };
  /** @type {[string, string][]} */
  const results = ["", ...VERDICTS].map((verdict) => [verdict, verdict || "Any result"]);
  return h(
    "div",
    { class: "filters", role: "search" },
    input("search", "Search", "Search for any text"),
    input("session", "Session", "Session's id"),
    input("credential", "Credential", "Credential's name"),
    input("host", "Host", "Host, in full"),
    select("Result", results, filter.verdict, (verdict) => setFilter({ verdict })),
    periodSelect(filter.period, (period) => setFilter({ period })),
    !filter.decisions && checkbox("Only writes", filter.writes, (writes) => setFilter({ writes })),
  );
}

function noRows() {
  const { filter, isLoading } = state.log;
  if (isLoading) return empty("Searching…");
  const isFiltered = filter.search || filter.session || filter.credential || filter.host || filter.verdict || filter.writes;
  if (filter.period) {
    const title = isFiltered ? "Nothing matches in this period" : "Nothing happened in this period";
    return empty(title, button("Look through the whole log", () => setFilter({ period: 0 })));
  }
  return empty(isFiltered ? "Nothing matches" : "Nothing has happened yet", "Each request is written here before it is sent.");
}

/** @param {Row} row */
async function proposeAllowing({ parts, credential }) {
  confirmProposal(await call("propose", { parts, credential }));
}

/** @param {Row} row */
function tableRow(row) {
  const { action, credential, session } = row;
  const foreignKeys = (row.foreign_keys ?? []).map((key) => `with the foreign key ${key}`);
  const facts = [row.caller, credential && `with ${credential}`, ...foreignKeys, row.approval && "you approved it"];
  const summary = row.deed ?? row.summary?.replace(/:$/, "");
  const isRefusedByPolicy = row.result === "policy" || row.result === "wrong_host";
  const canPropose = isRefusedByPolicy && ["http", "https"].includes(row.parts?.kind ?? "");
  return h(
    "tr",
    { key: row.record },
    tightCell(aside(when(row.time))),
    tightCell(tag(row.verdict, row.label)),
    cell(
      action ? h("div", { class: "mono" }, action) : h("div", null, row.detail),
      summary && h("div", { class: "small" }, summary),
      row.message && h("div", { class: "small" }, prose(row.message)),
      row.could_be_forged && h("div", { class: "small error" }, "Written while the vault was locked, so it could have been forged."),
      aside(facts.filter(Boolean).join(" · ")),
    ),
    actionsCell(
      canPropose && button("Allow…", () => proposeAllowing(row)),
      session && button("Session", () => setFilter({ session })),
    ),
  );
}
