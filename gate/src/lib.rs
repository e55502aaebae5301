//! The one place where a decision is made and recorded, and the only user of the vault.
//!
//! A channel calls [`Gate::identify`] once for a connection and [`Gate::admit`] for each action. It gets a [`Permit`]
//! or a refusal. The gate has four parts: [`Sessions`], `Approvals`, [`Secrets`] and [`Journal`].

// Each module imports only those above it in this list.
mod choice;
mod clock;
mod epoch;
mod error;
mod home;
mod ids;
mod own_ports;
mod rate;
mod scrub;

mod card;

mod journal;

mod secrets;
mod sessions;

mod remembered;
mod request;

mod approvals;

mod gate;

mod admission;
mod control;
mod permit;

mod asking;
mod attach;
mod connect;
mod errand;
mod lifecycle;
mod refuse;
mod remember;
mod report;

mod wait;

mod admit;

pub use admission::ApprovalDetails;
pub use approvals::{Answer, GrantInfo, PendingAnswer, Question};
pub use card::{Card, CardKind, Offers, Reason, Unseen};
pub use choice::{Approval, Choice, Lifetime};
pub use clock::{BootClock, Clock};
pub use errand::Errand;
pub use error::Error;
pub use garita_audit::{ActivityRow, Checked, Filter, Happening, Head, Outcome, Reader, SessionRow};
pub use garita_audit::{Report, ReportItem, ReportLine, SessionReport};
pub use garita_vault::archive;
pub use gate::Gate;
pub use home::Home;
pub use journal::{ExportStatus, Journal, Notice, Viewer};
pub use own_ports::{OwnPort, OwnPorts};
pub use permit::{BodyDigest, Cancellation, IssuedKeys, Minted, Permit, Route, TokenRequest, WireSecret};
pub use permit::{ExportPermit, PendingResult, SecretHeader};
pub use scrub::{LiveMasks, Masks, Scrubber};
pub use secrets::{
    Authority, Change, CredentialInfo, KindOfCredential, PasskeyChange, PolicyChange, Roots, Secrets, Snapshot,
};
pub use secrets::{check_new_passphrase, create};
pub use sessions::{Client, Desktop, Entrypoint, HeldBytes, Launch, SessionHandle, SessionInfo, Sessions};
pub use sessions::{Lending, Machine};

#[cfg(test)]
mod tests;
