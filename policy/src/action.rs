//! What a channel asks the gate to allow.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::host::Target;
use crate::keys::{KeyFingerprint, Keys};
use crate::path::readings;
use crate::push::GitPush;
use crate::sensitive;
use crate::sql::{DatabaseAccount, SqlAction, SqlStatement};
use crate::values::Name;

#[derive(Clone, Debug)]
pub enum Action {
    Http(HttpAction),
    /// TLS that passes through unread.
    Tunnel(Target),
    Ssh(SshAction),
    Sql(SqlAction),
    /// Trusting an SSH host key that nobody has pinned.
    PinHostKey(HostKeyAction),
    Sign(SignAction),
    Desktop(DesktopAction),
}

#[derive(Clone, Debug)]
pub struct HttpAction {
    pub target: Target,
    pub scheme: Scheme,
    pub method: String,
    /// The path and the query, as the client sent them.
    pub resource: String,
    pub claim: Claim,
    pub keys: Keys,
    pub effect: Effect,
    pub push: Option<Box<GitPush>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

/// The credential whose placeholder a request carries.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    None,
    Placed(Name),
    Misplaced { name: Name, found_in: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Read,
    Write,
    /// A write that names what it calls: GraphQL mutations, or a cloud API's operation.
    Calls(Vec<String>),
    /// A write to an endpoint that takes named calls, whose names could not be read.
    Unreadable,
    /// A call to an agent's login host, which Garita makes or answers itself.
    Login(LoginStep),
    /// A write with an agent's login that sets only what the agent notes by itself.
    Bookkeeping,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoginStep {
    Refresh,
    LogIn,
    LogOut,
    /// Any other request for tokens, such as one that trades the login for an API key.
    Exchange,
}

#[derive(Clone, Debug)]
pub struct SshAction {
    pub target: Target,
    pub account: String,
    /// `None` where no key is stored for the account.
    pub credential: Option<Name>,
    /// The command as the server will get it, or in brackets whatever else the channel is for.
    pub command: String,
    pub purpose: SshPurpose,
    /// Present once a git push has said which refs it changes.
    pub push: Option<Box<GitPush>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SshPurpose {
    /// A git fetch, or a test of the login at a host that gives no shell.
    Read,
    /// A command with no terminal, no unusual variable and so far no input, so that its text tells what it does.
    Command,
    /// Any other command, a shell, a subsystem or a forward.
    Write,
    /// A step whose sequel comes to the gate by itself: the way to a further host, or a push's listing of refs.
    Preparation,
}

#[derive(Clone, Debug)]
pub struct HostKeyAction {
    /// The server whose key it is. Pinning the key does not connect to it.
    pub host: Target,
    /// The credential that would log in there.
    pub credential: Name,
    pub fingerprint: String,
    pub known_hosts_line: String,
}

#[derive(Clone, Debug)]
pub struct SignAction {
    pub credential: Name,
    /// `commit` or `tag`.
    pub object_kind: &'static str,
    pub subject: String,
}

/// What a confined session asks of the person's desktop.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "an `Action` has room for a request anyway")]
pub enum DesktopAction {
    /// The request that their browser would make. Garita itself connects to nothing.
    OpenLink(HttpAction),
    /// Which types of image the clipboard holds.
    ListClipboard,
    ReadClipboard,
}

/// An action as fields, which the log holds beside the sentence so that no reader has to parse that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionParts<'a> {
    pub kind: ActionKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Cow<'a, str>>,
    /// Without the query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Cow<'a, str>>,
    /// Of a commit or a tag that is signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<Cow<'a, str>>,
    /// Of the values that are bound to a statement, whose text is in `command`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values_sha256: Option<Cow<'a, str>>,
    /// Whether the statement's card would be marked DRASTIC.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drastic: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<Cow<'a, GitPush>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    Http,
    Https,
    Tunnel,
    Ssh,
    DatabaseLogin,
    Sql,
    HostKey,
    Sign,
    Link,
    Clipboard,
}

impl Action {
    /// The host that it connects to, if any.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Http(HttpAction { target, .. }) | Self::Tunnel(target) | Self::Ssh(SshAction { target, .. }) => {
                Some(target)
            }
            Self::Sql(action) => Some(&action.account.target),
            Self::PinHostKey(_) | Self::Sign(_) | Self::Desktop(_) => None,
        }
    }

    /// The credential that it asks to use.
    pub fn credential(&self) -> Option<&Name> {
        match self {
            Self::Http(action) => action.claim.name(),
            Self::Tunnel(_) | Self::Desktop(_) => None,
            Self::Ssh(action) => action.credential.as_ref(),
            Self::Sql(action) => Some(&action.credential),
            Self::PinHostKey(action) => Some(&action.credential),
            Self::Sign(action) => Some(&action.credential),
        }
    }

    pub fn push(&self) -> Option<&GitPush> {
        match self {
            Self::Http(HttpAction { push, .. }) | Self::Ssh(SshAction { push, .. }) => push.as_deref(),
            _ => None,
        }
    }

    /// Whether a key in it, other than a placeholder, shows that it goes to the person's own account.
    pub fn has_own_key(&self) -> bool {
        matches!(self, Self::Http(action) if action.keys.has_own)
    }

    /// The keys in it that could lead to somebody else's account.
    pub fn foreign_keys(&self) -> &[KeyFingerprint] {
        match self {
            Self::Http(action) => &action.keys.foreign,
            _ => &[],
        }
    }

    /// What it concerns, as a card's title says it.
    pub fn destination(&self) -> String {
        match self {
            Self::Desktop(DesktopAction::ListClipboard | DesktopAction::ReadClipboard) => "clipboard".into(),
            Self::Http(action) | Self::Desktop(DesktopAction::OpenLink(action)) => {
                action.target.authority(action.scheme.default_port())
            }
            Self::Tunnel(target) => target.to_string(),
            Self::Ssh(action) => action.target.ssh_authority(),
            Self::Sql(SqlAction { account, .. }) => {
                format!("{}/{}", account.target.authority(DatabaseAccount::DEFAULT_PORT), account.database)
            }
            Self::PinHostKey(action) => action.host.ssh_authority(),
            Self::Sign(action) => format!("git {}", action.object_kind),
        }
    }

    /// Whether something between Garita and the host could answer in the host's place.
    pub fn is_unencrypted(&self) -> bool {
        matches!(self, Self::Http(action) if action.scheme == Scheme::Http)
    }

    pub fn parts(&self) -> ActionParts<'_> {
        match self {
            Self::Http(action) => {
                let kind = if action.scheme == Scheme::Https { ActionKind::Https } else { ActionKind::Http };
                ActionParts {
                    method: Some(action.method.as_str().into()),
                    path: Some(action.path().into()),
                    push: self.push().map(Cow::Borrowed),
                    ..ActionParts::at(kind, &action.target)
                }
            }
            Self::Desktop(DesktopAction::OpenLink(page)) => {
                ActionParts { path: Some(page.path().into()), ..ActionParts::at(ActionKind::Link, &page.target) }
            }
            Self::Desktop(_) => ActionParts::new(ActionKind::Clipboard),
            Self::Tunnel(target) => ActionParts::at(ActionKind::Tunnel, target),
            Self::Ssh(action) => ActionParts {
                account: Some(action.account.as_str().into()),
                command: Some(action.command.as_str().into()),
                push: self.push().map(Cow::Borrowed),
                ..ActionParts::at(ActionKind::Ssh, &action.target)
            },
            Self::Sql(SqlAction { account, statement, .. }) => {
                let kind = if statement.is_some() { ActionKind::Sql } else { ActionKind::DatabaseLogin };
                ActionParts {
                    account: Some(account.user.as_str().into()),
                    database: Some(account.database.as_str().into()),
                    command: statement.as_ref().map(SqlStatement::shown_text),
                    values_sha256: statement.as_ref().and_then(|it| it.values_sha256.as_deref()).map(Into::into),
                    is_drastic: statement.as_ref().is_some_and(|statement| statement.effect.is_drastic()),
                    ..ActionParts::at(kind, &account.target)
                }
            }
            Self::PinHostKey(action) => ActionParts::at(ActionKind::HostKey, &action.host),
            Self::Sign(action) => {
                ActionParts { subject: Some(action.subject.as_str().into()), ..ActionParts::new(ActionKind::Sign) }
            }
        }
    }
}

