// What the daemon sends, and the page's state. Only the type checker reads this.

import type { ComponentChildren } from "./vendor/preact.mjs";

export type Children = ComponentChildren;
export type Proof = { passphrase: string } | { passkey: unknown } | { unlocking_passkey: unknown };

export interface Choice {
  approval: "once" | "always" | { these: unknown } | { all: unknown };
  label: string;
  covers: string;
}

export interface Card {
  id: string;
  /** It changes whenever anything on the card does. */
  version: string;
  kind: string;
  title: string;
  /** A line with no label is a detail of the request. */
  lines: [string, string][];
  footer: string;
  deny_label: string;
  /** The first is the plain approval. */
  choices: Choice[];
  /** An approval would cover more than the card shows. */
  is_partly_unseen: boolean;
  /** Its session runs on another machine, whose word Garita has to take. */
  is_reported: boolean;
  client_left: boolean;
  age_seconds: number;
  /** The page works this out from the age, in milliseconds since 1970. */
  askedAt: number;
}

export interface Session {
  id: string;
  name: string;
  caller: string;
  machine: string | null;
  approved: boolean;
  confined: boolean;
  signature: string;
  changed: boolean;
  used: Record<string, number>;
}

export interface Grant {
  id: string;
  session_name: string;
  covers: string;
  uses: number;
  expires: string | null;
}

export interface Report {
  session: string | null;
  title: string;
  from: string;
  to: string;
  lines: [string, string][];
}

export interface Poll {
  stamp: string;
  /** The ids of the waiting cards, oldest first. */
  waiting: string[];
  /** Those of them that the page does not have yet, or has an older version of. */
  cards: Card[];
  sessions: Session[];
  grants: Grant[];
  records: number;
}

/** A request has `action`, and a decision `detail`. */
export interface Row {
  record: number;
  time: string;
  verdict: string;
  label: string;
  could_be_forged: boolean;
  session: string | null;
  caller: string | null;
  credential?: string | null;
  foreign_keys?: string[];
  action?: string;
  result?: string | number;
  approval?: string | null;
  parts?: { kind: string } | null;
  deed?: string | null;
  summary?: string | null;
  message?: string | null;
  detail?: string;
}

export interface LogFilter {
  decisions: boolean;
  search: string;
  session: string;
  credential: string;
  host: string;
  verdict: string;
  writes: boolean;
  /** In hours. 0 is the whole log. */
  period: number;
}

/** For each minute that has any rows, as `2026-03-02T09:12` in UTC, how many of each verdict. */
export type Minutes = Record<string, Record<string, number>>;

export interface Log {
  filter: LogFilter;
  /** Newest first. */
  rows: Row[];
  /** How many rows the person has asked to see. */
  limit: number;
  isLoading: boolean;
  minutes: Minutes | null;
  /** The last record that `minutes` has counted. */
  countedTo: number;
  chain: { whole: boolean; text: string; time: number } | null;
}

export interface Credential {
  name: string;
  kind: string;
  hosts: string[];
  env: string[];
  approve: string;
  has_secret: boolean;
  public_key: string | null;
}

export interface Preset {
  name: string;
  title: string;
  hosts: string[];
  env: string[];
}

export interface Passkey {
  id: string;
  name: string;
  unlocks: boolean;
}

export interface Settings {
  credentials: Credential[];
  text: string;
  presets: Preset[];
  passkeys: Passkey[];
}

export interface Draft {
  text: string;
  /** The policy's text when the draft was begun. */
  base: string;
}

export interface Proposal {
  text: string;
  based_on: string;
  difference: string[];
  warnings: string[];
}

export interface Mistake {
  mistake: string;
  line: number | null;
}

export interface Notice {
  id: number;
  text: string;
  isProblem: boolean;
}

export interface State {
  /** Empty while the page is signed out. It is kept nowhere else, so a reload signs out. */
  token: string;
  whySignedOut: string;
  isConnected: boolean;
  logWasAltered: boolean;
  view: string;
  dialog: Children;
  notices: Notice[];

  /** Null until the daemon has first answered. */
  cards: Card[] | null;
  /** The id of the card that the keys act on, or else empty. */
  selected: string;
  /** Whether a card that comes to an empty list is selected. It is not if the last one left unanswered. */
  selectsNewCard: boolean;
  /** The ids of the long cards that are shown in full. */
  opened: string[];
  /** The id of the card whose further choices are shown. */
  expanded: string;
  /** The ids of the cards, sessions and grants for which a call is under way. */
  busy: string[];

  sessions: Session[];
  grants: Grant[];
  reports: { sessions: Report[]; left_out: number; damage: string | null; reviews: string[] } | null;
  reportPeriod: number;
  records: number;
  log: Log;

  settings: Settings | null;
  lastUse: Record<string, string> | null;
  newKey: { name: string; kind: string; line: string } | null;
  draft: Draft | null;
  mistake: Mistake | null;
}
