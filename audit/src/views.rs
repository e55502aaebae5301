//! The two views of the log: sessions and decisions, and requests with their results.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, SystemTime};

use garita_policy::ActionParts;
use serde::{Deserialize, Serialize};

use crate::reader::Reader;
use crate::record::{Event, Happening, Note, Outcome, Request, Response};
use crate::segments::Entry;

/// How many rows may queue behind a request whose result has not turned up.
const WINDOW: usize = 8192;

#[derive(Debug, Serialize, Deserialize)]
pub struct SessionRow {
    pub record: u64,
    pub time: String,
    #[serde(flatten)]
    pub note: Note,
    /// It was written while the vault was locked, when anyone who can write to the log's folder could have added it.
    pub could_be_forged: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ActivityRow {
    pub record: u64,
    pub time: String,
    pub operation: String,
    pub session: Option<String>,
    pub caller: String,
    pub action: String,
    pub parts: Option<ActionParts<'static>>,
    pub credential: Option<String>,
    pub foreign_keys: Vec<String>,
    pub body_sha256: Option<String>,
    pub summary: Option<String>,
    pub policy: Option<String>,
    pub session_approved: bool,
    pub approval: Option<String>,
    /// The gate let it through.
    pub sent: bool,
    pub result: Outcome,
    pub message: Option<String>,
    /// The request or its result was written while the vault was locked. See [`SessionRow::could_be_forged`].
    pub could_be_forged: bool,
}

impl Reader {
    pub fn sessions(&self) -> impl Iterator<Item = SessionRow> {
        self.oldest_first().filter_map(session_row)
    }

    pub fn sessions_newest_first(&self) -> impl Iterator<Item = SessionRow> {
        self.newest_first().filter_map(session_row)
    }

    pub fn activity(&self) -> impl Iterator<Item = ActivityRow> {
        let mut entries = self.oldest_first().fuse();
        let mut queue = RowQueue::default();
        let mut late_responses = None;
        std::iter::from_fn(move || {
            while !queue.is_first_complete() && queue.len() <= WINDOW {
                let Some(entry) = entries.next() else { break };
                queue.push(entry);
            }
            let is_overdue = !queue.is_first_complete() && queue.len() > WINDOW;
            let mut row = queue.pop()?;
            if is_overdue
                && let Some(response) = late_responses.get_or_insert_with(|| self.late_responses()).remove(&row.record)
            {
                row.set_result(response);
            }
            Some(row)
        })
    }

    pub fn activity_newest_first(&self) -> impl Iterator<Item = ActivityRow> {
        let mut responses = HashMap::new();
        self.newest_first().filter_map(move |Entry { number, time, event, could_be_forged }| match event {
            Event::Request(request) => {
                let mut row = ActivityRow::new(number, time, request, could_be_forged);
                if let Some(response) = responses.remove(&number) {
                    row.set_result(response);
                }
                Some(row)
            }
            Event::Response(response) => {
                responses.insert(response.request, LoggedResponse { response, could_be_forged });
                None
            }
            Event::Note(_) => None,
        })
    }

    /// The results that came a window or more after their request, such as those of long streams.
    fn late_responses(&self) -> HashMap<u64, LoggedResponse> {
        let mut responses = HashMap::new();
        for Entry { number, event, could_be_forged, .. } in self.oldest_first() {
            if let Event::Response(response) = event
                && number.saturating_sub(response.request) >= WINDOW as u64
            {
                responses.insert(response.request, LoggedResponse { response, could_be_forged });
            }
        }
        responses
    }
}

struct LoggedResponse {
    response: Response,
    could_be_forged: bool,
}

/// Requests in the log's order, each waiting for its result.
#[derive(Default)]
struct RowQueue(VecDeque<QueuedRow>);

struct QueuedRow {
    row: ActivityRow,
    is_complete: bool,
}

impl RowQueue {
    fn push(&mut self, entry: Entry) {
        let Entry { number, time, event, could_be_forged } = entry;
        match event {
            Event::Request(request) => {
                let is_complete = request.result.is_some();
                let row = ActivityRow::new(number, time, request, could_be_forged);
                self.0.push_back(QueuedRow { row, is_complete });
            }
            Event::Response(response) => {
                if let Ok(index) = self.0.binary_search_by_key(&response.request, |queued| queued.row.record) {
                    self.0[index].row.set_result(LoggedResponse { response, could_be_forged });
                    self.0[index].is_complete = true;
                }
            }
            // What was under way when a daemon died has no result to wait for.
            Event::Note(note) if note.event == Happening::DaemonStarted => {
                for queued in &mut self.0 {
                    queued.is_complete = true;
                }
            }
            Event::Note(_) => {}
        }
    }

    fn pop(&mut self) -> Option<ActivityRow> {
        self.0.pop_front().map(|queued| queued.row)
    }

    fn is_first_complete(&self) -> bool {
        self.0.front().is_some_and(|queued| queued.is_complete)
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

impl ActivityRow {
    fn new(record: u64, time: u64, request: Request, could_be_forged: bool) -> Self {
        Self {
            record,
            time: timestamp(time),
            operation: request.operation.into(),
            session: request.session.map(Into::into),
            caller: request.caller.into(),
            action: request.action.into(),
            parts: request.parts.map(ActionParts::into_owned),
            credential: request.credential.map(Into::into),
            foreign_keys: request.foreign_keys,
            body_sha256: request.body_sha256,
            summary: request.summary.map(Into::into),
            policy: request.policy.map(Into::into),
            session_approved: request.session_approved,
            approval: request.approval.map(Into::into),
            sent: request.result.is_none(),
            result: request.result.unwrap_or(Outcome::UNKNOWN),
            message: request.message.map(Into::into),
            could_be_forged,
        }
    }

    fn set_result(&mut self, logged: LoggedResponse) {
        let LoggedResponse { response, could_be_forged } = logged;
        self.could_be_forged |= could_be_forged;
        self.sent = !response.unsent;
        self.result = response.result;
        self.message = response.message;
        self.body_sha256 = self.body_sha256.take().or(response.body_sha256);
    }
}

fn session_row(entry: Entry) -> Option<SessionRow> {
    let Event::Note(note) = entry.event else { return None };
    Some(SessionRow { record: entry.number, time: timestamp(entry.time), note, could_be_forged: entry.could_be_forged })
}

fn timestamp(milliseconds: u64) -> String {
    const YEAR_9999: u64 = 253_402_300_799_000;
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds.min(YEAR_9999));
    humantime::format_rfc3339_millis(time).to_string()
}
