//! Takes one execution to the gate.

use std::sync::Arc;
use std::time::Duration;

use garita_gate::{Gate, Permit};
use garita_policy::{Action, Code, Credential, SqlAction, SqlClass, SqlConcern, SqlEffect, SqlOperation, SqlStatement};
use sha2::{Digest, Sha256};

use super::connection::{LastWrite, Session, Source};
use crate::card;
use crate::link::{Audience, Ended, Link, Transaction};
use crate::login::Login;
use crate::prepared::Bound;
use crate::sql::{self, Handling, Statement};
use crate::wire::SqlError;

/// Long enough for the gate to admit a statement that needs no card.
const TIME_AFTER_CLOSING: Duration = Duration::from_secs(1);

impl Session {
    /// For what runs under a guard, or can run no code. Each of these gives `None` if the batch has failed.
    pub(super) async fn admit_read(&mut self, statement: &Statement, bound: &Bound) -> Result<Option<Permit>, Ended> {
        let mut effect = statement.effect.clone();
        let lacks_schema = |operation: &SqlOperation| operation.object.as_ref().is_some_and(|o| o.schema.is_none());
        if effect.class == SqlClass::Read && effect.operations.iter().any(lacks_schema) && self.reads_need_schemas() {
            let Some(names) = Box::pin(self.look_up_names(statement)).await? else { return Ok(None) };
            effect = Arc::new(names.qualify(&effect));
        }
        self.admit(statement, effect, bound, false).await
    }

    pub(super) async fn admit_write(
        &mut self,
        statement: &Statement,
        bound: &Bound,
        source: &Source,
    ) -> Result<Option<Permit>, Ended> {
        let repeated = self.last_write.take().filter(|last| last.text == statement.text);
        // Nobody should be asked about what the server would skip, or could not even parse.
        let was_covered = repeated.as_ref().is_some_and(|last| !last.needed_card);
        if !was_covered && !self.is_worth_asking(statement, bound).await? {
            return Ok(None);
        }
        let is_repeated = repeated.is_some();
        let effect = match repeated {
            Some(last) => Some(last.effect),
            None => self.effect_of_write(statement, source).await?,
        };
        let Some(effect) = effect else { return Ok(None) };
        let permit = self.admit(statement, effect.clone(), bound, matches!(source, Source::Retry(_))).await?;
        if permit.is_some() && !is_repeated {
            self.new_data.follow(statement, &effect);
        }
        // By the next time, a commit may have dropped the temporary table that made a drastic statement harmless.
        let has_concern = effect.concern.is_some() || statement.effect.concern.is_some();
        if let Some(permit) = permit.as_ref().filter(|_| statement.changes_only_rows() && !has_concern) {
            let needed_card = permit.is_single_use();
            self.last_write = Some(LastWrite { text: statement.text.clone(), effect, needed_card });
        }
        Ok(permit)
    }

    async fn is_worth_asking(&mut self, statement: &Statement, bound: &Bound) -> Result<bool, Ended> {
        if !self.settle().await? {
            return Ok(false);
        }
        if !statement.is_unreadable {
            return Ok(true);
        }
        // Most often it is a typing mistake, which the server explains best.
        self.open_guard();
        self.link.parse(b"", &bound.prepared.statement.text, &bound.prepared.types, None, Audience::Garita);
        let is_valid = self.settle().await?;
        if !is_valid {
            self.refuse(&statement.text, Code::BadRequest.because("The server could not parse it.")).await?;
        }
        Ok(is_valid)
    }

