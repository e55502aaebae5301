//! Searches the log. The index says which blocks can hold a match, and only those are read.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::block::Block;
use crate::filter::{Filter, Matcher, View};
use crate::folder::{LogFile, list_files};
use crate::index::{Checked, Source, Span, Walk};
use crate::keys::PrivateKeys;
use crate::record::{Entry, Event, LoggedResponse};
use crate::views::{ActivityRow, SessionRow};

pub struct Reader {
    pub(crate) source: Source,
    pub(crate) matcher: Matcher,
}

/// A block that may hold a match.
struct Candidate<'a> {
    file: &'a LogFile,
    block: Block,
    /// The results that later blocks hold for its requests, by the number of the request.
    late_results: HashMap<u64, LoggedResponse>,
}

impl Reader {
    /// Reads a folder, with no index. For a log that is being written, use `Log::reader`.
    pub fn new(dir: &Path, keys: Arc<PrivateKeys>) -> io::Result<Self> {
        let files = list_files(dir)?;
        Ok(Self::of(Source { files, keys, store: None, unsaved: Vec::new(), end: None, checklist: Default::default() }))
    }

    pub(crate) fn of(source: Source) -> Self {
        Self { source, matcher: Matcher::default() }
    }

    pub fn with_filter(self, filter: Filter) -> Self {
        Self { matcher: filter.into(), ..self }
    }

    /// What has been checked for the rows that it has given so far.
    pub fn checked(&self) -> Checked {
        self.source.checklist.lock().result()
    }

    pub fn activity(&self) -> impl Iterator<Item = ActivityRow> {
        let candidates: Vec<Candidate> = self.candidates(View::Requests).collect();
        candidates.into_iter().rev().flat_map(|candidate| self.activity_in(candidate))
    }

    pub fn activity_newest_first(&self) -> impl Iterator<Item = ActivityRow> {
        self.candidates(View::Requests).flat_map(|candidate| self.activity_in(candidate).into_iter().rev())
    }

    pub fn sessions(&self) -> impl Iterator<Item = SessionRow> {
        let candidates: Vec<Candidate> = self.candidates(View::Notes).collect();
        candidates.into_iter().rev().flat_map(|candidate| self.notes_in(&candidate))
    }

    pub fn sessions_newest_first(&self) -> impl Iterator<Item = SessionRow> {
        self.candidates(View::Notes).flat_map(|candidate| self.notes_in(&candidate).into_iter().rev())
    }

    /// Whether nothing before this span can match.
    pub(crate) fn ends_search(&self, span: &Span) -> bool {
        let has_start = self.matcher.session.as_ref().is_some_and(|id| span.summary.has_start_of(id));
        has_start || self.ends_period(span)
    }

    /// Whether the span is wholly too old. Only signed times count, or a forged span could hide what lies before it.
    pub(crate) fn ends_period(&self, span: &Span) -> bool {
        let is_too_old = |since| span.summary.latest().is_some_and(|latest| latest < since);
        span.vouches_for_earlier && self.matcher.since.is_some_and(is_too_old)
    }

    /// Newest first.
    fn candidates(&self, view: View) -> impl Iterator<Item = Candidate<'_>> {
        let may_match = move |span: &Span| self.matcher.may_match(&span.summary, view);
        let mut walk = Walk::new(&self.source);
        let mut results = HashMap::new();
        let mut has_ended = false;
        std::iter::from_fn(move || {
            while !has_ended {
                let (file, span) = walk.next(may_match)?;
                has_ended = self.ends_search(&span);
                let is_candidate = may_match(&span);
                let unanswered = span.summary.unanswered.iter();
                let late_results = unanswered.filter_map(|request| results.remove_entry(&request.record)).collect();
                results.extend(span.summary.late_results);
                if is_candidate {
                    return Some(Candidate { file, block: span.block, late_results });
                }
            }
            None
        })
    }

    fn activity_in(&self, mut candidate: Candidate) -> Vec<ActivityRow> {
        let mut rows = Vec::new();
        for entry in self.source.read(candidate.file, &candidate.block).entries.into_iter().rev() {
            let is_match = self.matcher.matches(&entry);
            let Entry { head, time, event, could_be_forged } = entry;
            match event {
                Event::Response(response) => {
                    candidate.late_results.insert(response.request, LoggedResponse { response, could_be_forged });
                }
                Event::Request(request) if is_match => {
                    let result = candidate.late_results.remove(&head.count).filter(|_| request.result.is_none());
                    let mut row = ActivityRow::new(head.count, time, request, could_be_forged);
                    if let Some(result) = result {
                        row.set_result(result);
                    }
                    rows.push(row);
                }
                Event::Request(_) | Event::Note(_) => {}
            }
        }
        rows.reverse();
        rows
    }

    fn notes_in(&self, candidate: &Candidate) -> Vec<SessionRow> {
        let entries = self.source.read(candidate.file, &candidate.block).entries;
        entries.into_iter().filter(|entry| self.matcher.matches(entry)).filter_map(SessionRow::of).collect()
    }
}
