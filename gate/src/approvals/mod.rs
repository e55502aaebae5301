//! The cards that wait for a person, and the grants and denials that their answers leave behind.

mod answers;
mod grant;
mod question;
mod store;
mod waiting;

pub(crate) use grant::{ApprovedBy, AttemptResult, Topic};
pub use question::{PendingAnswer, Question};
pub(crate) use store::{Approvals, Coverage, LockedApprovals, Need, UsedGrant};
pub use waiting::Answer;
pub(crate) use waiting::{Asker, WaitingCard};
#[cfg(test)]
pub(crate) use {answers::DENIAL_LIFETIME, grant::GRANT_LIFETIME, waiting::CARD_LIFETIME};
