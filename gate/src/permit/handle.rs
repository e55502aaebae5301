//! The permit that a channel holds while it carries an action out. Dropping it logs how the action ended.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use garita_audit::{Event, Outcome, Response};
use garita_logins::TokenCall;
use garita_policy::{Action, ApprovalKind, Code, Credential, Other, Refusal, Secret};

use super::authorization::Authorization;
use super::cancellation::Cancellation;
use super::issued_keys::IssuedKeys;
use super::login::LoginUse;
use super::pending_result::PendingResult;
use super::renew::{Minted, Renewal, TokenRequest};
use super::route::{Basis, Route};
use super::secret::WireSecret;
use crate::admission::Admission;
use crate::approvals::AttemptResult;
use crate::gate::Gate;
use crate::request::Evaluation;
use crate::scrub::LiveMasks;
use crate::secrets::Snapshot;
use crate::sessions::Desktop;

/// Filled by whoever streams a request's body, once all of it has passed.
pub type BodyDigest = Arc<OnceLock<[u8; 32]>>;

#[must_use]
pub struct Permit {
    cancellation: Cancellation,
    /// The fetched or minted value that it was given.
    token: OnceLock<Arc<Secret>>,
    /// The number of its intent in the log.
    record: u64,
    operation: String,
    single_use: Option<Arc<OnceLock<AttemptResult>>>,
    body_digest: Option<BodyDigest>,
    result: Outcome,
    is_unsent: bool,
    message: Option<String>,
    /// A `PendingResult` logs the result in its place.
    is_logged_later: bool,
}

impl Permit {
    pub(crate) fn new(gate: Arc<Gate>, admission: Admission, evaluation: Evaluation, record: u64) -> Self {
        let authorization = Authorization::new(gate, admission.request, evaluation, admission.grant_is_revoked);
        Self {
            cancellation: Cancellation::new(Arc::new(authorization)),
            token: OnceLock::new(),
            record,
            operation: admission.operation,
            single_use: admission.single_use,
            body_digest: None,
            result: Outcome::ABANDONED,
            is_unsent: true,
            message: None,
            is_logged_later: false,
        }
    }

    /// From here on the action may have reached its host.
    pub(crate) fn released(mut self) -> Self {
        self.result = Outcome::UNKNOWN;
        self.is_unsent = false;
        self
    }

    pub fn action(&self) -> &Action {
        &self.authorization().request.action
    }

    pub fn credential(&self) -> Option<&Arc<Credential>> {
        self.authorization().evaluation.credential.as_ref()
    }

    /// A person approved this one request, so it must not be sent twice even if it only reads.
    pub fn is_single_use(&self) -> bool {
        self.single_use.is_some()
    }

