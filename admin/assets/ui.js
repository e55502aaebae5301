// The small parts that every view uses. Nothing is ever parsed as markup, so an agent's text stays text.

import { attempt } from "./notices.js";
import { h } from "./vendor/preact.mjs";

/** @import { Children } from "./types.js" */

const PERIODS = new Map([
  [1, "The last hour"],
  [24, "The last 24 hours"],
  [7 * 24, "The last 7 days"],
  [30 * 24, "The last 30 days"],
  [0, "The whole log"],
]);

/**
 * @param {Children} label
 * @param {(event: MouseEvent) => unknown} action
 * @param {Record<string, unknown>} [attributes]
 */
export function button(label, action, attributes = {}) {
  /** @param {MouseEvent} event */
  const onClick = (event) => attempt(() => action(event));
  return h("button", { type: "button", onClick, ...attributes }, label);
}

/**
 * @param {string} tone
 * @param {string} text
 */
export const tag = (tone, text) => h("span", { class: `tag ${tone}` }, text);

/**
 * @param {string} title
 * @param {...Children} actions
 */
export const heading = (title, ...actions) =>
  h("div", { class: "row" }, h("h1", { class: "grow", tabIndex: -1 }, title), ...actions);

/**
 * @param {string} title
 * @param {...Children} actions
 */
export const subheading = (title, ...actions) => h("div", { class: "row" }, h("h2", { class: "grow" }, title), ...actions);

/** @param {number} size */
export const icon = (size) => h("img", { src: "icon.svg", alt: "", width: size, height: size });

/**
 * @param {string} title
 * @param {...Children} advice
 */
export const empty = (title, ...advice) =>
  h("div", { class: "panel empty" }, icon(44), h("h2", null, title), h("p", { class: "muted" }, ...advice));

/** @param {...Children} content */
export const aside = (...content) => h("div", { class: "muted small" }, ...content);

/**
 * One of Garita's own messages, with what stands in backticks set as code. It drops them, so it is not for a request.
 * @param {string} text
 */
export const prose = (text) => text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));

/** @param {string} text */
export const alert = (text) => h("p", { class: "error", role: "alert" }, prose(text));

/**
 * @param {string} label
 * @param {Children} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h("div", null, h("label", null, label, control), hint && aside(prose(hint)));

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} change
 */
export function checkbox(label, checked, change) {
  const onChange = () => attempt(() => change(!checked));
  return h("label", { class: "check" }, h("input", { type: "checkbox", checked, onChange }), label);
}

/**
 * @param {string} label
 * @param {[string, string][]} options Each is a value and its text.
 * @param {string} value
 * @param {(value: string) => unknown} change
 */
export function select(label, options, value, change) {
  /** @param {Event} event */
  const onChange = (event) => attempt(() => change(valueOf(event)));
  const items = options.map(([own, text]) => h("option", { value: own }, text));
  return h("select", { "aria-label": label, value, onChange }, items);
}

/** @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * @param {number} hours
 * @param {(hours: number) => unknown} change
 */
export function periodSelect(hours, change) {
  /** @type {[string, string][]} */
  const options = [...PERIODS].map(([own, text]) => [String(own), text]);
  return select("Period", options, String(hours), (value) => change(Number(value)));
}

/** @param {number} hours */
export const periodName = (hours) => PERIODS.get(hours) ?? "";

/**
 * In milliseconds since 1970, or null for the whole log.
 * @param {number} hours
 */
export const periodStart = (hours) => (hours ? Date.now() - hours * 3_600_000 : null);

/**
 * In a narrow window each row becomes a block, and the titles are read only by screen readers.
 * @param {string[]} titles The last column, which has no title, holds buttons.
 * @param {Children} rows
 */
export function table(titles, rows) {
  const cells = titles.map((title) => h("th", { scope: "col" }, title));
  const actions = h("th", { scope: "col" }, h("span", { class: "unseen" }, "Actions"));
  return h("div", { class: "panel" }, h("table", null, h("thead", null, h("tr", null, cells, actions)), h("tbody", null, rows)));
}

/** @param {...Children} content */
export const cell = (...content) => h("td", null, ...content);

/** @param {...Children} content */
export const tightCell = (...content) => h("td", { class: "tight" }, ...content);

/** @param {...Children} buttons */
export const actionsCell = (...buttons) => h("td", { class: "tight actions" }, h("div", { class: "row" }, ...buttons));

/** @param {string | number} time */
export function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? TIME.format(date) : DATE_AND_TIME.format(date);
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @type {Record<string, string>} */
const DIFFERENCE_TONES = { "+": "allowed", "-": "refused", "@": "muted" };
const LINES_IN_RUN = 200;

/**
 * Lines as a few runs of text, which stays quick however many there are. The browser lays out only the runs in view.
 * @param {string[]} lines
 * @param {boolean} isDifference
 */
export function textRuns(lines, isDifference) {
  /** @type {{tone: string, lines: string[]}[]} */
  const runs = [];
  for (const line of lines) {
    const tone = isDifference ? (DIFFERENCE_TONES[line[0]] ?? "") : "";
    const last = runs.at(-1);
    if (last && last.tone === tone && last.lines.length < LINES_IN_RUN) last.lines.push(line);
    else runs.push({ tone, lines: [line] });
  }
  return runs.map((run, index) => {
    const isLazy = index > 0 && run.lines.length === LINES_IN_RUN;
    return h("div", { class: isLazy ? `${run.tone} lazy` : run.tone }, `${run.lines.join("\n")}\n`);
  });
}
