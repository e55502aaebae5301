//! The verdict on a login to a database, and on a statement there.

use super::requirements::{ApprovalKind, Requester, Requirements, wrong_host};
use crate::credential::{Credential, PostgresCredential};
use crate::keywords::Approve;
use crate::policy::Policy;
use crate::refusal::{Code, Refusal};
use crate::sql::{SqlAction, SqlClass, SqlConcern, SqlEffect, SqlOperation, SqlRule};
use crate::values::Name;

impl Policy {
    pub(super) fn judge_sql(&self, action: &SqlAction, requester: Requester) -> Result<Requirements, Refusal> {
        let target = &action.account.target;
        self.class_unless_denied(target)?;
        let credential = self.existing_credential(&action.credential)?;
        let postgres = credential.postgres().filter(|postgres| postgres.accounts.contains(&action.account));
        let postgres = postgres.ok_or_else(|| wrong_host(credential, target))?;
        requester.check_scope(&credential.name)?;
        match action.effect() {
            Some(effect) => judge_statement(credential, postgres, effect),
            None => Ok(Requirements::SESSION),
        }
    }
}

fn judge_statement(
    credential: &Credential,
    postgres: &PostgresCredential,
    effect: &SqlEffect,
) -> Result<Requirements, Refusal> {
    if effect.concern == Some(SqlConcern::ChangesRole) {
        return Err(Code::Policy.because("Garita never lets a session change a role or its password."));
    }
    if let Some(rule) = forbidding(&postgres.rules.deny, effect) {
        return Err(Code::Policy.because(format!("The rule `{rule}` of `{}` denies this statement.", credential.name)));
    }
    if let Some(only) = &postgres.rules.only {
        check_only(&credential.name, only, effect)?;
    }
    // These two may reach beyond the credential's database, so they ask whatever `approve` says.
    let must_ask = match effect.concern {
        Some(SqlConcern::NotUnderstood(_) | SqlConcern::Irreversible(_)) => true,
        Some(_) => credential.approve != Approve::Session,
        None => false,
    };
    if forbidding(&postgres.rules.ask, effect).is_some() {
        return Ok(Requirements::card(ApprovalKind::Call));
    }
    if must_ask {
        // A test suite makes the same functions and extensions at each run.
        let may_last =
            credential.approve == Approve::Session && matches!(effect.concern, Some(SqlConcern::NotUnderstood(_)));
        return Ok(Requirements { may_last, ..Requirements::card(ApprovalKind::Call) });
    }
    if effect.class == SqlClass::Control || is_allowed(credential, &postgres.rules.allow, effect) {
        return Ok(Requirements::SESSION);
    }
    Ok(Requirements::of_use(credential, effect.class == SqlClass::Read))
}

fn forbidding<'a>(rules: &'a [SqlRule], effect: &SqlEffect) -> Option<&'a SqlRule> {
    rules.iter().find(|rule| effect.operations.iter().any(|operation| rule.forbids(operation, &effect.verb)))
}

fn permits(rules: &[SqlRule], operation: &SqlOperation, effect: &SqlEffect) -> bool {
    // Every driver asks for the server's version and the like.
    let reads_no_table = operation.is_select() && operation.object.is_none();
    reads_no_table || rules.iter().any(|rule| rule.permits(operation, &effect.verb))
}

fn check_only(name: &Name, only: &[SqlRule], effect: &SqlEffect) -> Result<(), Refusal> {
    if effect.class == SqlClass::Control {
        return Ok(());
    }
    if matches!(effect.concern, Some(SqlConcern::NotUnderstood(_))) {
        let message = format!("`{name}` is limited by `only`, and Garita cannot tell what this statement does.");
        return Err(Code::Policy.because(message));
    }
    match effect.operations.iter().find(|operation| !permits(only, operation, effect)) {
        Some(operation) => {
            Err(Code::Policy.because(format!("`{name}` is limited by `only`, which lacks {}.", operation.as_rule())))
        }
        None => Ok(()),
    }
}

/// What a write reads needs no rule, unless reads need cards too.
fn is_allowed(credential: &Credential, allow: &[SqlRule], effect: &SqlEffect) -> bool {
    let passes = |operation: &SqlOperation| {
        (operation.is_select() && credential.approve != Approve::Call) || permits(allow, operation, effect)
    };
    let is_named = |operation: &SqlOperation| allow.iter().any(|rule| rule.permits(operation, &effect.verb));
    effect.main_operations().any(is_named) && effect.operations.iter().all(passes)
}