impl HttpAction {
    /// A request that is known only by its method and URL, and carries no placeholder.
    pub fn new(method: &str, url: &str) -> Result<Self, String> {
        let (scheme, rest) = match url.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Scheme::Https, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Scheme::Http, rest),
            _ => return Err("give a whole URL, as in https://api.example.com/v1".into()),
        };
        let (authority, resource) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let method = method.to_ascii_uppercase();
        let is_read = ["GET", "HEAD", "OPTIONS"].contains(&method.as_str());
        Ok(Self {
            target: Target::parse(authority, scheme.default_port())?,
            scheme,
            method,
            resource: format!("/{}", resource.strip_prefix('/').unwrap_or(resource)),
            claim: Claim::None,
            keys: Keys::default(),
            effect: if is_read { Effect::Read } else { Effect::Write },
            push: None,
        })
    }

    /// The request that the log holds as these parts, less its query and its placeholder.
    pub fn from_parts(parts: &ActionParts) -> Option<Self> {
        let scheme = match parts.kind {
            ActionKind::Http => Scheme::Http,
            ActionKind::Https => Scheme::Https,
            _ => return None,
        };
        let url = format!("{}://{}{}", scheme.as_str(), parts.target()?, parts.path.as_ref()?);
        Self::new(parts.method.as_ref()?, &url).ok()
    }

    pub fn path(&self) -> &str {
        self.resource.split_once('?').map_or(&self.resource, |(path, _)| path)
    }

    pub fn query(&self) -> Option<&str> {
        self.resource.split_once('?').map(|(_, query)| query)
    }

    /// Whether every server would find these segments at the end of the path.
    pub fn surely_ends_with(&self, suffix: &str) -> bool {
        let ends_so = |reading: &Vec<Vec<u8>>| {
            let segments: Vec<Vec<u8>> = suffix.split('/').skip(1).map(Into::into).collect();
            reading.ends_with(&segments)
        };
        self.path().ends_with(suffix) && readings(self.path()).iter().all(ends_so)
    }
}

