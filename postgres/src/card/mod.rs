//! What a card says of a statement.

mod values;

use garita_gate::{ApprovalDetails, Unseen};
use garita_policy::{Danger, DatabaseAccount, RequestKind, SqlConcern, SqlEffect, SqlStatement, text};
use sha2::{Digest, Sha256};

use crate::prepared::Bound;
use crate::wire::values_of;
pub use values::shown_value;

/// A bulk insert may bind tens of thousands.
const SHOWN_VALUES: usize = 1000;

pub struct Execution<'a> {
    pub account: &'a DatabaseAccount,
    pub statement: &'a SqlStatement,
    /// The statement's own text may have been shortened.
    pub whole_text: &'a str,
    pub bound: &'a Bound,
    pub is_in_transaction: bool,
    /// It looked like a read, and the server refused it as a write.
    pub was_refused_as_write: bool,
}

pub fn for_login(account: &DatabaseAccount) -> ApprovalDetails {
    ApprovalDetails { digest: Sha256::digest(account.to_string()).into(), ..ApprovalDetails::default() }
}

/// `is_only_account` says that the credential has no other, which an `allow` rule would cover too.
pub fn for_execution(execution: &Execution, is_only_account: bool) -> ApprovalDetails {
    let effect = &*execution.statement.effect;
    let sql = execution.whole_text.trim();
    let mut lines: Vec<String> = effect.concern.iter().map(warning).collect();
    let mut unseen = None;
    if execution.was_refused_as_write {
        lines.push("It looks like a read, and the server says that it writes.".into());
    }
    let shown_sql = execution.statement.shown_text();
    if shown_sql != sql {
        lines.push(format!("Its {} of SQL are shown shortened.", text::size(sql.len() as u64)));
        unseen = Some(Unseen::NotShown);
    }
    if shown_sql.contains('\n') {
        lines.extend(text::quoted_lines(&shown_sql.replace("\n\t", "\n    ")));
    }
    if !add_values(execution.bound, &mut lines) {
        unseen = Some(Unseen::NotShown);
    }
    if effect.verb == "COPY" && effect.operations.iter().any(|operation| operation.kind == "INSERT") {
        lines.push("The rows to be copied in follow the approval, and are not shown.".into());
        unseen = Some(Unseen::NotShown);
    }
    if execution.is_in_transaction {
        lines.push("Its transaction is open, and holds its locks while this waits.".into());
    }
    ApprovalDetails {
        digest: digest(execution),
        title: Some(title(effect)),
        kind: kind(execution, is_only_account),
        unseen,
        lines,
        ..ApprovalDetails::default()
    }
}

fn warning(concern: &SqlConcern) -> String {
    match concern {
        SqlConcern::Drastic(why) => format!("DRASTIC: {why}"),
        SqlConcern::Irreversible(why) => format!("NO ROLLBACK UNDOES THIS: {why}"),
        SqlConcern::NotUnderstood(why) => format!("NOT UNDERSTOOD: {why}"),
        SqlConcern::ChangesRole => "It changes a role.".into(),
    }
}

fn title(effect: &SqlEffect) -> String {
    let summary = effect.summary();
    let summary = text::clipped(&summary, 80);
    match effect.concern {
        Some(SqlConcern::NotUnderstood(_)) => "run SQL that is NOT UNDERSTOOD".into(),
        Some(_) => format!("DRASTIC {summary}"),
        None => summary.into(),
    }
}

/// That kind of statement, on those tables, or the very statement if it is not understood. A write whose
/// text shows nothing that writes has no kind.
fn kind(execution: &Execution, is_only_account: bool) -> Option<RequestKind> {
    let effect = &execution.statement.effect;
    if matches!(effect.concern, Some(SqlConcern::NotUnderstood(_))) {
        let key = format!("{:?}", digest(execution));
        return Some(RequestKind {
            key,
            danger: Some(Danger::NotUnderstood),
            ..RequestKind::new("this same statement")
        });
    }
    if effect.concern.is_some() || effect.main_operations().next().is_none() {
        return None;
    }
    let deletes = effect.operations.iter().any(|operation| operation.kind == "DELETE");
    Some(RequestKind {
        key: format!("{} {}", execution.account, effect.summary()),
        danger: deletes.then_some(Danger::Delete),
        rule: effect.as_rule().filter(|_| is_only_account),
        ..RequestKind::new(effect.summary())
    })
}

/// Gives whether every value is shown whole.
fn add_values(bound: &Bound, lines: &mut Vec<String>) -> bool {
    let values = values_of(&bound.arguments).unwrap_or_default();
    let types = bound.prepared.described_types.get().unwrap_or(&bound.prepared.types);
    let mut is_whole = values.len() <= SHOWN_VALUES;
    for (index, value) in values.iter().enumerate().take(SHOWN_VALUES) {
        let shown = shown_value(value, types.get(index).copied().unwrap_or(0));
        is_whole &= shown.is_whole;
        lines.push(format!("${} = {}", index + 1, shown.text));
    }
    if values.len() > SHOWN_VALUES {
        lines.push(format!("and {} more values, which are not shown", values.len() - SHOWN_VALUES));
    }
    is_whole
}

/// The operations are part of it, since the same text names other tables under another `search_path`.
fn digest(execution: &Execution) -> [u8; 32] {
    let SqlStatement { effect, values_sha256, .. } = execution.statement;
    let context = (execution.account, &effect.operations, &execution.bound.prepared.types, values_sha256);
    Sha256::new().chain_update(format!("{context:?}\0")).chain_update(execution.whole_text).finalize().into()
}
