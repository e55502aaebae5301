//! The credentials of one file as `import` sees them: each secret once, with its places, its service and its host.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use garita_policy::presets::SERVICES;
use garita_policy::{DatabaseAccount, EnvName, Secret, Target, sensitive};
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use super::addresses::NamedHost;
use super::databases;
use super::hosts::HostFinder;
use super::settings::{Setting, service_of, settings};

pub struct Token {
    /// What to call it in a message. It is never part of a secret.
    pub label: String,
    pub secret: Zeroizing<String>,
    pub service: Option<&'static str>,
    pub host: NamedHost,
    /// The environment variable under which the file has it.
    pub variable: Option<String>,
    /// The accounts that it logs in to, if it is a database's password.
    pub databases: Vec<DatabaseAccount>,
    pub places: Vec<Place>,
    pub obstacle: Option<Obstacle>,
}

pub struct Place {
    /// What the token is called here. One secret may stand under several names.
    pub label: String,
    pub span: Range<usize>,
    pub replacement: Replacement,
}

/// What an import writes in a secret's place.
#[derive(Clone, Copy)]
pub enum Replacement {
    Placeholder,
    /// AWS's clients will not sign without some secret key.
    AwsStandIn,
    Nothing,
    /// For `channel_binding=require` in a database's URL.
    Prefer,
}

/// Why a token cannot be imported as it stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// It is encoded, escaped or expanded before it is sent, or it goes over another protocol.
    NotPlain,
    /// It is part of a login whose program writes new tokens into the file.
    Renewed,
    /// The person can settle these two.
    UnknownHost,
    UnknownPlace,
}

/// Names under which a token is sent in the `Authorization` header, whatever it looks like.
const SENT_AS_AUTHORIZATION: [&str; 3] = ["authtoken", "authorization", "oauth_token"];
/// Names under which a login is kept in base64, in which no placeholder would be found.
const ENCODED: [&str; 4] = ["auth", "_auth", "_password", "npmAuthIdent"];

pub fn tokens(content: &str) -> Vec<Token> {
    tokens_among(content, |setting| setting.is_credential())
}

/// The passwords of databases on this machine too, which are not worth a warning.
pub fn tokens_to_import(content: &str) -> Vec<Token> {
    tokens_among(content, |setting| setting.is_credential() || databases::account_of(setting).is_some())
}

fn tokens_among(content: &str, is_wanted: impl Fn(&Setting) -> bool) -> Vec<Token> {
    let settings = settings(content);
    let credentials: Vec<&Setting> = settings.iter().filter(|setting| is_wanted(setting)).collect();
    if credentials.is_empty() {
        return Vec::new();
    }
    let finder = HostFinder::new(content, &settings, &credentials);
    let is_login = credentials.iter().any(|setting| login_word(setting.name) == "refreshtoken");
    let mut aws_keys = aws_keys(content, &credentials);

    let mut found = Vec::new();
    for (number, setting) in credentials.iter().enumerate() {
        let token = match aws_keys.remove(&setting.span.start) {
            Some(AwsPart::Other) => continue,
            Some(AwsPart::KeyId(parts)) => aws_token(&parts, finder.host_of(setting, number, Some("aws"))),
            None if let Some(account) = databases::account_of(setting) => database_token(setting, account),
            None => {
                let service = service_of_setting(setting);
                single_token(setting, service, finder.host_of(setting, number, service), is_login)
            }
        };
        found.push(token);
    }
    merge_repeats(found)
}

fn service_of_setting(setting: &Setting) -> Option<&'static str> {
    // Whoever issued it, it goes to an npm registry.
    if setting.name.ends_with("_authToken") || setting.name == "npmAuthToken" {
        return Some("npm");
    }
    // Half of an AWS key is of no use alone.
    service_of(setting.name, setting.token()).filter(|service| *service != "aws")
}

fn single_token(setting: &Setting, service: Option<&'static str>, host: NamedHost, is_login: bool) -> Token {
    let written = setting.token();
    let is_in_url = setting.url_login().is_some();
    let secret = if is_in_url { percent_decode_str(written).decode_utf8_lossy().into() } else { written.to_owned() };
    let is_literal = !written.contains(['\n', '\\']) && (setting.quote == Some('\'') || !written.contains(['$', '`']));
    let is_encoded = ENCODED.contains(&setting.name.rsplit(':').next().unwrap_or_default());
    let name = setting.name.to_ascii_lowercase();
    let has_known_place = is_in_url || SENT_AS_AUTHORIZATION.iter().any(|ending| name.ends_with(ending));

    let obstacle = if !is_literal || is_encoded || Secret::from_input(secret.as_bytes()).is_err() {
        Some(Obstacle::NotPlain)
    } else if is_login && ["accesstoken", "refreshtoken", "idtoken"].contains(&login_word(setting.name).as_str()) {
        Some(Obstacle::Renewed)
    } else if matches!(host, NamedHost::Tls(_)) && service.is_none() && !has_known_place {
        Some(Obstacle::UnknownPlace)
    } else {
        obstacle_of_host(&host, service)
    };
    // The word before a token may be part of another.
    let has_name = !setting.name.is_empty() && !sensitive::looks_random(setting.name) && !setting.name.contains('@');
    let label = if has_name { setting.name } else { "A token" };
    Token {
        label: label.into(),
        secret: Zeroizing::new(secret),
        service,
        host,
        variable: (has_name && is_variable(setting.name) && !is_in_url).then(|| setting.name.into()),
        databases: Vec::new(),
        places: vec![Place { label: label.into(), span: setting.token_span(), replacement: Replacement::Placeholder }],
        obstacle,
    }
}

