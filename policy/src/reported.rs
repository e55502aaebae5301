//! What a relay on another machine says of its processes. Nothing here can be verified.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;
use crate::values::Name;

const MAX_PATH_CHARACTERS: usize = 200;

/// Stands for one process of one machine, and stays the same when the link is made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReportedId(#[serde(with = "hex")] pub [u8; 16]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportedProcess {
    pub pid: u32,
    /// Its script or its executable.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportedSession {
    pub id: ReportedId,
    /// The processes above its root. It starts revoked if one of them is.
    pub ancestors: Vec<ReportedId>,
    pub root: ReportedProcess,
    /// The name of the folder in which it was launched.
    pub project: Option<String>,
    pub confined: bool,
    /// The credentials that it wants, where that is not all that the machine has been lent.
    pub scope: Option<Vec<Name>>,
    /// The same for agents' logins, by the agent's command.
    pub logins: Option<Vec<String>>,
    /// Its trust bundle has no public roots.
    pub has_short_bundle: bool,
}

/// Who has opened one connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportedOpener {
    pub process: Option<ReportedProcess>,
    /// The command of the coding agent that it is, or runs under.
    pub agent: Option<String>,
}

impl fmt::Display for ReportedId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Short, and safe to show.
impl fmt::Display for ReportedProcess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", text::clipped(&text::visible(&self.path), MAX_PATH_CHARACTERS), self.pid)
    }
}
