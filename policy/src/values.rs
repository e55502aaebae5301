//! The short values of a policy, each checked as it is read so that an error carries its line.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::host::{HostPattern, Target};
use crate::variables;
use crate::yaml::read_from_text;

read_from_text!(Name, EnvName, Inject, Rate, Span, SpanOrZero, SshAccount, Sha256Hex, SignerKey, Address, ProxyUrl);

/// A credential's name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Name(Arc<str>);

impl Name {
    /// With a colon, which no name in a policy has.
    pub(crate) fn built_in(owner: &str, word: &str) -> Self {
        Self(format!("{owner}:{word}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if plain && text.len() <= 64 && text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
            Ok(Self(text.to_ascii_lowercase().into()))
        } else {
            Err(format!("`{text}` is not a name: use up to 64 letters, digits, dots, dashes and underscores"))
        }
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EnvName(pub String);

impl FromStr for EnvName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !plain || !text.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(format!("`{text}` is not a variable name: use letters, digits and underscores"));
        }
        if variables::is_reserved(text) {
            return Err(format!("the variable `{text}` has another job and cannot carry a placeholder"));
        }
        Ok(Self(text.into()))
    }
}

/// The place in a request where a secret goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Inject {
    Bearer,
    Basic(String),
    /// In lower case.
    Header(String),
    Query(String),
    Path,
    Aws,
}

impl FromStr for Inject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (place, detail) = text.split_once(':').map_or((text, ""), |(place, detail)| (place, detail.trim()));
        let is_token = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        match (place.trim().to_ascii_lowercase().as_str(), detail) {
            ("bearer", "") => Ok(Self::Bearer),
            ("path", "") => Ok(Self::Path),
            ("aws", "") => Ok(Self::Aws),
            ("basic", user) if !user.is_empty() && !user.contains(|c: char| c == ':' || c.is_control()) => {
                Ok(Self::Basic(user.into()))
            }
            ("header", name) if !name.is_empty() && is_token(name) => Ok(Self::Header(name.to_ascii_lowercase())),
            ("query", name) if !name.is_empty() && is_token(name) => Ok(Self::Query(name.into())),
            _ => Err(format!("`{text}` is not one of bearer, basic:USER, header:NAME, query:NAME, path, aws")),
        }
    }
}

impl fmt::Display for Inject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bearer => f.write_str("bearer"),
            Self::Basic(user) => write!(f, "basic:{user}"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Path => f.write_str("path"),
            Self::Aws => f.write_str("aws"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub requests: u32,
    pub per: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a rate: write it as in 600/minute, per second, minute, hour or day");
        let (count, unit) = text.split_once('/').ok_or_else(invalid)?;
        let unit = unit.trim().to_ascii_lowercase();
        match (count.trim().parse(), humantime::parse_duration(&format!("1{unit}"))) {
            (Ok(requests @ 1..), Ok(per)) if unit.starts_with(char::is_alphabetic) => Ok(Self { requests, per }),
            _ => Err(invalid()),
        }
    }
}

/// A length of time, such as `90s` or `8h`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

/// For what `0s` turns off.
#[derive(Clone, Copy, Debug)]
pub struct SpanOrZero(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let SpanOrZero(span) = text.parse()?;
        if span.is_zero() { Err(not_a_span(text)) } else { Ok(Self(span)) }
    }
}

impl FromStr for SpanOrZero {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const TEN_YEARS: Duration = Duration::from_secs(3653 * 86400);
        let span = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
        span.filter(|span| *span <= TEN_YEARS).map(Self).ok_or_else(|| not_a_span(text))
    }
}

fn not_a_span(text: &str) -> String {
    format!("`{text}` is not a length of time: write it as in 90s, 15m or 8h")
}

#[derive(Clone, Debug, PartialEq)]
pub struct SshAccount {
    pub user: String,
    pub host: HostPattern,
}

impl FromStr for SshAccount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.rsplit_once('@') {
            Some((user, host)) if !user.is_empty() && !user.contains(|c: char| c.is_whitespace() || c.is_control()) => {
                Ok(Self { user: user.into(), host: host.parse()? })
            }
            _ => Err(format!("`{text}` is not an SSH account: write USER@HOST or USER@HOST:PORT")),
        }
    }
}

impl fmt::Display for SshAccount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.user, self.host)
    }
}

#[derive(Clone, Debug)]
pub struct Sha256Hex(pub String);

impl FromStr for Sha256Hex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match hex::decode(text) {
            Ok(bytes) if bytes.len() == 32 => Ok(Self(hex::encode(bytes))),
            _ => Err(format!("`{text}` is not a SHA-256 digest of 64 hex digits")),
        }
    }
}

/// An SSH public key as `TYPE BASE64`, less its comment.
#[derive(Clone, Debug)]
pub struct SignerKey(pub String);

impl FromStr for SignerKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [kind, key, ..] if key.starts_with("AAAA") => Ok(Self(format!("{kind} {key}"))),
            _ => Err(format!("`{text}` is not an SSH public key such as \"ssh-ed25519 AAAA…\"")),
        }
    }
}

/// `HOST:PORT`, where the port is 443 unless given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub Target);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Target::parse(text, 443).map(Self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A corporate proxy: `http://[USER[:PASSWORD]@]HOST:PORT`, or the same with `https`.
#[derive(Clone)]
pub struct ProxyUrl {
    pub is_tls: bool,
    pub target: Target,
    /// Percent-encoded, as is the password.
    pub user: Option<String>,
    /// Only in a policy that is being applied. It is then sealed as a secret and left out of the text.
    pub password: Option<String>,
}

impl ProxyUrl {
    /// The name under which the password is stored.
    pub fn password_name() -> Name {
        Name("upstream.proxy".into())
    }
}

impl FromStr for ProxyUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "a proxy is written http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT".to_owned();
        let (scheme, rest) = text.trim_end_matches('/').split_once("://").ok_or_else(invalid)?;
        let is_tls = match scheme.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return Err(invalid()),
        };
        let (login, authority) = match rest.rsplit_once('@') {
            Some((login, authority)) => (Some(login), authority),
            None => (None, rest),
        };
        let (user, password) = match login.and_then(|login| login.split_once(':')) {
            Some((user, password)) => (Some(user), Some(password)),
            None => (login, None),
        };
        let target = Target::parse(authority, if is_tls { 443 } else { 80 }).map_err(|_| invalid())?;
        Ok(Self { is_tls, target, user: user.map(Into::into), password: password.map(Into::into) })
    }
}