fn database_token(setting: &Setting, account: DatabaseAccount) -> Token {
    let mut token = single_token(setting, None, NamedHost::Database, false);
    token.databases.push(account);
    token.variable = Some(setting.name.to_owned()).filter(|_| is_variable(setting.name));
    if let Some(span) = databases::required_binding(setting) {
        token.places.push(Place { label: token.label.clone(), span, replacement: Replacement::Prefer });
    }
    token
}

fn is_variable(name: &str) -> bool {
    name.parse::<EnvName>().is_ok() && name == name.to_ascii_uppercase()
}

fn obstacle_of_host(host: &NamedHost, service: Option<&str>) -> Option<Obstacle> {
    let has_usual_hosts = service.is_some_and(|service| !SERVICES[service].hosts.is_empty());
    match host {
        NamedHost::Tls(_) | NamedHost::Usual | NamedHost::Database => None,
        NamedHost::None if has_usual_hosts => None,
        NamedHost::None | NamedHost::Unclear => Some(Obstacle::UnknownHost),
        NamedHost::WithoutTls => Some(Obstacle::NotPlain),
    }
}

/// `refreshtoken` for `refresh_token` and `refreshToken`, but not for a variable, which no program writes back.
fn login_word(name: &str) -> String {
    let is_variable = name == name.to_ascii_uppercase();
    if is_variable { String::new() } else { name.to_ascii_lowercase().replace(['_', '-'], "") }
}

enum AwsPart<'a> {
    /// With the whole key: its id, its secret and any session token.
    KeyId(Vec<&'a Setting<'a>>),
    Other,
}

/// The parts of each AWS key, by where they begin. They belong together within a section.
fn aws_keys<'a>(content: &str, credentials: &[&'a Setting<'a>]) -> HashMap<usize, AwsPart<'a>> {
    let is_aws = |setting: &&Setting| setting.name.to_ascii_lowercase().starts_with("aws_");
    let settings: Vec<&Setting> = credentials.iter().copied().filter(is_aws).collect();
    let sections = settings.chunk_by(|one, next| {
        let mut between = content[one.span.end..next.span.start].split(['\r', '\n']);
        !between.any(|line| line.trim_start().starts_with('[') || line.contains('}'))
    });
    let mut parts = HashMap::new();
    for section in sections {
        let named = |name: &str| -> Vec<&'a Setting<'a>> {
            section.iter().copied().filter(|setting| setting.name.eq_ignore_ascii_case(name)).collect()
        };
        let ids = named("aws_access_key_id");
        let secrets = named("aws_secret_access_key");
        let session_tokens = named("aws_session_token");
        if ids.len() != 1 || secrets.len() != 1 || session_tokens.len() > 1 {
            continue;
        }
        let key = [ids, secrets, session_tokens].concat();
        parts.extend(key[1..].iter().map(|setting| (setting.span.start, AwsPart::Other)));
        parts.insert(key[0].span.start, AwsPart::KeyId(key));
    }
    parts
}

fn aws_token(parts: &[&Setting], host: NamedHost) -> Token {
    let values: Vec<&str> = parts.iter().map(|setting| setting.value).collect();
    let replacements = [Replacement::Placeholder, Replacement::AwsStandIn, Replacement::Nothing];
    let place = |(setting, replacement): (&&Setting, _)| Place {
        label: parts[0].name.into(),
        span: setting.span.clone(),
        replacement,
    };
    Token {
        label: parts[0].name.into(),
        secret: Zeroizing::new(values.join(":")),
        service: Some("aws"),
        obstacle: obstacle_of_host(&host, Some("aws")),
        host,
        variable: Some("AWS_ACCESS_KEY_ID".into()),
        databases: Vec::new(),
        places: parts.iter().zip(replacements).map(place).collect(),
    }
}

/// A secret that stands in several places is one token for each host and for each database, so that no approval for
/// one covers another. A place for which the file names no host joins one for which it does, so that the secret is not
/// also bound to the public service.
fn merge_repeats(mut tokens: Vec<Token>) -> Vec<Token> {
    tokens.sort_by_key(|token| (!token.has_named_host(), token.obstacle.is_some()));
    let mut merged: Vec<Token> = Vec::new();
    let hasher = RandomState::new();
    // By a hash, so that no further copy of a secret is made.
    let mut by_secret: HashMap<u64, Vec<usize>> = HashMap::new();
    for token in tokens {
        let earlier = by_secret.entry(hasher.hash_one(token.secret.as_str())).or_default();
        let can_join = !matches!(token.obstacle, Some(Obstacle::NotPlain | Obstacle::Renewed));
        let fits = |at: &&usize| {
            let other = &merged[**at];
            let is_same_place = other.host == token.host && other.database_name() == token.database_name();
            other.secret == token.secret && (is_same_place || !token.has_named_host())
        };
        match earlier.iter().find(fits) {
            Some(at) if can_join => merged[*at].absorb(token),
            _ => {
                earlier.push(merged.len());
                merged.push(token);
            }
        }
    }
    merged.sort_by_key(|token| token.places.iter().map(|place| place.span.start).min());
    merged
}

impl Token {
    fn absorb(&mut self, repeat: Self) {
        self.places.extend(repeat.places);
        for account in repeat.databases {
            if !self.databases.contains(&account) {
                self.databases.push(account);
            }
        }
    }

    /// One database may have several accounts, as it does behind a pooler.
    fn database_name(&self) -> Option<&str> {
        self.databases.first().map(|account| account.database.as_str())
    }

    pub fn has_named_host(&self) -> bool {
        matches!(self.host, NamedHost::Tls(_) | NamedHost::Usual | NamedHost::Database)
    }

    /// The host that the file names, where that is not one of the preset's own.
    pub fn target(&self) -> Option<&Target> {
        match &self.host {
            NamedHost::Tls(target) => Some(target),
            _ => None,
        }
    }
}
