//! Accepts a client: reads its opening, has the gate admit the login, logs in to the server, and ends both sides.

mod cancel;
mod opening;
mod other_login;
mod readiness;
pub mod turn_away;

use std::sync::Arc;
use std::time::Duration;

use garita_certs::Leaves;
use garita_egress::Stream;
use garita_gate::{Client, Gate, Outcome};
use garita_policy::{Code, DatabaseAccount, Refusal, Target};
use tokio::time::timeout;

use crate::link::{Ended, Link, Socket};
use crate::login::Login;
use crate::session::Session;
use crate::wire::{Severity, SqlError, Startup, to_client};
use cancel::{Canceller, Cancellers};
use opening::Opened;

/// psql closes its connection before it asks for a password, so no client needs long.
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Postgres {
    gate: Arc<Gate>,
    leaves: Leaves,
    cancellers: Cancellers,
}

impl Postgres {
    pub fn new(gate: Arc<Gate>) -> Arc<Self> {
        Arc::new(Self { gate, leaves: Leaves::default(), cancellers: Cancellers::default() })
    }

    /// `dialled` is the server that the client meant to reach. It is `None` for one that came to a proxy port.
    pub async fn serve(self: Arc<Self>, client: Arc<Client>, dialled: Option<Target>, stream: Stream) {
        let opening = opening::read(&self.gate, &client, &self.leaves, dialled.as_ref(), stream);
        let Ok(Ok((socket, opened))) = timeout(OPENING_TIMEOUT, Box::pin(opening)).await else { return };
        let refusal = match opened {
            Opened::Cancel(key) => {
                self.cancellers.cancel(key).await;
                return socket.close().await;
            }
            Opened::Login { startup, password } => {
                match self.find_login(&client, dialled.as_ref(), &startup, &password) {
                    Ok(login) => return self.serve_login(client, login, &startup, socket).await,
                    Err(refusal) => refusal,
                }
            }
            Opened::OtherLogin { startup, server } => {
                return match other_login::open(&self.gate, &client, server, &startup).await {
                    Ok((permit, server)) => other_login::carry(permit, socket, server).await,
                    Err(refusal) => close_with(socket, &refusal).await,
                };
            }
            Opened::ReadinessCheck(login) => return readiness::answer(&self.gate, &client, login, socket).await,
            Opened::Refused(refusal) => refusal,
        };
        let place = dialled.map(|target| format!(" at {target}")).unwrap_or_default();
        let refusal = self.gate.refuse(&client, &format!("log in to a database{place}"), refusal).await;
        close_with(socket, &refusal).await;
    }

    /// The placeholder tells the credential, and the rest must be one of its accounts.
    fn find_login(
        &self,
        client: &Client,
        dialled: Option<&Target>,
        startup: &Startup,
        password: &[u8],
    ) -> Result<Login, Refusal> {
        let snapshot = self.gate.check_session(client)?;
        let mut credentials = snapshot.policy.placeholders_in(password);
        let Some(credential) = credentials.find(|credential| credential.placeholder.is(password)) else {
            return Err(Code::Policy.because(
                "The password is no placeholder of Garita's. Use the URL in $DATABASE_URL, or ask the user to run \
                 `garita add NAME --postgres URL`.",
            ));
        };
        let is_meant = |account: &&Arc<DatabaseAccount>| {
            startup.names(account) && dialled.is_none_or(|dialled| account.is_at(dialled))
        };
        let Some(account) = credential.database_accounts().iter().find(is_meant) else {
            let destinations = credential.destinations().join(", ");
            let name = &credential.name;
            // Tools such as createdb try another database of the same server by themselves, which is no cause for alarm.
            let is_own_server = |account: &Arc<DatabaseAccount>| dialled.is_none_or(|dialled| account.is_at(dialled));
            if credential.database_accounts().iter().any(is_own_server) {
                return Err(Code::Policy.because(format!(
                    "The credential `{name}` is only for {destinations}, and this is another role or database. The user \
                     can add it to the credential's `postgres` list in the policy."
                )));
            }
            return Err(Code::WrongHost
                .because(format!("The credential `{name}` goes only to {destinations}, and this is another server.")));
        };
        Ok(Login { credential: credential.name.clone(), account: account.clone() })
    }

    async fn serve_login(&self, client: Arc<Client>, login: Login, startup: &Startup, mut socket: Socket) {
        let (mut permit, upstream) = match login.open(&self.gate, &client, &startup.settings).await {
            Ok(logged_in) => logged_in,
            Err(refusal) => return close_with(socket, &refusal).await,
        };
        permit.set_result(Outcome::CLOSED);
        to_client::authenticated(&mut socket.output);
        let mut link = Link::new(socket, upstream.socket, permit.masks(), permit.cancellation());
        let canceller = Arc::new(Canceller::new(permit, upstream.encryption, upstream.cancel_key));
        let registration = self.cancellers.register(canceller.clone());

        let description = format!("sql {}", login.account);
        let greeted = link.wait_until(|_| true).await;
        let mut session = Session::new(self.gate.clone(), client.clone(), login, link, canceller.cancelled.clone());
        let ended = match greeted {
            Ok(()) => {
                to_client::message(&mut session.link.client.output, b'K', &registration.key);
                to_client::ready(&mut session.link.client.output, b'I');
                session.run().await
            }
            Err(ended) => ended,
        };
        let ended = match ended {
            // The log has the revocation or the lock itself.
            Ended::Refused(refusal) if matches!(refusal.code, Code::Revoked | Code::Locked) => Ended::Refused(refusal),
            Ended::Refused(refusal) => Ended::Refused(self.gate.refuse(&client, &description, refusal).await),
            other => other,
        };
        close(session.link, &canceller, ended).await;
    }
}

/// Whatever has not been committed is rolled back when the server sees its connection end.
async fn close(link: Link, canceller: &Canceller, ended: Ended) {
    let Link { mut client, server, mut replies, .. } = link;
    let is_busy = !replies.is_empty();
    replies.note_end_of_connection();
    if let Ended::Refused(refusal) = &ended {
        if !replies.is_in_mid_message() {
            SqlError::from(refusal).write(Severity::Fatal, &mut client.output);
        }
        replies.cut(refusal);
    }
    let closing_server = async {
        if is_busy {
            // Nothing that is still unsent may reach the server. It would not notice the end while it computes.
            drop(server);
            canceller.cancel().await;
        } else {
            server.terminate().await;
        }
    };
    tokio::join!(closing_server, client.close());
}

async fn close_with(mut socket: Socket, refusal: &Refusal) {
    SqlError::from(refusal).write(Severity::Fatal, &mut socket.output);
    socket.close().await;
}
