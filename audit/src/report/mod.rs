//! What each session did, worked out from the index's summaries.

mod lines;

use std::collections::BTreeMap;

use garita_policy::presets::AGENTS;
use garita_policy::{Access, Code};
use serde::{Deserialize, Serialize};

pub use lines::ReportLine;

use crate::index::{Checked, Span, Walk};
use crate::reader::Reader;
use crate::summarizer::Summarizer;
use crate::summary::{Ending, SessionFacts, Summary, Tally};
use crate::views::timestamp;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The one that was active last comes last.
    pub sessions: Vec<SessionReport>,
    pub checked: Checked,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionReport {
    /// Absent for the refusals of processes that belong to no session.
    pub session: Option<String>,
    /// Such as "Claude Code in shop (feat/cart)".
    pub name: Option<String>,
    pub project: Option<String>,
    pub caller: Option<String>,
    /// The times of its first and last record in the period.
    pub from: String,
    pub to: String,
    pub wrote: Vec<ReportItem>,
    /// The writes that were sent, and that the server rejected or rolled back.
    pub not_kept: Vec<ReportItem>,
    pub refused: Vec<ReportItem>,
    /// How many requests went to each host.
    pub read: BTreeMap<String, u64>,
    /// The same, for the reads that got no answer.
    pub unreached: BTreeMap<String, u64>,
    pub tunnelled: BTreeMap<String, u64>,
    pub model_calls: u64,
    pub telemetry_sent: u64,
    pub telemetry_refused: u64,
    pub cards_approved: u64,
    pub cards_denied: u64,
    /// What each of its lasting grants covered.
    pub grants: Vec<String>,
    pub was_revoked: bool,
    /// It was refused so often that some refusals were only counted.
    pub has_unrecorded_refusals: bool,
}

/// Requests that did the same, and ended alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportItem {
    /// What was done and where, in words.
    pub what: String,
    pub host: Option<String>,
    pub count: u64,
    pub credential: Option<String>,
    pub ending: Ending,
    pub message: Option<String>,
    pub could_be_forged: bool,
}

impl Reader {
    /// Of the filter, only `since` and `session` apply.
    pub fn report(&self) -> Report {
        let mut summary = self.summarise(|span| self.ends_search(span));
        let mut by_session = BTreeMap::<Option<String>, Vec<Tally>>::new();
        for tally in summary.tallies {
            let session = tally.topic.session.as_deref().map(String::from);
            let is_wanted = self.matcher.session.is_none() || self.matcher.session == session;
            // A note with no session is about the vault or the daemon.
            if is_wanted && (session.is_some() || tally.topic.access.is_some()) {
                by_session.entry(session).or_default().push(tally);
            }
        }

        let mut sessions = Vec::new();
        for (session, tallies) in by_session {
            let facts = session.as_ref().and_then(|id| summary.sessions.remove(id)).unwrap_or_default();
            sessions.push(SessionReport::new(session, facts, tallies));
        }
        sessions.sort_by(|one, other| one.to.cmp(&other.to));
        Report { sessions, checked: self.checked() }
    }

    /// Tells as one of the sessions that one process has had in turn, which are given oldest first.
    pub fn report_on(&self, sessions: &[String]) -> Report {
        let mut summary = self.summarise(|span| sessions.first().is_none_or(|id| span.summary.has_start_of(id)));
        let is_own = |tally: &Tally| sessions.iter().any(|id| tally.topic.session.as_deref() == Some(id));
        summary.tallies.retain(is_own);
        let mut facts = SessionFacts::default();
        for id in sessions.iter().rev() {
            facts.add_earlier(summary.sessions.remove(id).unwrap_or_default());
        }
        let session = SessionReport::new(sessions.last().cloned(), facts, summary.tallies);
        Report { sessions: vec![session], checked: self.checked() }
    }

    /// Sums up the period, from the log's end back to the span for which `is_last` holds.
    fn summarise(&self, is_last: impl Fn(&Span) -> bool) -> Summary {
        let since = self.matcher.since.unwrap_or(0);
        let has_older = |span: &Span| span.summary.earliest().is_some_and(|earliest| earliest < since);
        let has_newer = |span: &Span| span.summary.latest().is_some_and(|latest| latest >= since);
        let mut summarizer = Summarizer::default();
        let mut walk = Walk::new(&self.source);
        while let Some((file, span)) = walk.next(|span| has_older(span) && has_newer(span)) {
            let was_last = is_last(&span);
            if has_older(&span) {
                if has_newer(&span) {
                    let entries = self.source.read(file, &span.block).entries;
                    summarizer.add_earlier(Summarizer::of(entries.iter().filter(|entry| entry.time >= since)));
                }
                take_names(&mut summarizer.summary, &span.summary);
            } else {
                summarizer.add_earlier(span.summary);
            }
            if was_last {
                break;
            }
        }

        // A session that began before the period is named there.
        let mut summary = summarizer.finish();
        while self.lacks_names(&summary)
            && let Some((_, span)) = walk.next(|_| false)
        {
            take_names(&mut summary, &span.summary);
        }
        summary
    }

