//! What the page can ask for. A sign-in is enough to read and to answer cards; a change asks for proof again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{Authority, Change, CredentialInfo, Error, Gate, Snapshot};
use garita_policy::edit::{self, NewCredential};
use garita_policy::presets::SERVICES;
use garita_policy::{Action, Card, Claim, Name, Policy, Secret, text};
use http::{Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::passkeys::{self, Assertion, Registration};
use super::{Body, Failure, Page, log, reply};
use crate::edits;
use crate::protocol::{self, CredentialEdit, NewSecret};

/// Counts of use change with no signal, so a page hears at least this often.
const POLL_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Call {
    Challenge,
    SignIn(Proof),
    /// Waits for a change to the cards that the page has, which it names by their stamp.
    State(String),
    Log(log::Query),
    Approve(String),
    Deny(String),
    Revoke(Option<String>),
    Lock,
    Verify,
    Settings,
    LastUse,
    Difference(String),
    Propose {
        action: String,
        credential: Option<Name>,
    },
    Change {
        edit: Edit,
        proof: Proof,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    Passphrase(Zeroizing<String>),
    Passkey(Assertion),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Edit {
    Add { name: String, credential: NewCredential, secret: Zeroizing<String> },
    Rotate { name: Name, secret: Zeroizing<String> },
    Remove(Name),
    Policy { text: String, based_on: String },
    AddPasskey(Registration),
    RemovePasskey(String),
}

pub(super) async fn answer(
    page: Arc<Page>,
    call: Call,
    authority: Option<Authority>,
) -> Result<Response<Body>, Failure> {
    let value = match (call, authority) {
        (Call::Challenge, _) => json!(page.challenges.issue()),
        (Call::SignIn(proof), _) => {
            let authority = prove(&page, proof).await?;
            json!({"log_was_altered": authority.log_was_altered, "token": page.sign_in(authority)})
        }
        (_, None) => return Err(Failure(StatusCode::UNAUTHORIZED, "Sign in first.".into())),
        (Call::State(stamp), Some(authority)) => state(&page.gate, &stamp, &authority).await?,
        (Call::Log(query), Some(authority)) => return Ok(log::stream(page.gate.read_log(&authority)?, query)),
        (Call::Change { edit, proof }, Some(_)) => {
            let fresh = prove(&page, proof).await?;
            tokio::task::spawn_blocking(move || change(&page, edit, &fresh)).await??
        }
        (call, Some(authority)) => tokio::task::spawn_blocking(move || act(&page.gate, call, &authority)).await??,
    };
    Ok(reply(StatusCode::OK, "application/json", value.to_string()))
}

async fn prove(page: &Arc<Page>, proof: Proof) -> Result<Authority, Failure> {
    let page = page.clone();
    let check = move || {
        let _turn = page
            .guesses
            .try_acquire()
            .map_err(|_| Failure(StatusCode::TOO_MANY_REQUESTS, "Too many tries. Wait a moment.".into()))?;
        let proven = match proof {
            Proof::Passphrase(passphrase) => page.gate.unlock(&Secret::new(passphrase.as_bytes())),
            Proof::Passkey(assertion) => {
                page.gate.by_passkey(|stored| passkeys::verify(&page, stored, &assertion).is_some())
            }
        };
        let told = |error| {
            if matches!(error, Error::Locked) {
                "Garita is locked, and only the passphrase unlocks it.".into()
            } else {
                error.to_string()
            }
        };
        proven.map_err(|error| Failure(StatusCode::FORBIDDEN, told(error)))
    };
    tokio::task::spawn_blocking(check).await?
}

async fn state(gate: &Gate, known: &str, authority: &Authority) -> Result<Value, Failure> {
    let stamp = || {
        let mut hasher = DefaultHasher::new();
        gate.card_ids().hash(&mut hasher);
        gate.sessions().iter().for_each(|session| (&session.id, session.approved).hash(&mut hasher));
        hasher.finish().to_string()
    };
    let mut changes = gate.changes();
    if stamp() == known {
        let _ = tokio::time::timeout(POLL_TIME, changes.changed()).await;
    }
    gate.check(authority).map_err(|error| Failure(StatusCode::UNAUTHORIZED, error.to_string()))?;
    let shown = |card: &Card| json!({"id": card.id, "kind": card.kind, "title": card.title(), "lines": card.lines(), "footer": card.footer()});
    let stamp = stamp();
    let cards = (stamp != known).then(|| gate.cards().iter().map(shown).collect::<Vec<_>>());
    let mut sessions = gate.sessions();
    sessions.iter_mut().for_each(|session| session.caller = text::visible(&session.caller).into());
    Ok(json!({"stamp": stamp, "cards": cards, "sessions": sessions, "records": gate.log_length()}))
}

fn act(gate: &Arc<Gate>, call: Call, authority: &Authority) -> Result<Value, Failure> {
    Ok(match call {
        Call::Approve(id) => json!(gate.approve(&id, authority)?),
        Call::Deny(id) => json!(gate.deny(&id)?),
        Call::Revoke(id) => json!(gate.revoke(id.as_deref())?),
        Call::Lock => json!(gate.lock("the admin page asked for it")),
        Call::Verify => match gate.verify_log(authority)? {
            Ok(verdict) => json!({"whole": verdict.known_loss.is_none(), "text": verdict.to_string()}),
            Err(broken) => json!({"whole": false, "text": format!("The log is NOT whole: {broken}.")}),
        },
        Call::LastUse => {
            json!(log::last_use(&gate.read_log(authority)?, gate.snapshot()?.policy.credentials().count()))
        }
        Call::Settings => {
            let snapshot = gate.snapshot()?;
            let presets = SERVICES.iter().map(
                |(name, service)| json!({"name": name, "title": service.title, "needs_host": service.hosts.is_empty()}),
            );
            json!({
                "credentials": CredentialInfo::all(&snapshot), "text": snapshot.policy.text, "version": snapshot.policy.version,
                "presets": presets.collect::<Vec<_>>(), "passkeys": passkeys::list(&gate.passkeys(authority)?),
            })
        }
        Call::Difference(text) => proposal(&*gate.snapshot()?, text)?,
        Call::Propose { action, credential } => {
            let request = action.split_once(' ').and_then(|(method, url)| Action::of_request(method, url).ok());
            let request = request.ok_or_else(|| invalid("Only an HTTP request has a proposal."))?;
            let snapshot = gate.snapshot()?;
            proposal(
                &snapshot,
                garita_policy::propose(
                    &snapshot.policy,
                    &Action { claim: credential.map_or(Claim::None, Claim::Placed), ..request },
                )?,
            )?
        }
        Call::Challenge | Call::SignIn(_) | Call::State(_) | Call::Log(_) | Call::Change { .. } => Value::Null,
    })
}

fn proposal(snapshot: &Snapshot, text: String) -> Result<Value, Failure> {
    let policy = Policy::parse(&text, &Default::default())?;
    let difference = edit::difference(&snapshot.policy.text, &policy.text);
    let mut lines: Vec<_> = difference.lines().map(text::visible).collect();
    lines.extend(CredentialInfo::all(snapshot).iter().filter_map(|held| Some(held.dropped_by(&policy)?.into())));
    Ok(json!({"text": text, "based_on": snapshot.policy.version, "difference": lines}))
}

fn change(page: &Page, edit: Edit, authority: &Authority) -> Result<Value, Failure> {
    let gate = &page.gate;
    let edit = match edit {
        Edit::Add { name, credential, secret } => {
            let name = name.parse().map_err(|why: String| invalid(&why))?;
            let secret = new_secret(&secret, !credential.ssh.is_empty());
            CredentialEdit::Add { name, credential, secret }
        }
        Edit::Rotate { name, secret } => {
            let secret = new_secret(&secret, edits::is_ssh(&gate.snapshot()?.policy, &name));
            CredentialEdit::SetSecret { name, secret }
        }
        Edit::Remove(name) => CredentialEdit::Remove { name },
        Edit::Policy { text, based_on } => {
            return Ok(json!(gate.change(Change { policy: Some((text, based_on)), ..Change::default() }, authority)?));
        }
        Edit::AddPasskey(registration) => return Ok(json!(passkeys::add(page, registration, authority)?)),
        Edit::RemovePasskey(id) => return Ok(json!(passkeys::remove(gate, &id, authority)?)),
    };
    match edits::edit_credential(gate, edit, authority) {
        Err(protocol::Failure::KeyNeedsPassphrase) => {
            Err(invalid("This key has a passphrase of its own. Add it with `garita add` in a terminal."))
        }
        result => Ok(json!(result?)),
    }
}

/// On the page, leaving an SSH key empty asks for a new one.
fn new_secret(field: &str, is_ssh: bool) -> NewSecret {
    if is_ssh && field.trim().is_empty() {
        NewSecret::GenerateKey
    } else {
        NewSecret::Given { value: field.as_bytes().to_vec().into(), key_passphrase: None }
    }
}

pub(super) fn invalid(why: &str) -> Failure {
    Failure(StatusCode::BAD_REQUEST, why.into())
}
