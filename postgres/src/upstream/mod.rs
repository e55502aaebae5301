//! Garita's own login to the server. Each client gets a connection of its own, which no other ever uses.

mod binding;
mod scram;

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use garita_egress::{Encryption, PostgresStream};
use garita_gate::Permit;
use garita_policy::{Code, DatabaseAccount, Refusal};

use crate::link::Socket;
use crate::wire::{error_field, to_client, to_server};
use scram::Scram;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_GREETING_BYTES: usize = 1 << 20;
/// The kinds of the server's `R` message.
const AUTHENTICATED: u32 = 0;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

pub struct Upstream {
    /// Its input holds the settings and notices with which the server greets a client.
    pub socket: Socket,
    pub encryption: Encryption,
    /// The server's process id, and its secret for cancelling a query.
    pub cancel_key: [u8; 8],
}

enum LoginError {
    /// The server turned the connection away before it asked for a password, as it does if it insists on TLS.
    TurnedAway(String),
    Failed(String),
    Refused(Refusal),
}

pub async fn log_in(
    permit: &Permit,
    account: &DatabaseAccount,
    settings: &[(String, String)],
) -> Result<Upstream, Refusal> {
    let is_redirected = permit.route()?.snapshot().policy.redirection(&account.target).is_some();
    let mut result = None;
    // A server on this machine seldom has a certificate that anything could verify.
    if account.is_on_loopback() && !is_redirected {
        result = Some(attempt(permit, account, settings, Encryption::None).await);
    }
    let result = match result {
        None => attempt(permit, account, settings, Encryption::VerifiedTls).await,
        Some(Err(LoginError::TurnedAway(why))) => {
            match attempt(permit, account, settings, Encryption::VerifiedTls).await {
                Err(LoginError::Refused(with_tls)) => Err(LoginError::Failed(format!("{why}. {}", with_tls.message))),
                with_tls => with_tls,
            }
        }
        Some(result) => result,
    };
    result.map_err(|error| match error {
        LoginError::TurnedAway(why) | LoginError::Failed(why) => {
            permit.discard_token();
            Code::Upstream.because(format!("Cannot log in as {account}: {why}"))
        }
        LoginError::Refused(refusal) => refusal,
    })
}

async fn attempt(
    permit: &Permit,
    account: &DatabaseAccount,
    settings: &[(String, String)],
    encryption: Encryption,
) -> Result<Upstream, LoginError> {
    let PostgresStream { stream, certificate } = garita_egress::open_postgres(permit.route()?, encryption).await?;
    let mut socket = Socket::new(stream);
    let own = [("user", &*account.user), ("database", &account.database), ("standard_conforming_strings", "on")];
    let settings = settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    to_server::startup(&mut socket.output, settings.chain(own));
    let login = async {
        authenticate(&mut socket, permit, certificate.as_deref()).await?;
        read_greeting(&mut socket).await
    };
    let timed_out = |_| LoginError::Failed(format!("no answer in {} s", LOGIN_TIMEOUT.as_secs()));
    let cancel_key = tokio::time::timeout(LOGIN_TIMEOUT, login).await.map_err(timed_out)??;
    Ok(Upstream { socket, encryption, cancel_key })
}

async fn authenticate(socket: &mut Socket, permit: &Permit, certificate: Option<&[u8]>) -> Result<(), LoginError> {
    let mechanisms = match next_request(socket).await {
        Ok((AUTHENTICATED, _)) => return Ok(()),
        Ok((SASL, mechanisms)) => mechanisms,
        // Whoever had taken the server's place would learn the password, or a hash that is as good.
        Ok(_) => {
            return Err(LoginError::Failed(
                "the server asks for the password in the clear or by MD5, and Garita logs in only by SCRAM. Use \
                 scram-sha-256 in pg_hba.conf, and set the role's password again."
                    .into(),
            ));
        }
        Err(LoginError::Failed(why)) => return Err(LoginError::TurnedAway(why)),
        Err(other) => return Err(other),
    };
    let scram = Scram::begin(&mechanisms, certificate)?;
    to_server::first_sasl_response(&mut socket.output, scram.mechanism, &scram.first_message());
    let challenge = expect_request(socket, SASL_CONTINUE).await?;

    let password = permit.secret().await?;
    // The server chooses how long the hashing takes.
    let answering = tokio::task::spawn_blocking(move || scram.answer(&challenge, password.raw()));
    let answer = answering.await.map_err(io::Error::from)??;
    permit.check()?;
    to_server::message(&mut socket.output, b'p', answer.message.as_bytes());
    answer.check_server(&expect_request(socket, SASL_FINAL).await?)?;
    expect_request(socket, AUTHENTICATED).await?;
    Ok(())
}

async fn expect_request(socket: &mut Socket, wanted: u32) -> Result<Bytes, LoginError> {
    let (request, body) = next_request(socket).await?;
    if request != wanted {
        return Err(LoginError::Failed("the server did not prove that it knows the password".into()));
    }
    Ok(body)
}

async fn next_request(socket: &mut Socket) -> Result<(u32, Bytes), LoginError> {
    loop {
        match socket.exchange().await? {
            (b'R', mut body) if body.len() >= 4 => return Ok((body.get_u32(), body)),
            (b'N', _) => {}
            (kind, body) => return Err(unexpected(kind, &body)),
        }
    }
}

/// Gives the key for cancelling, and puts the rest back into the socket's input.
async fn read_greeting(socket: &mut Socket) -> Result<[u8; 8], LoginError> {
    let mut greeting = BytesMut::new();
    let mut cancel_key = [0; 8];
    loop {
        match socket.exchange().await? {
            (b'K', body) if body.len() == cancel_key.len() => cancel_key.copy_from_slice(&body),
            (kind @ (b'S' | b'N'), body) if greeting.len() < MAX_GREETING_BYTES => {
                to_client::message(&mut greeting, kind, &body);
            }
            (b'Z', _) => break,
            (kind, body) => return Err(unexpected(kind, &body)),
        }
    }
    greeting.extend_from_slice(&socket.input);
    socket.input = greeting;
    Ok(cancel_key)
}

fn unexpected(kind: u8, body: &[u8]) -> LoginError {
    match error_field(body, b'M').filter(|_| kind == b'E') {
        Some(message) => LoginError::Failed(String::from_utf8_lossy(message).into()),
        None => LoginError::Failed("the server does not speak Postgres's protocol".into()),
    }
}

impl From<Refusal> for LoginError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for LoginError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