    async fn effect_of_write(
        &mut self,
        statement: &Statement,
        source: &Source,
    ) -> Result<Option<Arc<SqlEffect>>, Ended> {
        let mut effect = SqlEffect { class: SqlClass::Write, ..(*statement.effect).clone() };
        if matches!(statement.handling, Handling::HeldCursor(_)) {
            let tables = statement.effect.operations.iter().map(|operation| operation.object.clone());
            effect.operations.extend(tables.map(|object| SqlOperation::new("DECLARE", object)));
        }
        // A query would take the transaction's snapshot, and a `LOCK` or a `SET` may have to come before that.
        if matches!(effect.verb.as_str(), "LOCK" | "SET") {
            return Ok(Some(Arc::new(effect)));
        }
        let Some(names) = self.look_up_names(statement).await? else { return Ok(None) };
        if let Source::Retry(error) = source
            && names.is_read_only
        {
            self.link.fail_with_body(error.clone());
            return Ok(None);
        }
        let mut effect = names.qualify(&effect);
        names.add_calls(&mut effect);
        if !self.add_tables_under_views(&names, &mut effect).await? {
            return Ok(None);
        }
        if loses_only_temporary_data(statement, &effect) {
            effect.concern = None;
        }
        match self.loses_only_new_data(statement, &effect).await? {
            Some(true) => effect.concern = None,
            Some(false) => {}
            None => return Ok(None),
        }
        if effect.main_operations().next().is_none() && effect.concern.is_none() {
            effect.concern = Some(SqlConcern::NotUnderstood("its text does not show what it writes".into()));
        }
        Ok(Some(Arc::new(effect)))
    }

    async fn admit(
        &mut self,
        statement: &Statement,
        effect: Arc<SqlEffect>,
        bound: &Bound,
        was_refused_as_write: bool,
    ) -> Result<Option<Permit>, Ended> {
        let values_sha256 = bound.has_values().then(|| hex::encode(Sha256::digest(&bound.arguments)));
        let whole_text = &statement.text;
        let text = if whole_text.len() > SqlStatement::SHOWN_CHARACTERS {
            sql::condensed(whole_text, SqlStatement::SHOWN_CHARACTERS).into()
        } else {
            whole_text.clone()
        };
        let statement = SqlStatement { text, effect, values_sha256 };
        let account = &self.login.account;
        let is_in_transaction = self.link.state.transaction != Transaction::None;
        let execution = card::Execution {
            account,
            statement: &statement,
            whole_text,
            bound,
            is_in_transaction,
            was_refused_as_write,
        };
        let action = Action::Sql(SqlAction {
            credential: self.login.credential.clone(),
            account: account.clone(),
            statement: Some(statement.clone()),
        });
        let details = async {
            let is_only_account =
                credential_of(&self.gate, &self.login).is_some_and(|it| it.database_accounts().len() == 1);
            Ok(card::for_execution(&execution, is_only_account))
        };
        let admitted = self.gate.admit(&self.client, action, details);
        // While a card waits, replies go on reaching the client, and the client may cancel or leave.
        let error = tokio::select! {
            biased;
            result = admitted => match result {
                Ok(permit) => return Ok(Some(permit)),
                Err(refusal) => SqlError::from(&refusal),
            },
            () = self.cancelled.notified() => SqlError::new("57014", "canceling statement due to user request"),
            Err(ended) = wait_for_end(&mut self.link) => return Err(ended),
        };
        self.link.fail(error);
        Ok(None)
    }

    /// Whether a rule could let a read pass for the schema that its tables are in.
    fn reads_need_schemas(&self) -> bool {
        credential_of(&self.gate, &self.login).is_some_and(|credential| credential.limits_sql_reads())
    }
}

/// The link serves a client's last messages even after it has closed, but no card should wait for such a client.
async fn wait_for_end(link: &mut Link) -> Result<(), Ended> {
    link.wait_until(|link| link.client.has_ended).await?;
    tokio::time::timeout(TIME_AFTER_CLOSING, link.wait_until(|_| false)).await.unwrap_or(Err(Ended::ClientLeft))
}

fn credential_of(gate: &Gate, login: &Login) -> Option<Arc<Credential>> {
    gate.secrets.snapshot().ok()?.policy.credential(login.credential.as_str()).cloned()
}

/// A temporary table goes with its connection anyway.
fn loses_only_temporary_data(statement: &Statement, effect: &SqlEffect) -> bool {
    let is_temporary = |operation: &SqlOperation| {
        operation.object.as_ref().is_some_and(|object| object.schema.as_deref() == Some("pg_temp"))
    };
    let reaches_further = |word: &String| matches!(word.as_str(), "cascade" | "set_config");
    matches!(effect.concern, Some(SqlConcern::Drastic(_)))
        && matches!(effect.verb.as_str(), "DROP" | "TRUNCATE" | "ALTER" | "DELETE" | "UPDATE")
        && effect.main_operations().all(is_temporary)
        && !sql::names_in(&statement.text).iter().any(reaches_further)
}
