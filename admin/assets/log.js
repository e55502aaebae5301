// Loads the log's rows and their counts, keeps both fresh, and exports them.

import { call, send } from "./api.js";
import { announce, warn } from "./notices.js";
import { state, update } from "./store.js";
import { periodName, periodStart } from "./ui.js";

/** @import { Log, LogFilter, Minutes, Row } from "./types.js" */

const PAGE_ROWS = 100;

/** Cancels the calls for a filter that has changed since. */
let searching = new AbortController();
let callsUnderWay = 0;

/** @param {Partial<Log>} changes */
function updateLog(changes) {
  update({ log: { ...state.log, ...changes } });
}

/** @param {number} [before] Only the records with a lower number. */
function query(before) {
  const { decisions, search, verdict, period, session, credential, host, writes } = state.log.filter;
  return { decisions, search, verdict, filter: { since: periodStart(period), before, session, credential, host, writes } };
}

/**
 * The rows of a search, as they arrive.
 * @param {{after?: number, before?: number, limit: number}} range
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Row[]>}
 */
async function* search({ before, ...range }, signal) {
  const response = await send("log", { ...query(before), ...range }, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece = await reader?.read(); piece?.value !== undefined; piece = await reader?.read()) {
    signal.throwIfAborted();
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    yield lines.map((line) => JSON.parse(line));
  }
  signal.throwIfAborted();
}

/**
 * Adds the records since the last count to the chart.
 * @param {number} countedTo The last record that the log had before its rows were read.
 * @param {AbortSignal} signal
 */
async function countNewRecords(countedTo, signal) {
  /** @type {Minutes} */
  const added = await call("timeline", { ...query(countedTo + 1), after: state.log.countedTo }, signal);
  signal.throwIfAborted();
  const minutes = { ...state.log.minutes };
  for (const [minute, counts] of Object.entries(added)) {
    const sums = { ...minutes[minute] };
    for (const [verdict, count] of Object.entries(counts)) sums[verdict] = (sums[verdict] ?? 0) + count;
    minutes[minute] = sums;
  }
  updateLog({ minutes, countedTo });
}

/** @param {(signal: AbortSignal) => Promise<void>} load */
async function track(load) {
  callsUnderWay += 1;
  try {
    await load(searching.signal);
  } finally {
    callsUnderWay -= 1;
  }
}

/**
 * Shows these rows, and then a page of older ones.
 * @param {Row[]} newer
 * @param {AbortSignal} signal
 */
async function loadPage(newer, signal) {
  let rows = newer;
  updateLog({ isLoading: true, limit: newer.length + PAGE_ROWS });
  try {
    for await (const batch of search({ before: newer.at(-1)?.record, limit: PAGE_ROWS }, signal)) {
      rows = [...rows, ...batch];
      updateLog({ rows });
    }
  } finally {
    if (!signal.aborted) updateLog({ rows, isLoading: false });
  }
}

/** @param {Partial<LogFilter>} changes */
export function setFilter(changes) {
  searching.abort();
  searching = new AbortController();
  updateLog({ filter: { ...state.log.filter, ...changes }, minutes: null, countedTo: 0 });
  return track(async (signal) => {
    const records = state.records;
    await loadPage([], signal);
    await countNewRecords(records, signal);
  });
}

export function showOlder() {
  return track((signal) => loadPage(state.log.rows, signal));
}

/** Looks only at what the log has gained, and at the requests that had no result yet. */
export async function refreshLog() {
  if (callsUnderWay > 0 || state.records <= state.log.countedTo) return;
  await track(async (signal) => {
    const { rows, limit, countedTo } = state.log;
    const unfinished = rows.findLast((row) => row.result === "unknown");
    const after = Math.min(countedTo, (unfinished?.record ?? Infinity) - 1);
    const records = state.records;
    const newer = [];
    for await (const batch of search({ after, limit }, signal)) newer.push(...batch);
    updateLog({ rows: [...newer, ...rows.filter((row) => row.record <= after)].slice(0, limit) });
    await countNewRecords(records, signal);
  });
}

export async function verify() {
  updateLog({ chain: null });
  /** @type {{whole: boolean, text: string}} */
  const chain = await call("verify");
  updateLog({ chain: { ...chain, time: Date.now() } });
}

/** @param {string} format */
export async function exportLog(format) {
  const name = `garita-${state.log.filter.decisions ? "sessions" : "activity"}`;
  const response = await send("log", { ...query(), format });
  const isWhole = !response.headers.has("garita-log-damaged");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = isWhole ? `${name}.${format}` : `${name}-incomplete.${format}`;
  link.click();
  URL.revokeObjectURL(link.href);
  if (isWhole) announce(`Exported ${periodName(state.log.filter.period).toLowerCase()} as ${link.download}.`);
  else warn(`The log is damaged, so ${link.download} lacks some records. Its last row says so.`);
  await verify();
}

/** @param {string} session */
export function showSessionsActivity(session) {
  updateLog({ filter: { ...state.log.filter, decisions: false, session, period: state.reportPeriod } });
  location.hash = "activity";
}