impl Scheme {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }
}

impl Claim {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::None => None,
            Self::Placed(name) | Self::Misplaced { name, .. } => Some(name),
        }
    }
}

impl<'a> ActionParts<'a> {
    fn new(kind: ActionKind) -> Self {
        Self {
            kind,
            host: None,
            port: None,
            method: None,
            path: None,
            account: None,
            command: None,
            subject: None,
            database: None,
            values_sha256: None,
            is_drastic: false,
            push: None,
        }
    }

    fn at(kind: ActionKind, target: &'a Target) -> Self {
        Self { host: Some(target.host.as_str().into()), port: Some(target.port), ..Self::new(kind) }
    }

    pub fn target(&self) -> Option<Target> {
        Some(Target { host: self.host.as_ref()?.parse().ok()?, port: self.port? })
    }

    /// Each part whose text an agent chose.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut Cow<'a, str>> {
        [&mut self.host, &mut self.method, &mut self.path, &mut self.account, &mut self.command, &mut self.subject]
            .into_iter()
            .flatten()
    }

    pub fn into_owned(self) -> ActionParts<'static> {
        let owned = |text: Option<Cow<str>>| text.map(|text| text.into_owned().into());
        ActionParts {
            kind: self.kind,
            host: owned(self.host),
            port: self.port,
            method: owned(self.method),
            path: owned(self.path),
            account: owned(self.account),
            command: owned(self.command),
            subject: owned(self.subject),
            database: owned(self.database),
            values_sha256: owned(self.values_sha256),
            is_drastic: self.is_drastic,
            push: self.push.map(|push| Cow::Owned(push.into_owned())),
        }
    }
}

/// The action as a card and the log spell it.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Http(action) => {
                f.write_str(&action.method)?;
                f.write_char(' ')?;
                write_url(f, action)
            }
            Self::Desktop(DesktopAction::OpenLink(page)) => {
                f.write_str("open ")?;
                write_url(f, page)
            }
            Self::Desktop(DesktopAction::ListClipboard) => f.write_str("look for an image on the clipboard"),
            Self::Desktop(DesktopAction::ReadClipboard) => f.write_str("read an image from the clipboard"),
            Self::Sign(action) => write!(f, "sign the {} \"{}\"", action.object_kind, action.subject),
            Self::Sql(action) => action.fmt(f),
            Self::Tunnel(target) => write!(f, "CONNECT {target}"),
            Self::Ssh(action) => write!(f, "ssh {}@{} {}", action.account, self.destination(), action.command),
            Self::PinHostKey(action) => {
                write!(f, "trust the host key {} of {}", action.fingerprint, self.destination())
            }
        }
    }
}

/// Each query value that looks like a token is masked.
fn write_url(f: &mut fmt::Formatter, action: &HttpAction) -> fmt::Result {
    write!(f, "{}://{}", action.scheme.as_str(), action.target.host)?;
    if action.target.port != action.scheme.default_port() {
        write!(f, ":{}", action.target.port)?;
    }
    f.write_str(action.path())?;
    for (index, parameter) in action.query().iter().flat_map(|query| query.split('&')).enumerate() {
        f.write_char(if index == 0 { '?' } else { '&' })?;
        write_masked(f, parameter)?;
    }
    Ok(())
}

fn write_masked(f: &mut fmt::Formatter, parameter: &str) -> fmt::Result {
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
    match parameter.split_once('=') {
        Some((name, value)) if sensitive::is_masked(&decoded(name), &decoded(value)) => write!(f, "{name}=***"),
        None if sensitive::looks_random(parameter) => f.write_str("***"),
        _ => f.write_str(parameter),
    }
}
