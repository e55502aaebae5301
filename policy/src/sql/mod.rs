//! Postgres as the policy sees it: accounts, what a statement does, and the rules that match that.

mod account;
mod action;
mod rules;

pub use account::DatabaseAccount;
pub use action::{ObjectName, SqlAction, SqlClass, SqlConcern, SqlEffect, SqlOperation, SqlStatement};
pub(crate) use rules::SqlRule;
