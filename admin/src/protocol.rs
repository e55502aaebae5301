//! The control socket's messages, one JSON object a line. It is private to one version of the binary.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use garita_gate::{Approval, Desktop, ExportStatus, Filter, Notice, Report, Roots};
pub use garita_gate::{CredentialInfo, KindOfCredential, PolicyChange};
use garita_logins::{LoginFile, Placeholders};
use garita_policy::edit::NewCredential;
use garita_policy::file::Sandbox;
use garita_policy::{KeyFingerprint, Name};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use zeroize::Zeroizing;

pub use crate::failure::Failure;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Bytes of a passphrase or secret on their way to the daemon.
pub type Private = Zeroizing<Vec<u8>>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// These first three keep their form in every version, so that any command can replace any daemon.
    Status,
    Lock,
    Stop,
    /// Gives this connection its authority, and unlocks the vault.
    Unlock(Private),
    /// Says that a person typed the passphrase which this connection has shown, so that it is remembered for their shell.
    Remember,
    /// Asks to go by what is remembered for the caller's shell, and gives whether anything is. That serves only to read
    /// the log and to launch a confined session.
    Recall,
    ChangePassphrase(Private),
    Policy,
    Credentials,
    /// Returns the public half of a key that it generates.
    EditCredential(CredentialEdit),
    Change {
        policy: Option<PolicyChange>,
        roots: Roots,
        secrets: Vec<(Name, Option<Private>)>,
    },
    /// What a session's environment needs. `texts` are searched for stored secrets.
    Prepare {
        scope: Option<Vec<Name>>,
        texts: Vec<String>,
    },
    /// After the reply `Ready` the client passes the listener, and for a confined session a netlink socket and a link.
    ///
    /// A session sends this again to the daemon that follows an upgrade, so each new field needs a default.
    Launch {
        pid: u32,
        name: String,
        #[serde(default)]
        folder: Option<PathBuf>,
        scope: Option<Vec<Name>>,
        confined: bool,
        /// The real files of the logins for which the session has placeholders.
        #[serde(default)]
        logins: Vec<LoginFile>,
        desktop: Option<Desktop>,
        #[serde(default)]
        own_keys: Vec<KeyFingerprint>,
        #[serde(default)]
        has_short_bundle: bool,
    },
    /// Lends these to the machine that `command` reaches. The connection gives up its authority for that.
    Attach {
        command: String,
        credentials: Vec<Name>,
        logins: Vec<LoginFile>,
    },
    /// After the reply `Ready` the client passes a socket that leads to that machine's relay. A row says that the
    /// relay takes commands, and the answer why the link has ended.
    Link,
    /// Pins the keys of a known_hosts file, and forgets those of a host. Gives how many of each.
    TrustHosts {
        lines: String,
        forget: Option<String>,
    },
    /// How many keys of a known_hosts file are not pinned yet.
    CountNewHostKeys(String),
    /// The credentials that have this secret.
    OwnersOf(Private),
    CopyVault,
    /// Logs in to a credential's databases, and gives a sentence for each role with a dangerous right.
    CheckRoles(Name),
    Cards,
    /// This and the next give what came of the answer, if the card was a review's.
    Approve {
        id: String,
        approval: Approval,
    },
    Deny(String),
    /// Makes the review cards match the changes that wait for an answer.
    UpdateReviewCards(ReviewScope),
    Sessions,
    Revoke(Option<String>),
    Grants,
    RevokeGrant(String),
    /// A row for each change, for as long as the client reads.
    Follow,
    /// Waits until the session that this connection launched has ended, and gives [`Finished`]. Meanwhile it
    /// gives a row whenever a card of that session has gone unanswered for a while.
    Finish,
    /// This and the next give rows, and then what was checked.
    AuditSessions,
    AuditActivity(Filter),
    Report(Filter),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialEdit {
    Add { name: Name, credential: NewCredential, secret: NewSecret },
    SetSecret { name: Name, secret: NewSecret },
    Remove { name: Name },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NewSecret {
    /// A token, or an SSH key file. An encrypted key with no `key_passphrase` fails with `KeyNeedsPassphrase`.
    Given {
        value: Private,
        key_passphrase: Option<Private>,
    },
    GenerateKey,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Row(Box<RawValue>),
    Ready,
    Done(Box<RawValue>),
    Failed(Failure),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub pid: Option<u32>,
    pub proxy: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
    pub version: Option<String>,
    /// It is a relay that answers, on a machine that is attached to another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_relay: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<ExportStatus>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Stopped,
    Locked,
    Unlocked,
}

#[derive(Serialize, Deserialize)]
pub struct Finished {
    /// The log's head after the session's last record.
    pub head: String,
    /// There is none while the vault is locked.
    pub report: Option<Report>,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyText {
    pub text: String,
    pub version: String,
    pub roots: Roots,
}

/// What a session's environment takes from the policy.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Exports {
    pub placeholders: BTreeMap<String, String>,
    /// Those of them that a project's own code may read, and that no agent, git, cloud or registry client logs in with.
    #[serde(default)]
    pub application_variables: Vec<String>,
    /// The variables that the launcher leaves unset after all.
    #[serde(skip)]
    pub left_to_project: Vec<String>,
    /// By the variable that lists them: the names and texts of files in the public folder.
    pub files: BTreeMap<String, Vec<(String, String)>>,
    pub has_ssh: bool,
    pub databases: Vec<DatabaseExport>,
    pub signing_keys: Vec<SigningKey>,
    /// One that the vault has, and that the session's scope leaves out.
    pub withheld_signing_key: Option<Name>,
    /// Settings for git, in order.
    pub git: Vec<(String, String)>,
    /// The policy names a loopback host, so clients must not bypass the proxy for it.
    pub proxied_loopback: Vec<String>,
}

/// A variable for a database's URL, whose host depends on the session's network.
#[derive(Clone, Serialize, Deserialize)]
pub struct DatabaseExport {
    pub variable: String,
    /// As a policy writes it.
    pub account: String,
    pub placeholder: String,
}

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub exports: Exports,
    pub sandbox: Sandbox,
    pub own_ports: Vec<u16>,
    /// The policy gives sessions their agents' real logins.
    pub shares_logins: bool,
    /// By the agent's command.
    pub login_placeholders: BTreeMap<String, Placeholders>,
    /// On an attached machine: the text of each lent login's file, with placeholders.
    #[serde(default)]
    pub lent_logins: BTreeMap<String, String>,
    /// Whether the policy tunnels any host.
    pub has_tunnels: bool,
    /// For each of the texts, whether it holds a stored secret.
    pub holds_secret: Vec<bool>,
    /// Whether a desktop, `watch` or a page would show a card now.
    pub can_show_cards: bool,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Cards(Vec<String>),
    Notice(Notice),
}

/// Which reviews get a card if they have none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReviewScope {
    /// The folders that the caller's session writes.
    pub roots: Vec<PathBuf>,
    /// Until then, only what cannot wait gets one.
    pub has_ended: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SigningKey {
    pub name: Name,
    /// As `TYPE BASE64`. It is unknown where a `from` command prints the key.
    pub public_key: Option<String>,
}