    fn lacks_names(&self, summary: &Summary) -> bool {
        let is_described = |id: &str| summary.sessions.get(id).is_some_and(|facts| facts.is_described);
        let is_wanted = |id: &&str| self.matcher.session.as_deref().is_none_or(|wanted| wanted == *id);
        let ids = summary.tallies.iter().filter_map(|tally| tally.topic.session.as_deref());
        self.matcher.since.is_some() && !ids.filter(is_wanted).all(is_described)
    }
}

/// An agent makes these calls by itself, and some of them at every start.
fn is_agents_own(tally: &Tally) -> bool {
    tally.topic.credential.as_ref().is_some_and(|name| name.ends_with(":login"))
}

fn take_names(summary: &mut Summary, earlier: &Summary) {
    for (id, facts) in &earlier.sessions {
        summary.sessions.entry(id.clone()).or_default().take_names_from(facts);
    }
}

impl SessionReport {
    fn new(session: Option<String>, facts: SessionFacts, mut tallies: Vec<Tally>) -> Self {
        let mut report = Self {
            session,
            name: facts.name,
            project: facts.project,
            caller: facts.caller,
            from: timestamp(tallies.iter().map(|tally| tally.earliest).min().unwrap_or(0)),
            to: timestamp(tallies.iter().map(|tally| tally.latest).max().unwrap_or(0)),
            cards_approved: facts.cards_approved,
            cards_denied: facts.cards_denied,
            grants: facts.grants,
            was_revoked: facts.was_revoked,
            has_unrecorded_refusals: facts.has_unrecorded_refusals,
            ..Self::default()
        };
        tallies.retain(|tally| tally.count > 0);
        // A short report shows only the first few items.
        tallies.sort_by_key(|tally| (tally.topic.importance(), is_agents_own(tally), tally.first_record));

        let mut wrote = Vec::new();
        let mut not_kept = Vec::new();
        let mut refused = Vec::new();
        for tally in tallies {
            let Some(access) = tally.topic.access else { continue };
            let is_refused = tally.topic.is_refused();
            let has_kept_nothing = matches!(&tally.topic.ending, Ending::Failed(result) if result.has_kept_nothing());
            let host = tally.topic.host.as_deref().unwrap_or(lines::NO_HOST).to_owned();
            match access {
                Access::Telemetry if is_refused => report.telemetry_refused += tally.count,
                _ if is_refused => refused.push(tally),
                Access::Write if has_kept_nothing => not_kept.push(tally),
                Access::Write => wrote.push(tally),
                Access::Model => report.model_calls += tally.count,
                Access::Tunnel => *report.tunnelled.entry(host).or_default() += tally.count,
                Access::Telemetry => report.telemetry_sent += tally.count,
                Access::Read if tally.topic.ending != Ending::Sent => {
                    *report.unreached.entry(host).or_default() += tally.count;
                }
                Access::Read => *report.read.entry(host).or_default() += tally.count,
            }
        }
        Self { wrote: lines::writes(wrote), not_kept: lines::items(not_kept), refused: lines::items(refused), ..report }
    }

    /// Drops the refusals of what an agent tries by itself as it starts, unless a credential was out of its place.
    pub fn without_start_up(&self) -> Self {
        let misuses = [Code::WrongHost, Code::Misplaced].map(|code| Ending::Refused(code.into()));
        let is_tried = |what: &String| AGENTS.iter().any(|agent| agent.tried_at_start.contains(what));
        let mut report = self.clone();
        report.refused.retain(|item| !is_tried(&item.what) || misuses.contains(&item.ending));
        report
    }

    /// Whether it wrote or was refused. Reads and model calls are what every session does.
    pub fn is_worth_telling(&self) -> bool {
        !self.wrote.is_empty() || !self.not_kept.is_empty() || !self.refused.is_empty()
    }

    pub fn has_requests(&self) -> bool {
        self.is_worth_telling()
            || self.model_calls + self.telemetry_sent > 0
            || !self.read.is_empty()
            || !self.unreached.is_empty()
            || !self.tunnelled.is_empty()
    }

    pub fn has_unanswered_writes(&self) -> bool {
        self.wrote.iter().any(|item| item.ending == Ending::Unanswered)
    }
}
