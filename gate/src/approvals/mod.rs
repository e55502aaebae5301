//! The cards that wait for a person, and the grants and denials that their answers leave behind.

mod answers;
mod grant;
mod lasting;
mod question;
mod store;
mod topic;
mod waiting;

pub(crate) use grant::{ApprovedBy, AttemptResult};
pub use lasting::GrantInfo;
pub use question::{PendingAnswer, Question};
pub(crate) use store::{Approvals, Coverage, LockedApprovals, Need, UsedGrant};
pub(crate) use topic::{CallScope, Topic};
pub use waiting::Answer;
pub(crate) use waiting::{AskingRequest, Waiters, WaitingCard};
#[cfg(test)]
pub(crate) use {answers::DENIAL_LIFETIME, grant::GRANT_LIFETIME, waiting::CARD_LIFETIME};