    /// The way to the action's own host. It fails for an action that has none, such as signing a commit.
    pub fn route(&self) -> Result<Route<'_>, Refusal> {
        let target = self.action().target().ok_or_else(|| Code::Policy.because("This action connects to no host."))?;
        Ok(Route { target, basis: Basis::Action(self.authorization()) })
    }

    /// The desktop on which the session was launched.
    pub fn desktop(&self) -> Option<&Desktop> {
        self.authorization().evaluation.agent.options.desktop.as_ref()
    }

    /// The credential's secret, for a kind of credential that is never minted.
    pub async fn secret(&self) -> Result<WireSecret, Refusal> {
        self.secret_or_token(|_| async { Err(Code::Policy.because("This kind of credential cannot be minted.")) }).await
    }

    /// The value to send. Where the credential is minted and has no fresh token, `mint` gets one.
    pub async fn secret_or_token<F>(
        &self,
        mint: impl FnOnce(TokenRequest) -> F + Send + 'static,
    ) -> Result<WireSecret, Refusal>
    where
        F: Future<Output = Result<Minted, Refusal>> + Send + 'static,
    {
        let missing = || Code::Policy.because("The request has no credential with a secret.");
        let credential = self.credential().ok_or_else(missing)?;
        if credential.login.is_some() {
            let secret = Box::pin(self.login()?.secret()).await?;
            return Ok(WireSecret(self.token.get_or_init(|| secret).clone()));
        }
        let slot = self.snapshot().slot(&credential.name).ok_or_else(missing)?;
        if credential.mint().is_none() && credential.from.is_none() {
            return slot.stored.load_full().map(WireSecret).ok_or_else(missing);
        }
        let renewal =
            Renewal { authorization: self.authorization().clone(), credential: credential.clone(), slot: slot.clone() };
        let token = match renewal.fresh_token() {
            Some(token) => token,
            // It runs in a task of its own, since a refresh that is dropped halfway loses a rotated token.
            None => tokio::spawn(renewal.run(mint)).await.map_err(|_| missing())??,
        };
        Ok(WireSecret(self.token.get_or_init(|| token).clone()))
    }

    /// Drops a fetched or minted value that the host has turned down, so that the next request gets a new one.
    pub fn discard_token(&self) {
        if let Some(token) = self.token.get()
            && let Some(slot) = self.credential().and_then(|credential| self.snapshot().slot(&credential.name))
        {
            slot.discard(token, self.authorization().gate.clock.now());
            slot.note_rejection(token.clone());
        }
    }

    /// Refreshes an agent's login if that is due, and gives the answer for the session. `post` sends the request.
    pub async fn refresh_login<F>(
        &self,
        call: TokenCall,
        post: impl FnOnce(TokenRequest) -> F + Send + 'static,
    ) -> Result<String, Refusal>
    where
        F: Future<Output = Result<Secret, Refusal>> + Send + 'static,
    {
        run_to_its_end(self.login()?.refresh(call, post)).await
    }

    /// The same for a new login, which takes the place of the real one.
    pub async fn replace_login<F>(
        &self,
        call: TokenCall,
        post: impl FnOnce(TokenRequest) -> F + Send + 'static,
    ) -> Result<String, Refusal>
    where
        F: Future<Output = Result<Secret, Refusal>> + Send + 'static,
    {
        run_to_its_end(self.login()?.log_in(call, post)).await
    }

    /// Whether what the host sends back must be scrubbed. If that becomes so later, the permit is cancelled.
    pub fn reply_may_hold_secrets(&self) -> bool {
        self.credential().is_some() || self.snapshot().reply_may_hold_secrets(self.action())
    }

    /// What to scrub from whatever the host sends back.
    pub fn masks(&self) -> LiveMasks {
        let (version, masks) = self.snapshot().masks_for_reply(self.action());
        LiveMasks::new(masks, version, self.authorization().clone())
    }

    /// Where to note the keys that the reply issues. `None` if the request had a foreign key that nobody approved,
    /// or that key could be traded for one that raises no card.
    pub fn issued_keys(&self) -> Option<IssuedKeys> {
        let authorization = self.authorization();
        let action = self.action();
        let is_for_own_account = if action.foreign_keys().is_empty() {
            self.credential().is_some() || action.has_own_key()
        } else {
            let approval = &authorization.evaluation.requirements.approval;
            let is_approved = matches!(approval, Some(ApprovalKind::ForeignKeys(..) | ApprovalKind::Call));
            if !is_approved && self.snapshot().policy.other_keys != Other::Allow {
                return None;
            }
            true
        };
        Some(IssuedKeys { authorization: authorization.clone(), is_for_own_account })
    }

    /// Seals the host key that this permit was given for.
    pub async fn pin_host_key(mut self) -> Result<(), Refusal> {
        let failed = || Code::HostKey.because("The host key could not be stored in the vault.");
        let Action::PinHostKey(pin) = self.action() else { return Err(self.fail(failed())) };
        let gate = self.authorization().gate.clone();
        let line = pin.known_hosts_line.clone();
        let description = format!("pinned the host key of {}", pin.host);
        let store = move || gate.secrets.store_known_hosts(|known| (format!("{known}{line}\n"), description));
        if !matches!(tokio::task::spawn_blocking(store).await, Ok(Ok(()))) {
            return Err(self.fail(failed()));
        }
        self.result = Outcome::PINNED;
        Ok(())
    }

    /// Fails once the action is no longer allowed.
    pub fn check(&self) -> Result<(), Refusal> {
        self.cancellation.check()
    }

    /// For the half of an exchange that runs elsewhere.
    pub fn cancellation(&self) -> Cancellation {
        Cancellation::new(self.authorization().clone())
    }

    pub fn poll_cancelled(&mut self, context: &mut Context) -> Poll<Refusal> {
        Pin::new(&mut self.cancellation).poll(context)
    }

    pub fn body_digest(&mut self) -> BodyDigest {
        self.body_digest.get_or_insert_default().clone()
    }

    /// Sets the status or exit code that the log will get.
    pub fn set_result(&mut self, result: Outcome) {
        self.result = result;
    }

    /// The same, with a few words that hold no secret.
    pub fn set_explained_result(&mut self, result: Outcome, message: String) {
        self.result = result;
        self.message = Some(message);
    }

    /// For a push of which the server has rejected all refs, or some.
    pub fn set_rejected(&mut self, is_whole_push: bool, message: String) {
        self.set_explained_result(if is_whole_push { Outcome::REJECTED } else { Outcome::ERRORS }, message);
    }

    /// Logs the result at once.
    pub fn finish(mut self, result: Outcome, message: String) {
        self.set_explained_result(result, message);
    }

    /// Ends an action that has succeeded, but whose transaction may still be rolled back.
    pub fn finish_for_now(mut self, message: String) -> PendingResult {
        self.set_explained_result(Outcome::DONE, message.clone());
        self.is_logged_later = true;
        PendingResult::new(self.authorization().gate.clone(), self.record, message)
    }

    /// Notes that the action failed or was cut. Gives the refusal with its operation, and with no secret in it.
    pub fn fail(&mut self, refusal: Refusal) -> Refusal {
        let message = self.masks().current().mask_text(&refusal.message).into_owned();
        // A stream that is still open when its agent exits has not failed, and nobody has revoked anything.
        let ended_with_session = refusal.code == Code::Revoked && self.authorization().evaluation.agent.has_exited();
        if !ended_with_session {
            // Unless the permit was cancelled, these come from the checks on the host's address and key, or from the
            // card for a new key. All of those come before anything is sent, and before there is a result.
            let is_from_a_check =
                matches!(refusal.code, Code::Policy | Code::HostKey | Code::Denied | Code::ApprovalTimeout);
            self.is_unsent |= is_from_a_check && self.result == Outcome::UNKNOWN && self.check().is_ok();
            self.message = Some(match self.result {
                Outcome::Number(status) => format!("Cut after the status {status}. {message}"),
                Outcome::Word(_) => message.clone(),
            });
            self.result = refusal.code.into();
        }
        Refusal { operation: Some(self.operation.clone()), message, ..refusal }
    }

    fn login(&self) -> Result<LoginUse, Refusal> {
        let find = || {
            let authorization = self.authorization().clone();
            let credential = self.credential()?.clone();
            let source = credential.login?;
            let file = authorization.request.client.login_file(&credential)?.clone();
            let slot = self.snapshot().slot(&credential.name)?.clone();
            Some(LoginUse { renewal: Renewal { authorization, credential, slot }, source, file })
        };
        find().ok_or_else(|| Code::Policy.because("The request has no agent's login."))
    }

    fn authorization(&self) -> &Arc<Authorization> {
        &self.cancellation.authorization
    }

    fn snapshot(&self) -> &Snapshot {
        &self.authorization().evaluation.snapshot
    }
}

/// In a task of its own, so that new tokens are stored even if the session is killed meanwhile.
async fn run_to_its_end(
    work: impl Future<Output = Result<String, Refusal>> + Send + 'static,
) -> Result<String, Refusal> {
    tokio::spawn(work).await.map_err(|_| Code::Upstream.because("The daemon is stopping."))?
}

impl Drop for Permit {
    fn drop(&mut self) {
        let result = std::mem::replace(&mut self.result, Outcome::UNKNOWN);
        let message = self.message.take();
        if let Some(attempt) = &self.single_use {
            let succeeded = matches!(result, Outcome::Number(0 | 100..400))
                || [Outcome::SIGNED, Outcome::PINNED, Outcome::DONE].contains(&result);
            let description = format!("The earlier attempt ended with: {result}. {}", message.as_deref().unwrap_or(""));
            let _ = attempt.set(AttemptResult { failed: !succeeded, description: description.trim_end().into() });
        }
        if self.is_logged_later {
            return;
        }
        let body_sha256 = self.body_digest.as_ref().and_then(|digest| digest.get()).map(hex::encode);
        let response = Response { request: self.record, result, unsent: self.is_unsent, body_sha256, message };
        self.authorization().gate.journal.log.append(&Event::Response(response));
    }
}
