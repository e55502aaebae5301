//! The two views of the log: sessions and decisions, and requests with their results.

use std::time::{Duration, SystemTime};

use garita_policy::{Access, ActionParts};
use serde::{Deserialize, Serialize};

use crate::record::{Entry, Event, LoggedResponse, Note, Outcome, Request};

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
    pub host: Option<String>,
    pub access: Access,
    /// What it did in words, such as "pushed 3 commits to main", where `action` does not tell.
    pub deed: Option<String>,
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

impl SessionRow {
    pub(crate) fn of(entry: Entry) -> Option<Self> {
        let Entry { head, time, event: Event::Note(note), could_be_forged } = entry else { return None };
        Some(Self { record: head.count, time: timestamp(time), note, could_be_forged })
    }
}

impl ActivityRow {
    pub(crate) fn new(record: u64, time: u64, request: Request, could_be_forged: bool) -> Self {
        Self {
            record,
            time: timestamp(time),
            host: request.host().map(Into::into),
            access: request.access(),
            deed: request.deed().map(Into::into),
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

    pub(crate) fn set_result(&mut self, logged: LoggedResponse) {
        let LoggedResponse { response, could_be_forged } = logged;
        self.could_be_forged |= could_be_forged;
        self.sent = !response.unsent;
        self.result = response.result;
        self.message = response.message;
        self.body_sha256 = self.body_sha256.take().or(response.body_sha256);
    }
}

pub(crate) fn timestamp(milliseconds: u64) -> String {
    const YEAR_9999: u64 = 253_402_300_799_000;
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds.min(YEAR_9999));
    humantime::format_rfc3339_millis(time).to_string()
}
