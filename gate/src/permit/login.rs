//! Uses and renews an agent's login on a session's behalf. The person's own file is the only copy, so it is read for
//! each request, and new tokens are in it before the session hears of them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use garita_logins::{Error, Login, LoginFile, TokenCall, Tokens};
use garita_policy::{Code, LoginPart, LoginSource, Refusal, Secret};

use super::renew::{Renewal, TokenRequest};

/// Where a refresh is turned down, an agent outside may have spent the token an instant earlier. It gets this long
/// to store its successor.
const RIVAL_CHECKS: u32 = 30;
const RIVAL_INTERVAL: Duration = Duration::from_millis(100);

/// One session's use of one login.
pub(super) struct LoginUse {
    pub renewal: Renewal,
    pub source: LoginSource,
    pub file: LoginFile,
}

impl LoginUse {
    /// The token or key that is in the file now.
    pub async fn secret(&self) -> Result<Arc<Secret>, Refusal> {
        let file = self.file.clone();
        let part = self.source.part;
        let secret = Arc::new(self.blocking(move || file.secret(part)).await?);
        // A new value makes every stream rebuild its masks.
        if !self.renewal.slot.remembers(&secret) {
            self.renewal.remember(secret.clone());
        }
        Ok(secret)
    }

    /// Answers a session's refresh. The real token is spent only if nobody else has refreshed it yet.
    pub async fn refresh<F>(self, call: TokenCall, post: impl FnOnce(TokenRequest) -> F) -> Result<String, Refusal>
    where
        F: Future<Output = Result<Secret, Refusal>>,
    {
        let _one_at_a_time = self.renewal.unless_cancelled(self.renewal.slot.renewing.lock()).await?;
        let file = self.file.clone();
        let update = self.blocking(move || file.begin_update()).await?;
        let login = self.read().await?;
        if login.is_fresh(SystemTime::now()) && !self.was_turned_down(&login) {
            return Ok(self.answer(&login, None));
        }

        let body = login.refresh_body(&self.source.preset.client_id, &call).map_err(|error| self.refusal(&error))?;
        let _delays_a_lock = self.renewal.announce_token_request().await?;
        let renewed = match self.ask_for_tokens(body, post).await {
            Ok(tokens) => self.blocking(move || update.renew(login, &tokens)).await?,
            Err(refusal) => {
                // The agent outside needs the locks in order to store what it got.
                drop(update);
                self.renewed_by_rival(&login).await.ok_or(refusal)?
            }
        };
        if renewed.secret(LoginPart::Subscription).is_none() {
            return Err(self.refusal(&Error::LoggedOut));
        }
        Ok(self.answer(&renewed, None))
    }

    /// Finishes a login that a person has approved, and makes it the real one.
    pub async fn log_in<F>(self, call: TokenCall, post: impl FnOnce(TokenRequest) -> F) -> Result<String, Refusal>
    where
        F: Future<Output = Result<Secret, Refusal>>,
    {
        let _one_at_a_time = self.renewal.unless_cancelled(self.renewal.slot.renewing.lock()).await?;
        let file = self.file.clone();
        let update = self.blocking(move || file.begin_update()).await?;
        let _delays_a_lock = self.renewal.announce_token_request().await?;
        let tokens = self.ask_for_tokens(call.login_body(), post).await?;
        let (login, tokens) = self.blocking(move || Ok((update.replace(&tokens)?, tokens))).await?;
        Ok(self.answer(&login, Some(&tokens)))
    }

    async fn ask_for_tokens<F>(&self, body: Secret, post: impl FnOnce(TokenRequest) -> F) -> Result<Tokens, Refusal>
    where
        F: Future<Output = Result<Secret, Refusal>>,
    {
        let request = self.renewal.token_request(self.source.preset.token_url.clone(), Arc::new(body))?;
        Tokens::parse(&post(request).await?).map_err(|error| self.refusal(&error))
    }

    async fn renewed_by_rival(&self, spent: &Login) -> Option<Login> {
        for _ in 0..RIVAL_CHECKS {
            tokio::time::sleep(RIVAL_INTERVAL).await;
            let current = self.read().await.ok()?;
            if !current.has_same_tokens(spent) {
                return Some(current);
            }
        }
        None
    }

    fn was_turned_down(&self, login: &Login) -> bool {
        let token = login.secret(LoginPart::Subscription);
        token.is_some_and(|token| self.renewal.slot.take_rejection(&token, self.renewal.now()))
    }

    fn answer(&self, login: &Login, new: Option<&Tokens>) -> String {
        login.answer_for_session(self.renewal.credential.placeholder.as_str(), new, SystemTime::now())
    }

    async fn read(&self) -> Result<Login, Refusal> {
        let file = self.file.clone();
        self.blocking(move || file.read()).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(Error::Io(error.into())));
        result.map_err(|error| self.refusal(&error))
    }

    fn refusal(&self, error: &Error) -> Refusal {
        let code = match error {
            Error::LoggedOut | Error::Malformed | Error::MissingScope(_) => Code::Policy,
            Error::Io(_) | Error::TooLarge | Error::Busy | Error::NoToken => Code::Upstream,
        };
        code.because(format!("Garita cannot use the login of {}: {error}.", self.source.agent.name))
    }
}
