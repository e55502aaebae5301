//! Gets a credential's short-lived value: from its `from` command, by minting, or both.

use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Event, Happening};
use garita_policy::{Code, Credential, Refusal, Secret, Target};
use tokio::sync::RwLockReadGuard;

use super::authorization::Authorization;
use super::cancellation::Cancellation;
use super::command;
use super::route::{Basis, Route};
use crate::secrets::{Slot, Token};

/// How long the output of a `from` command serves, so that a burst of requests runs it once.
const FETCHED_LIFETIME: Duration = Duration::from_secs(300);
/// A minted token is renewed a tenth of its lifetime early, and at most this much, so that it cannot expire on the way.
const MAX_EARLY_RENEWAL: Duration = Duration::from_secs(120);

/// Permission to trade a credential's stored secret for a token, at that credential's token endpoint.
pub struct TokenRequest {
    pub credential: Arc<Credential>,
    /// For an agent's login, this is the whole body of the request.
    pub secret: Arc<Secret>,
    /// Always `https`.
    pub url: String,
    target: Target,
    authorization: Arc<Authorization>,
}

/// What a token endpoint gave in exchange.
pub struct Minted {
    pub token: Secret,
    pub lifetime: Duration,
    /// The secret to store from now on, where the endpoint has rotated it.
    pub rotated: Option<Secret>,
}

/// One credential's renewal, on behalf of one permitted request.
pub(super) struct Renewal {
    pub authorization: Arc<Authorization>,
    pub credential: Arc<Credential>,
    pub slot: Arc<Slot>,
}

impl TokenRequest {
    /// A revocation stops a token request until it has left. After that its answer must be read to the end, since
    /// it may hold the only copy of a rotated secret.
    pub fn route(&self) -> Route<'_> {
        Route { target: &self.target, basis: Basis::Action(&self.authorization) }
    }
}

impl Renewal {
    pub fn fresh_token(&self) -> Option<Arc<Secret>> {
        self.slot.fresh_token(&self.authorization.evaluation.snapshot.policy.version, self.now())
    }

    pub async fn run<F>(self, mint: impl FnOnce(TokenRequest) -> F) -> Result<Arc<Secret>, Refusal>
    where
        F: Future<Output = Result<Minted, Refusal>>,
    {
        let _one_at_a_time = self.unless_cancelled(self.slot.renewing.lock()).await?;
        // Another request may have renewed it while this one waited.
        if let Some(token) = self.fresh_token() {
            return Ok(token);
        }
        let began = self.now();
        let secret = self.source_secret().await?;
        let (value, lifetime) = match self.credential.mint() {
            Some(settings) => {
                let request = self.token_request(settings.endpoint_url(&secret), secret)?;
                self.mint(request, mint).await?
            }
            None => (secret, FETCHED_LIFETIME),
        };
        let policy_version = self.authorization.evaluation.snapshot.policy.version.clone();
        self.slot.set_token(Token { value: value.clone(), deadline: began + lifetime, policy_version });
        Ok(value)
    }

    pub fn token_request(&self, url: String, secret: Arc<Secret>) -> Result<TokenRequest, Refusal> {
        let target = Target::of_https_url(&url).ok_or_else(|| self.cannot_mint("its URL is not https"))?;
        let credential = self.credential.clone();
        Ok(TokenRequest { credential, secret, url, target, authorization: self.authorization.clone() })
    }

    /// A secret is about to leave, so this goes into the log first, like any intent. A lock waits for the guard.
    pub async fn announce_token_request(&self) -> Result<RwLockReadGuard<'_, ()>, Refusal> {
        let Authorization { gate, evaluation, .. } = &*self.authorization;
        let guard = gate.secrets.minting.read().await;
        let mut note = evaluation.agent.note(Happening::TokenRequested, format!("for {}", self.credential.name));
        note.credential = Some(self.credential.name.to_string());
        self.authorization.check()?;
        gate.journal.write_through(gate.journal.append_intent(&Event::Note(note))?).await?;
        Ok(guard)
    }

    /// What is sent as it is, or traded for a token.
    async fn source_secret(&self) -> Result<Arc<Secret>, Refusal> {
        // Where there is `from` too, a stored value is a refresh token that has been rotated since it was fetched.
        let stored = self.slot.stored.load_full().filter(|_| self.credential.mint().is_some());
        let secret = match (stored, &self.credential.from) {
            (Some(stored), _) => stored,
            (None, Some(command)) => Arc::new(self.unless_cancelled(command::fetch(command)).await??),
            (None, None) => return Err(Code::Policy.because("The credential has no secret.")),
        };
        self.remember(secret.clone());
        Ok(secret)
    }

    async fn mint<F>(
        &self,
        request: TokenRequest,
        mint: impl FnOnce(TokenRequest) -> F,
    ) -> Result<(Arc<Secret>, Duration), Refusal>
    where
        F: Future<Output = Result<Minted, Refusal>>,
    {
        let _delays_a_lock = self.announce_token_request().await?;
        let minted = mint(request).await?;
        let token = Arc::new(minted.token);
        self.remember(token.clone());
        if let Some(rotated) = minted.rotated {
            self.store_rotated(Arc::new(rotated)).await?;
        }
        Ok((token, minted.lifetime - MAX_EARLY_RENEWAL.min(minted.lifetime / 10)))
    }

    async fn store_rotated(&self, secret: Arc<Secret>) -> Result<(), Refusal> {
        // The old secret is spent, so the new one is kept in memory even if the disk refuses it.
        self.remember(secret.clone());
        self.slot.stored.store(Some(secret.clone()));
        let gate = self.authorization.gate.clone();
        let name = self.credential.name.clone();
        let slot = self.slot.clone();
        let problem = match tokio::task::spawn_blocking(move || gate.secrets.store_rotated(&name, &slot, &secret)).await
        {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(error) => error.to_string(),
        };
        let message = format!("The new refresh token cannot be stored ({problem}). The request was not sent.");
        Err(Code::Upstream.because(message))
    }

    pub async fn unless_cancelled<T>(&self, step: impl Future<Output = T>) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            refusal = Cancellation::new(self.authorization.clone()) => Err(refusal),
            value = step => Ok(value),
        }
    }

    fn cannot_mint(&self, problem: &str) -> Refusal {
        let name = &self.credential.name;
        Code::Upstream.because(format!("No token could be minted for `{name}`: {problem}. The request was not sent."))
    }

    pub fn remember(&self, value: Arc<Secret>) {
        self.authorization.evaluation.snapshot.remember(&self.slot, value, self.now());
    }

    pub fn now(&self) -> Duration {
        self.authorization.gate.clock.now()
    }
}
