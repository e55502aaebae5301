// The view of the running sessions, their lasting approvals, and what each session has done.

import { call } from "./api.js";
import { showSessionsActivity } from "./log.js";
import { announce } from "./notices.js";
import { guardedElementOf, isDeliberate } from "./steady.js";
import { state, update, whileBusy } from "./store.js";
import { actionsCell, alert, aside, button, cell, counted, empty, heading, periodSelect, periodStart } from "./ui.js";
import { prose, subheading, table, tag, tightCell, when } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Grant, Report, Session, State } from "./types.js" */

export function Sessions() {
  const { sessions, grants } = state;
  const none = empty("No agent is running", prose("Start one with `garita run -- claude`."));
  return h(
    "section",
    null,
    heading("Sessions", button("Revoke all", revokeAll, { class: "danger" })),
    sessions.length ? table(["Who", "Trust", "Has used"], sessions.map(sessionRow)) : none,
    grants.length > 0 && [subheading("Grants"), table(["Covers", "Used", "Ends"], grants.map(grantRow))],
    unansweredReviews(),
    subheading("What each session did", periodSelect(state.reportPeriod, loadReports), button("Refresh", () => loadReports())),
    reports(),
  );
}

/** It is of use with no session listed too, since those of another machine return when their link does. */
function revokeAll() {
  return whileBusy("all sessions", async () => {
    /** @type {number} */
    const count = await call("revoke", null);
    announce(`Revoked ${counted(count, "session")}.`);
  });
}

/**
 * @param {{id: string, call: string, subject: string}} revocation
 * @param {string} label
 */
function revokeButton({ id, call: name, subject }, label) {
  /** @param {MouseEvent} event */
  const revoke = async (event) => {
    if (!isDeliberate(event, guardedElementOf(event))) return;
    await whileBusy(id, async () => {
      await call(name, id);
      announce(`Revoked ${subject}.`);
    });
  };
  return button(label, revoke, { class: "danger", "aria-label": `${label} ${subject}` });
}

/** @param {Session} session */
function trustTags({ approved, confined, machine, signature, changed }) {
  const confinement = confined ? tag("allowed", "confined") : tag("refused", "unconfined");
  return [
    approved ? tag("allowed", "approved") : tag("asked", "not approved"),
    machine ? tag("asked", "reported, not verified") : confinement,
    tag(signature === "unsigned" ? "neutral" : "allowed", signature),
    changed && tag("refused", "changed"),
  ];
}

/** @param {Session} session */
function sessionRow(session) {
  const { id, name, caller } = session;
  const used = Object.entries(session.used).map(([credential, count]) => h("div", null, `${credential} × ${count.toLocaleString()}`));
  return h(
    "tr",
    { key: id, "data-steady": id },
    cell(h("strong", null, name), aside(caller), aside(h("code", null, id))),
    h("td", { class: "tags" }, h("div", { class: "row" }, trustTags(session))),
    tightCell(used.length ? used : aside("nothing used yet")),
    actionsCell(revokeButton({ id, call: "revoke", subject: `${name}, session ${id}` }, "Revoke")),
  );
}

/** @param {Grant} grant */
function grantRow({ id, covers, session_name, uses, expires }) {
  return h(
    "tr",
    { key: id, "data-steady": id },
    cell(h("div", { class: "mono" }, covers), aside(`for ${session_name}`)),
    tightCell(counted(uses, "use")),
    tightCell(expires ? `until ${when(expires)}` : "until the session ends"),
    actionsCell(revokeButton({ id, call: "revoke_grant", subject: `the approval of ${covers}` }, "Revoke")),
  );
}

/** Cancels the call for a period that has changed since. */
let loading = new AbortController();

export async function loadReports(period = state.reportPeriod) {
  loading.abort();
  loading = new AbortController();
  update({ reportPeriod: period });
  /** @type {State["reports"]} */
  const loaded = await call("report", periodStart(period), loading.signal);
  update({ reports: loaded });
}

function reports() {
  if (!state.reports) return aside("Reading the log…");
  const { sessions, left_out, damage } = state.reports;
  return [
    damage && alert(damage),
    sessions.length ? sessions.map(reportPanel) : aside("No session made a request in this period."),
    left_out > 0 && aside(prose(`And ${counted(left_out, "earlier session")}, which \`garita report --since\` shows.`)),
  ];
}

function unansweredReviews() {
  const reviews = state.reports?.reviews ?? [];
  if (!reviews.length) return null;
  return h(
    "div",
    { class: "panel padded stack report" },
    subheading("Changed files that await review"),
    reviews.map((review) => h("div", { class: "mono" }, review)),
    aside(prose("Answer their cards under Waiting. `garita review` has those without a card too.")),
  );
}

/** @param {Report} report */
function reportPanel({ session, title, from, to, lines }) {
  const facts = lines.map(([label, text]) => [label && h("dt", null, label), h("dd", null, text)]);
  const toActivity = session && button("Activity", () => showSessionsActivity(session), { "aria-label": `Activity of ${title}` });
  return h(
    "div",
    { class: "panel padded stack report" },
    h("div", { class: "row" }, h("h3", { class: "grow" }, title), aside(`${when(from)} to ${when(to)}`), toActivity),
    facts.length > 0 && h("dl", null, facts),
  );
}
