//! How far the export of the log has got.

use garita_audit::Head;
use serde::{Deserialize, Serialize};

pub(crate) struct ExportProgress {
    pub collector: String,
    /// The collector has the log up to this head.
    pub exported: Head,
    pub problem: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ExportStatus {
    pub collector: String,
    /// How many of the log's records the collector does not have yet. The log's own keys and signatures count too.
    pub behind: u64,
    /// Why the last attempt failed, or what the collector has turned down.
    pub problem: Option<String>,
}

impl ExportProgress {
    pub fn status(&self, head: Head) -> ExportStatus {
        let behind = head.count.saturating_sub(self.exported.count);
        ExportStatus { collector: self.collector.clone(), behind, problem: self.problem.clone() }
    }
}
