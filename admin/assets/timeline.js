// The chart of the chosen period.

import { aside, periodName, periodStart, tag, when } from "./ui.js";
import { h } from "./vendor/preact.mjs";

/** @import { Minutes } from "./types.js" */

const COLUMNS = 60;
const MINUTE_MS = 60_000;
export const VERDICTS = ["allowed", "asked", "refused"];
const STACKED = [...VERDICTS, "neutral"];

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/**
 * @param {Minutes | null} minutes Null while they are being counted.
 * @param {number} period
 */
export function timeline(minutes, period) {
  const now = Date.now();
  const counted = Object.entries(minutes ?? {}).map(([minute, counts]) => ({ time: Date.parse(`${minute}Z`), counts }));
  const start = periodStart(period) ?? counted.reduce((earliest, { time }) => Math.min(earliest, time), now);
  const columns = Array.from({ length: COLUMNS }, () => STACKED.map(() => 0));
  for (const { time, counts } of counted) {
    if (time + MINUTE_MS < start) continue;
    const index = Math.floor(((time - start) / (now - start + 1)) * COLUMNS);
    const column = columns[Math.min(Math.max(index, 0), COLUMNS - 1)];
    for (const [layer, verdict] of STACKED.entries()) column[layer] += counts[verdict] ?? 0;
  }

  const tallest = Math.max(1, ...columns.map(sum));
  /** @param {number[]} column */
  const bars = (column) =>
    column.map((count, layer) => count > 0 && h("i", { class: STACKED[layer], style: { height: `${(100 * count) / tallest}%` } }));
  const totals = STACKED.map((verdict, layer) => {
    const total = sum(columns.map((column) => column[layer]));
    if (verdict === "neutral") return total > 0 && tag(verdict, `${total.toLocaleString()} other`);
    return tag(verdict, `${total.toLocaleString()} ${verdict}`);
  });
  return h(
    "div",
    { class: "panel padded" },
    h("div", { class: "row" }, h("span", { class: "muted small grow" }, periodName(period)), minutes ? totals : tag("neutral", "Counting…")),
    h("div", { class: "timeline", "aria-hidden": true }, columns.map((column) => h("div", null, bars(column)))),
    h("div", { class: "row spread" }, aside(when(start)), aside("now")),
  );
}
