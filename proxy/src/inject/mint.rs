//! Trades a stored secret for a short-lived token.

use std::time::{Duration, SystemTime};

use garita_gate::{Minted, TokenRequest};
use garita_policy::file::{Mint, MintKind};
use garita_policy::json_fields::{JsonFields, SecretText};
use garita_policy::{Code, Refusal, Secret};
use serde_json::json;
use zeroize::Zeroizing;

use super::jwt::{self, JwtError};
use super::token_endpoint::{self, Answer, EndpointError, encode_value};
use crate::message::headers::{basic_auth, sensitive_value};

const TIMEOUT: Duration = Duration::from_secs(60);
/// For endpoints that do not say. A token that is turned down sooner is dropped then.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(3600);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, thiserror::Error)]
enum MintError {
    #[error("no answer in 60 s")]
    Timeout,
    #[error("the secret has no `{0}`")]
    MissingField(&'static str),
    #[error("the answer holds no token")]
    NoToken,
    #[error("{0}")]
    UnusableToken(String),
    #[error(transparent)]
    Jwt(#[from] JwtError),
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
}

pub(super) async fn token(request: TokenRequest) -> Result<Minted, Refusal> {
    let mint = request.credential.mint().expect("the gate mints only where the policy says so");
    let trade = async {
        match mint.kind {
            MintKind::OauthRefresh => oauth_refresh(mint, &request).await,
            MintKind::OauthClient => oauth_client(mint, &request).await,
            MintKind::GithubApp => github_app(mint, &request).await,
            MintKind::GoogleServiceAccount => google_service_account(mint, &request).await,
        }
    };
    let result = tokio::time::timeout(TIMEOUT, trade).await.unwrap_or(Err(MintError::Timeout));
    result.map_err(|error| {
        let name = &request.credential.name;
        Code::Upstream.because(format!("No token could be minted for `{name}`: {error}. The request was not sent."))
    })
}

/// A stored secret, which is a JSON object or else the value of one field.
struct Stored<'a> {
    secret: &'a Secret,
    object: Option<JsonFields<'a>>,
    bare_field: &'static str,
}

impl<'a> Stored<'a> {
    fn new(secret: &'a Secret, bare_field: &'static str) -> Self {
        Self { secret, object: JsonFields::parse(secret.expose()), bare_field }
    }

    fn get(&self, name: &str) -> Option<SecretText> {
        match &self.object {
            Some(object) => object.text(name),
            None if name == self.bare_field => {
                Some(Zeroizing::new(String::from_utf8_lossy(self.secret.expose()).into_owned()))
            }
            None => None,
        }
    }

    fn require(&self, name: &'static str) -> Result<SecretText, MintError> {
        self.get(name).ok_or(MintError::MissingField(name))
    }
}

async fn oauth_refresh(mint: &Mint, request: &TokenRequest) -> Result<Minted, MintError> {
    const FIELD: &str = "refresh_token";
    let stored = Stored::new(&request.secret, FIELD);
    let old = stored.require(FIELD)?;
    let answer = oauth(mint, &stored, vec![("grant_type", "refresh_token"), (FIELD, &old)], request).await?;
    let mut minted = read_token(&answer, "access_token")?;
    let fields = answer.fields();
    if fields.text(FIELD).is_some_and(|new| new != old)
        && let Some(new) = fields.raw(FIELD)
    {
        minted.rotated = Some(Secret::new(&stored.object.unwrap_or_default().with_field(FIELD, new)));
    }
    Ok(minted)
}

async fn oauth_client(mint: &Mint, request: &TokenRequest) -> Result<Minted, MintError> {
    let stored = Stored::new(&request.secret, "client_secret");
    let answer = oauth(mint, &stored, vec![("grant_type", "client_credentials")], request).await?;
    read_token(&answer, "access_token")
}

/// RFC 6749 has every server take the client's secret by Basic, yet some take it only in the form.
async fn oauth(
    mint: &Mint,
    stored: &Stored<'_>,
    grant: Vec<(&str, &str)>,
    request: &TokenRequest,
) -> Result<Answer, EndpointError> {
    let scope = mint.scopes.join(" ");
    let client_id = mint.client_id.clone().map(Zeroizing::new).or_else(|| stored.get("client_id"));
    let client_secret = stored.get("client_secret");
    let mut form: Vec<(&str, &str)> = grant;
    if !scope.is_empty() {
        form.push(("scope", &scope));
    }
    if let Some(audience) = &mint.audience {
        form.push(("audience", audience));
    }
    if let Some(id) = &client_id
        && let Some(secret) = &client_secret
    {
        let login = basic_auth(&[encode_value(id).as_bytes(), b":", encode_value(secret).as_bytes()]);
        match token_endpoint::post(request, Some(login), &form).await {
            Err(error) if error.is_about_client() => {}
            result => return result,
        }
    }
    if let Some(id) = &client_id {
        form.push(("client_id", id));
    }
    if let Some(secret) = &client_secret {
        form.push(("client_secret", secret));
    }
    token_endpoint::post(request, None, &form).await
}

async fn github_app(mint: &Mint, request: &TokenRequest) -> Result<Minted, MintError> {
    // GitHub advises starting a minute early, and takes at most ten minutes.
    let now = unix_time();
    let claims = json!({"iss": mint.app_id.unwrap_or_default().to_string(), "iat": now - 60, "exp": now + 480});
    let bearer = sensitive_value(&[b"Bearer ", jwt::sign(&claims, request.secret.expose())?.as_bytes()]);
    let answer = token_endpoint::post(request, bearer, &[]).await?;
    read_token(&answer, "token")
}

async fn google_service_account(mint: &Mint, request: &TokenRequest) -> Result<Minted, MintError> {
    let account = Stored::new(&request.secret, "private_key");
    let scopes: Vec<String> = mint.scopes.iter().map(|scope| full_google_scope(scope)).collect();
    let email = account.require("client_email")?;
    let now = unix_time();
    let claims = json!({"iss": *email, "scope": scopes.join(" "), "aud": request.url, "iat": now, "exp": now + 3600});
    let assertion = jwt::sign(&claims, account.require("private_key")?.as_bytes())?;
    let form = [("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)];
    read_token(&token_endpoint::post(request, None, &form).await?, "access_token")
}

fn full_google_scope(scope: &str) -> String {
    if scope.contains("://") || matches!(scope, "openid" | "email" | "profile") {
        scope.to_owned()
    } else {
        format!("https://www.googleapis.com/auth/{scope}")
    }
}

fn read_token(answer: &Answer, name: &str) -> Result<Minted, MintError> {
    let fields = answer.fields();
    let token = fields.text(name).ok_or(MintError::NoToken)?;
    let token = Secret::from_input(token.as_bytes()).map_err(MintError::UnusableToken)?;
    let lifetime = stated_lifetime(&fields).unwrap_or(ASSUMED_LIFETIME).min(MAX_LIFETIME);
    Ok(Minted { token, lifetime, rotated: None })
}

fn stated_lifetime(fields: &JsonFields) -> Option<Duration> {
    // Some endpoints write the number as a string.
    if let Some(seconds) = fields.raw("expires_in").and_then(|raw| raw.get().trim_matches('"').parse().ok()) {
        return Some(Duration::from_secs(seconds));
    }
    let expiry = humantime::parse_rfc3339(&fields.text("expires_at")?).ok()?;
    expiry.duration_since(SystemTime::now()).ok()
}

fn unix_time() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}
