//! Finds the failures that git and GraphQL servers report under the status 200, so that the log does not miss them.

use garita_gate::{Outcome, Permit};
use garita_git::ReportReader;
use garita_policy::{Action, Effect};
use http::StatusCode;

use crate::message::json::{JsonScanner, Token};

pub(super) enum FailureReader {
    Push(ReportReader),
    Json(ErrorsReader),
}

/// Looks for a list of objects under the key `errors`, at the top of the reply.
#[derive(Default)]
pub(super) struct ErrorsReader {
    scanner: JsonScanner,
    is_in_errors: bool,
}

impl FailureReader {
    pub fn new(permit: &Permit, status: StatusCode) -> Option<Box<Self>> {
        match permit.action() {
            _ if status != StatusCode::OK => None,
            Action::Http(action) if action.push.is_some() => Some(Box::new(Self::Push(ReportReader::default()))),
            Action::Http(action) if matches!(action.effect, Effect::Calls(_)) => {
                Some(Box::new(Self::Json(ErrorsReader::default())))
            }
            _ => None,
        }
    }

    /// Takes the reply as the client gets it. The result is set at once, since a client need not read on to the end.
    pub fn push(&mut self, piece: &[u8], permit: &mut Permit) {
        match self {
            Self::Push(report) => {
                report.push(piece);
                if let Some(rejected) = report.rejected_refs() {
                    permit.set_rejected(rejected.is_whole_push, rejected.message);
                }
            }
            Self::Json(errors) => {
                if errors.finds_error(piece) {
                    permit.set_explained_result(Outcome::ERRORS, "the reply lists errors".into());
                }
            }
        }
    }
}

impl ErrorsReader {
    fn finds_error(&mut self, mut piece: &[u8]) -> bool {
        let mut has_found = false;
        while !piece.is_empty() {
            let Ok((token, length)) = self.scanner.next(piece) else { break };
            if token == Token::KeyEnd && self.scanner.depth() == 1 {
                self.is_in_errors = self.scanner.key_is_in(&["errors"]);
            }
            has_found |= self.is_in_errors && self.scanner.depth() > 2;
            piece = &piece[length..];
        }
        has_found
    }
}
