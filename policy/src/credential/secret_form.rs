//! The forms that a credential's secret must have, so that a slip is reported when it is stored and not when it is used.

use zeroize::Zeroizing;

use super::http::HttpCredential;
use crate::json_fields::{JsonFields, SecretText};
use crate::keywords::MintKind;
use crate::secret::Secret;
use crate::values::Inject;

/// Each text goes on from "the secret of NAME".
#[derive(Debug, thiserror::Error)]
pub enum SecretProblem {
    #[error("holds a line break or another control character; paste the token alone, on one line")]
    NotOneLine,
    #[error("is neither ACCESS_KEY_ID:SECRET_ACCESS_KEY nor a credential process's JSON")]
    NoAwsKeys,
    #[error("is JSON with no `{0}`")]
    MissingField(&'static str),
    #[error("is not the JSON key file of a service account")]
    NoKeyFile,
    #[error("holds no private key in PEM form")]
    NoPrivateKey,
}

pub struct AwsKeys {
    pub key_id: SecretText,
    pub secret_key: SecretText,
    pub session_token: Option<SecretText>,
}

impl HttpCredential {
    pub fn check_secret(&self, secret: &Secret) -> Result<(), SecretProblem> {
        let fields = JsonFields::parse(secret.expose());
        let require = |name| match &fields {
            Some(fields) => fields.text(name).ok_or(SecretProblem::MissingField(name)),
            None => Err(SecretProblem::NoKeyFile),
        };
        match self.mint.as_ref().map(|mint| mint.kind) {
            Some(MintKind::GithubApp) => check_private_key(secret.expose()),
            Some(MintKind::GoogleServiceAccount) => {
                require("client_email")?;
                check_private_key(require("private_key")?.as_bytes())
            }
            Some(MintKind::OauthRefresh) if fields.is_some() => check_line(require("refresh_token")?.as_bytes()),
            Some(MintKind::OauthClient) if fields.is_some() => check_line(require("client_secret")?.as_bytes()),
            None if self.inject.contains(&Inject::Aws) => AwsKeys::parse(secret).and(Ok(())),
            Some(MintKind::OauthRefresh | MintKind::OauthClient) | None => check_line(secret.expose()),
        }
    }
}

fn check_line(token: &[u8]) -> Result<(), SecretProblem> {
    if token.iter().any(u8::is_ascii_control) { Err(SecretProblem::NotOneLine) } else { Ok(()) }
}

fn check_private_key(pem: &[u8]) -> Result<(), SecretProblem> {
    // A key that is cut short lacks its last line.
    let markers = memchr::memmem::find_iter(pem, b"PRIVATE KEY-----").count();
    if markers >= 2 { Ok(()) } else { Err(SecretProblem::NoPrivateKey) }
}

impl AwsKeys {
    pub fn parse(secret: &Secret) -> Result<Self, SecretProblem> {
        let keys = match JsonFields::parse(secret.expose()) {
            Some(fields) => Self::in_json(&fields),
            None => Self::with_colons(secret),
        };
        keys.filter(Self::are_words).ok_or(SecretProblem::NoAwsKeys)
    }

    /// What `aws configure export-credentials` and any other credential process print.
    fn in_json(fields: &JsonFields) -> Option<Self> {
        Some(Self {
            key_id: fields.text("AccessKeyId")?,
            secret_key: fields.text("SecretAccessKey")?,
            session_token: fields.text("SessionToken"),
        })
    }

    fn with_colons(secret: &Secret) -> Option<Self> {
        let text = str::from_utf8(secret.expose()).ok()?;
        let mut parts = text.splitn(3, ':').map(|part| Zeroizing::new(part.trim().to_owned()));
        Some(Self { key_id: parts.next()?, secret_key: parts.next()?, session_token: parts.next() })
    }

    /// Other services that speak S3 choose their own lengths and letters, so little more can be checked.
    fn are_words(&self) -> bool {
        let is_id_byte = |byte: u8| byte.is_ascii_graphic() && !b"\"{".contains(&byte);
        let is_line = |text: &SecretText| check_line(text.as_bytes()).is_ok();
        !self.key_id.is_empty()
            && self.key_id.bytes().all(is_id_byte)
            && !self.secret_key.is_empty()
            && is_line(&self.secret_key)
            && self.session_token.iter().all(is_line)
    }
}
