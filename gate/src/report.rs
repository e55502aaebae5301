//! What a session has done, for the launcher that ends with it.

use std::time::Duration;

use garita_audit::{Report, SessionReport};

use crate::gate::Gate;
use crate::sessions::SessionHandle;

/// The end of a session cuts its streams, and each then logs its result.
const RESULT_WAIT: Duration = Duration::from_millis(5);
const RESULT_ATTEMPTS: usize = 40;

impl Gate {
    /// It takes no authority, since only the session's own launcher has the handle. There is none while the vault is
    /// locked. Blocks.
    pub fn report_on(&self, session: &SessionHandle) -> Option<Report> {
        let ids = session.0.session_ids();
        let mut attempts = 1;
        loop {
            let report = self.journal.log.reader().ok()?.report_on(&ids);
            if !report.sessions.iter().any(SessionReport::has_unanswered_writes) || attempts == RESULT_ATTEMPTS {
                return Some(report);
            }
            attempts += 1;
            std::thread::sleep(RESULT_WAIT);
        }
    }
}
