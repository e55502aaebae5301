//! How sessions and their connections arrive at the gate.

use std::net::SocketAddr;
use std::sync::Arc;

use garita_audit::Happening;

use crate::approvals::ApprovedBy;
use crate::error::Error;
use crate::gate::Gate;
use crate::secrets::Authority;
use crate::sessions::{Client, Entrypoint, Launch, Sessions};

impl Gate {
    /// Starts the session of a process under `garita run`. With an authority it starts approved. Blocks.
    pub fn launch(&self, launch: Launch, authority: Option<&Authority>) -> Result<Entrypoint, Error> {
        if let Some(authority) = authority {
            self.secrets.check(authority)?;
        }
        let entrypoint = self.sessions.launch(launch, authority.is_some())?;
        if let Some((authority, session)) = authority.zip(entrypoint.session()) {
            self.approvals.lock().approve_session(&session.id(), None, ApprovedBy::Authority);
            let detail = format!("the session, at launch, with {}", authority.means);
            self.journal.note(session.note(Happening::Approved, detail));
        }
        Ok(entrypoint)
    }

    /// Finds out who has connected from `client` to `server`. An unidentified client has each request refused.
    pub async fn identify(
        self: &Arc<Self>,
        entrypoint: &Arc<Entrypoint>,
        client: SocketAddr,
        server: SocketAddr,
    ) -> Client {
        let hint = match Sessions::recognize(entrypoint, client, server) {
            Ok(client) => return client,
            Err(hint) => hint,
        };
        let gate = self.clone();
        let entrypoint = entrypoint.clone();
        let search = tokio::task::spawn_blocking(move || {
            let mut is_new_program = false;
            let client = gate.sessions.search(&entrypoint, hint, [client, server], |program| {
                is_new_program = true;
                gate.secrets.has_changed(program)
            });
            // A session that was approved at its launch had no known program then.
            if let Some(agent) = client.agent.as_ref().ok().filter(|_| is_new_program)
                && gate.approvals.lock().session_approval(&agent.session_id()).is_some()
            {
                gate.remember_program(agent);
            }
            client
        });
        search.await.unwrap_or_else(|error| Client::unidentified(&error.to_string()))
    }
}
