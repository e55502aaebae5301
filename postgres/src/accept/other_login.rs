//! A login with its own password to a server on this machine, such as a test suite's to its own database.
//!
//! A stored database takes over its server's port in every session. Without one, a card could open that port. So a card
//! can open it here too, but not for a stored role or a stored database.

use std::sync::Arc;

use garita_gate::{ApprovalDetails, Client, Gate, Outcome, Permit};
use garita_policy::{Action, Refusal, Target};

use crate::link::Socket;
use crate::wire::{Startup, to_server};

/// The server cuts a longer name short, and so could take it for a stored one.
const MAX_NAME_BYTES: usize = 63;

/// The server, if this is such a login.
pub fn server_of(gate: &Gate, client: &Client, dialled: Option<&Target>, startup: &Startup) -> Option<Target> {
    // An attached machine's loopback is not this one's.
    let dialled = dialled.filter(|_| !client.is_far())?;
    let snapshot = gate.check_session(client).ok()?;
    let stored: Vec<_> = snapshot.policy.local_databases_at(dialled).collect();
    let is_other = stored.iter().all(|account| account.user != startup.user && account.database != startup.database);
    let is_whole = startup.user.len().max(startup.database.len()) <= MAX_NAME_BYTES;
    stored.first().filter(|_| is_other && is_whole).map(|account| account.target.clone())
}

/// Gives the connection to the server, whose output holds the client's first message.
pub async fn open(
    gate: &Arc<Gate>,
    client: &Arc<Client>,
    server: Target,
    startup: &Startup,
) -> Result<(Permit, Socket), Refusal> {
    let lines = vec![
        format!(
            "It logs in as {:?} to the database {:?}, with no password from the vault.",
            startup.user, startup.database
        ),
        "Garita does not read or log what such a login does. A superuser can change the stored databases too.".into(),
    ];
    let details = async { Ok(ApprovalDetails { lines, ..ApprovalDetails::default() }) };
    let mut permit = gate.admit(client, Action::Tunnel(server), details).await?;
    let mut socket = match garita_egress::open(permit.route()?).await {
        Ok(stream) => Socket::new(stream),
        Err(refusal) => return Err(permit.fail(refusal)),
    };
    let settings = startup.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    to_server::startup(&mut socket.output, settings.chain([("user", &*startup.user), ("database", &startup.database)]));
    Ok((permit, socket))
}

pub async fn carry(mut permit: Permit, client: Socket, server: Socket) {
    permit.set_result(Outcome::CLOSED);
    tokio::select! {
        biased;
        refusal = permit.cancellation() => drop(permit.fail(refusal)),
        _ = client.join(server) => {}
    }
}
