//! `report`, and the short form of it with which `run` ends.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use garita_admin::protocol::Request;
use garita_audit::{Filter, Report, ReportLine, SessionReport};
use garita_gate::SessionInfo;
use garita_policy::text::{self, visible};

use super::audit::time_ago;
use crate::cli::ReportOptions;
use crate::client::Client;
use crate::console::{self, BAD, BOLD, DIM, say};
use crate::reviews::{Reviews, heading};

const DEFAULT_PERIOD: Duration = Duration::from_secs(24 * 3600);
/// The sessions share this many items of each list, so that a day fits a screen.
const SHARED_ITEMS: usize = 24;
const MIN_ITEMS: usize = 2;
/// Each other one gets a single line.
const SESSIONS_IN_FULL: usize = 8;
const ITEMS_AT_END_OF_RUN: usize = 3;
const REVIEWS_NAMED: usize = 5;

pub fn report(client: &Client, options: ReportOptions) -> Result<()> {
    let period = options.since.map(|span| span.0).or(options.session.is_none().then_some(DEFAULT_PERIOD));
    let filter = Filter { since: period.map(time_ago), session: options.session.clone(), ..Filter::default() };
    let mut control = client.authenticate_or_recall()?;
    let report: Report = console::working("Indexing the log", || control.call(&Request::Report(filter)))?;
    if options.format.json || !report.checked.problems.is_empty() {
        console::tell(&report.checked);
    }
    let when = period.map_or("in the log".into(), |period| format!("in the last {}", period_in_words(period)));
    if let Some(id) = &options.session {
        ensure!(!report.sessions.is_empty(), "there is no session {id} {when}; `garita report` lists the recent ones");
    }
    if options.format.json {
        return Ok(console::json_lines(&report.sessions)?);
    }

    let running: Vec<SessionInfo> = control.call(&Request::Sessions)?;
    if options.session.is_some() {
        show(&report.sessions[0], &running, usize::MAX)?;
    } else {
        let sessions: Vec<SessionReport> = report.sessions.iter().map(SessionReport::without_start_up).collect();
        show_all(&sessions, &running, &when)?;
    }
    let project = options.session.and(report.sessions.first()).and_then(|session| session.project.as_deref());
    show_reviews(client, project)?;
    let style = if report.checked.problems.is_empty() { DIM } else { BAD };
    say!("{style}{}{style:#}", visible(&report.checked.to_string()))?;
    Ok(())
}

/// Tells nothing of a session that only read, unless the log has been tampered with.
pub fn tell_at_end(report: &Report) {
    for session in report.sessions.iter().map(SessionReport::without_start_up).filter(SessionReport::is_worth_telling) {
        let id = session.session.as_deref().unwrap_or_default();
        console::tell(format!("what this session did, from `garita report {id}`:"));
        for line in session.lines_of_requests(ITEMS_AT_END_OF_RUN) {
            console::tell(aligned(&line));
        }
    }
    if !report.checked.problems.is_empty() {
        console::tell(format!("WARNING: {}", report.checked));
    }
}

fn show_all(sessions: &[SessionReport], running: &[SessionInfo], when: &str) -> Result<()> {
    let active: Vec<&SessionReport> = sessions.iter().filter(|session| session.has_requests()).collect();
    if active.is_empty() {
        say!("No session made a request {when}.\n")?;
        return Ok(());
    }
    say!("{DIM}What was done {when}. `garita report SESSION` shows one session in full.{DIM:#}\n")?;
    let (in_full, in_short) = split_by_weight(active);
    let (told, only_read): (Vec<_>, Vec<_>) = in_short.into_iter().partition(|session| may_have_written(session));
    for session in &told {
        let counts = [
            (session.wrote.iter().map(|item| item.count).sum::<u64>(), "write"),
            (session.not_kept.iter().map(|item| item.count).sum(), "discarded write"),
            (session.refused.iter().map(|item| item.count).sum(), "refusal"),
            (session.tunnelled.values().sum(), "unread tunnel"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let counts: Vec<String> = counts.map(|(count, noun)| text::count(count as usize, noun)).collect();
        say!("{}: {}", title(session, running), counts.join(", "))?;
    }
    if !only_read.is_empty() {
        say!("{} only read and called a model.", text::count(only_read.len(), "other session"))?;
    }
    if !only_read.is_empty() || !told.is_empty() {
        say!()?;
    }
    let with_items = in_full.iter().filter(|session| session.is_worth_telling()).count();
    for session in in_full {
        show(session, running, MIN_ITEMS.max(SHARED_ITEMS / with_items.max(2)))?;
    }
    Ok(())
}

/// Gives those to show in full and the rest, each in its order. Those that did least give way, and then the oldest.
fn split_by_weight(sessions: Vec<&SessionReport>) -> (Vec<&SessionReport>, Vec<&SessionReport>) {
    let mut ranked = Vec::from_iter(sessions.into_iter().enumerate());
    ranked.sort_by_key(|(_, session)| (session.wrote.len(), may_have_written(session)));
    let heaviest = ranked.split_off(ranked.len().saturating_sub(SESSIONS_IN_FULL));
    [heaviest, ranked].map(|part| BTreeMap::from_iter(part).into_values().collect()).into()
}

fn may_have_written(session: &SessionReport) -> bool {
    session.is_worth_telling() || !session.tunnelled.is_empty()
}

fn show(session: &SessionReport, running: &[SessionInfo], max_items: usize) -> Result<()> {
    say!("{}", title(session, running))?;
    for line in session.lines(max_items) {
        say!("{}", visible(&aligned(&line)))?;
    }
    if !session.has_requests() {
        say!("  It made no request.")?;
    }
    say!()?;
    Ok(())
}

/// Those in one project, or else all.
fn show_reviews(client: &Client, project: Option<&str>) -> Result<()> {
    let mut reviews = Reviews::new(&client.home).unanswered();
    if let Some(project) = project.map(Path::new) {
        reviews.retain(|review| review.root.starts_with(project) || project.starts_with(&review.root));
    }
    if reviews.is_empty() {
        return Ok(());
    }
    say!("{BOLD}Waiting for `garita review`{BOLD:#}")?;
    for review in reviews.iter().take(REVIEWS_NAMED) {
        say!("  {}", visible(&heading(review)))?;
    }
    if reviews.len() > REVIEWS_NAMED {
        say!("  and {} more", reviews.len() - REVIEWS_NAMED)?;
    }
    say!()?;
    Ok(())
}

fn title(session: &SessionReport, running: &[SessionInfo]) -> String {
    let is_running = running.iter().any(|info| Some(&info.id) == session.session.as_ref());
    let state = if is_running { ", still running" } else { "" };
    let id = session.session.as_ref().map(|id| format!("{}, ", visible(id))).unwrap_or_default();
    format!("{BOLD}{}{BOLD:#}  {DIM}{id}{}{state}{DIM:#}", visible(&session.title()), session.period())
}

fn aligned(line: &ReportLine) -> String {
    format!("  {:8} {}", line.label, line.text)
}

fn period_in_words(period: Duration) -> String {
    let seconds = period.as_secs() as usize;
    let units = [(86400, "day"), (3600, "hour"), (60, "minute")];
    let fits = |(length, _): &(usize, &str)| seconds > *length && seconds.is_multiple_of(*length);
    let (length, unit) = units.into_iter().find(fits).unwrap_or((1, "second"));
    text::count(seconds / length, unit)
}
