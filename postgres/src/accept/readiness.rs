//! Answers `pg_isready`, with which scripts wait for a server. It names some role, but never logs in.
//!
//! It takes any reply for a yes, and Garita itself is always there. So Garita tries a stored login to the server, and
//! replies only if that works. Any program of the session could do as much, so the program's name earns it nothing.

use std::sync::Arc;

use garita_gate::{Client, Gate, Outcome};
use garita_policy::Target;

use crate::link::Socket;
use crate::login::Login;
use crate::wire::{Startup, to_client};

/// The stored login to try, if this is such a check.
pub fn login_for(gate: &Gate, client: &Client, dialled: Option<&Target>, startup: &Startup) -> Option<Login> {
    if client.program_name() != Some("pg_isready") {
        return None;
    }
    let snapshot = gate.check_session(client).ok()?;
    let mut logins = Vec::new();
    for credential in snapshot.policy.credentials().filter(|credential| client.may_use(&credential.name)) {
        for account in credential.database_accounts() {
            logins.push(Login { credential: credential.name.clone(), account: account.clone() });
        }
    }
    let is_named = |login: &Login| startup.names(&login.account);
    // At a proxy port, only the role and the database tell which server is meant.
    logins.retain(|login| dialled.map_or_else(|| is_named(login), |dialled| login.account.is_at(dialled)));
    logins.into_iter().min_by_key(|login| !is_named(login))
}

pub async fn answer(gate: &Arc<Gate>, client: &Arc<Client>, login: Login, mut socket: Socket) {
    if let Ok((mut permit, upstream)) = login.open(gate, client, &[]).await {
        permit.set_result(Outcome::CLOSED);
        upstream.socket.terminate().await;
        to_client::ask_for_password(&mut socket.output);
    }
    socket.close().await;
}
