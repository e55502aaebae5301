//! A login to the server, by way of the gate.

use std::sync::Arc;

use garita_gate::{Client, Gate, Permit};
use garita_policy::{Action, DatabaseAccount, Name, Refusal, SqlAction};

use crate::card;
use crate::upstream::{self, Upstream};

#[derive(Clone)]
pub struct Login {
    pub credential: Name,
    pub account: Arc<DatabaseAccount>,
}

impl Login {
    /// The permit stands for the connection for as long as that lasts.
    pub async fn open(
        &self,
        gate: &Arc<Gate>,
        client: &Arc<Client>,
        settings: &[(String, String)],
    ) -> Result<(Permit, Upstream), Refusal> {
        let Self { credential, account } = self.clone();
        let action = Action::Sql(SqlAction { credential, account, statement: None });
        let mut permit = gate.admit(client, action, async { Ok(card::for_login(&self.account)) }).await?;
        match Box::pin(upstream::log_in(&permit, &self.account, settings)).await {
            Ok(upstream) => Ok((permit, upstream)),
            Err(refusal) => Err(permit.fail(refusal)),
        }
    }
}
