//! What a request's record means: where it went, whether it wrote, and what it did in words.

use std::borrow::Cow;

use garita_policy::{Access, ActionKind, Scheme, names_deletion};

use crate::record::Request;

pub(crate) const SIGNED: &str = "signed a commit or a tag";

/// Where the agents that release 0.2 knew call their models. Its records do not say which requests were such calls.
const MODEL_HOSTS: [&str; 5] = [
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
];
const MODEL_PATHS: [&str; 5] = ["/v1/messages", "/responses", "/chat/completions", "enerateContent", ":countTokens"];

impl Request<'_> {
    pub fn host(&self) -> Option<&str> {
        match &self.parts {
            Some(parts) => parts.host.as_deref(),
            None => Some(Sentence::parse(&self.action)?.host),
        }
    }

    pub fn port(&self) -> Option<u16> {
        match &self.parts {
            Some(parts) => parts.port,
            None => Some(Sentence::parse(&self.action)?.port),
        }
    }

    pub fn access(&self) -> Access {
        if self.parts.is_some() {
            return self.access;
        }
        Sentence::parse(&self.action).map_or(Access::Write, |sentence| sentence.access(self.summary.as_deref()))
    }

    /// Whether its sentence holds a statement, in which there may be a table's data.
    pub fn quotes_sql(&self) -> bool {
        self.action.starts_with("sql ")
    }

    /// Whether its result is an exit code, and not an HTTP status.
    pub fn has_exit_code(&self) -> bool {
        match &self.parts {
            Some(parts) => parts.kind == ActionKind::Ssh,
            None => self.action.starts_with("ssh "),
        }
    }

    /// What it did, where a method and a path or a command would not tell.
    pub fn deed(&self) -> Option<Cow<'_, str>> {
        if !self.calls.is_empty() {
            let database = self.parts.as_ref().and_then(|parts| parts.database.as_deref());
            let place = database.map(|database| format!(" in {database}")).unwrap_or_default();
            let is_drastic = self.parts.as_ref().is_some_and(|parts| parts.is_drastic);
            let mark = if is_drastic { "DRASTIC " } else { "" };
            return Some(format!("{mark}{}{place}", self.calls.join(", ")).into());
        }
        let Some(parts) = &self.parts else {
            let is_telling = |summary: &&str| summary.starts_with("git push") || summary.starts_with("GraphQL mut");
            return self.summary.as_deref().filter(is_telling).map(Into::into);
        };
        let was_refused = self.result.is_some();
        if let Some(push) = &parts.push {
            let words = if was_refused { push.effect() } else { push.done() };
            return Some(format!("{words} in {}", push.repository).into());
        }
        match parts.kind {
            _ if was_refused => None,
            ActionKind::Sign => Some(SIGNED.into()),
            ActionKind::HostKey => Some("pinned the host key".into()),
            ActionKind::Link => Some("opened a link in your browser".into()),
            _ => None,
        }
    }

    /// Whether it is a forced push, drastic SQL or a deletion, as far as its method or its names tell.
    pub(crate) fn can_lose_work(&self) -> bool {
        let Some(parts) = &self.parts else { return self.action.starts_with("DELETE ") };
        // The policy lets such SQL pass unasked only where it does not matter, as in a test database.
        if self.quotes_sql() && self.approval.is_none() && self.result.is_none() {
            return false;
        }
        let mut updates = parts.push.iter().flat_map(|push| &push.updates);
        parts.method.as_deref() == Some("DELETE")
            || parts.is_drastic
            || updates.any(|update| update.change.can_lose_work())
            || self.calls.iter().any(|call| names_deletion(call))
    }

    /// Puts back the sentence that the writer leaves out where the parts spell it.
    pub(crate) fn restore_sentence(&mut self) {
        let Some(parts) = self.parts.as_ref().filter(|_| self.action.is_empty()) else { return };
        let (Some(method), Some(host), Some(path)) = (&parts.method, &parts.host, &parts.path) else { return };
        let scheme = if parts.kind == ActionKind::Http { Scheme::Http } else { Scheme::Https };
        let host = if host.contains(':') { format!("[{host}]").into() } else { Cow::Borrowed(&**host) };
        let port = parts.port.filter(|port| *port != scheme.default_port());
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        self.action = [method, " ", scheme.as_str(), "://", &host, &port, path].concat().into();
    }
}

/// A record with no parts has only a sentence, such as `GET https://HOST/path` or `ssh USER@HOST command`. Release 0.2
/// wrote those, and so does a request that could not be read.
struct Sentence<'a> {
    verb: &'a str,
    host: &'a str,
    port: u16,
    /// The path, or the command.
    rest: &'a str,
}

impl<'a> Sentence<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (verb, object) = text.split_once(' ')?;
        let (default_port, object) = match verb {
            "ssh" => (22, object.split_once('@')?.1),
            "sql" => (5432, object.split_once('@')?.1),
            "trust" => (22, object.rsplit_once(" of ")?.1),
            "CONNECT" => (443, object),
            _ => match object.split_once("://")? {
                ("http", rest) => (80, rest),
                ("https", rest) => (443, rest),
                _ => return None,
            },
        };
        let (authority, rest) = object.split_at(object.find(['/', ' ', '?']).unwrap_or(object.len()));
        let with_port = authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((authority, default_port));
        Some(Self { verb, host: host.trim_matches(['[', ']']), port, rest })
    }

    /// What is not clearly something else counts as a write.
    fn access(&self, summary: Option<&str>) -> Access {
        let path = self.rest.split('?').next().unwrap_or_default();
        match self.verb {
            "CONNECT" => Access::Tunnel,
            "GET" | "HEAD" | "OPTIONS" => Access::Read,
            "ssh" if self.rest.starts_with(" git-upload-pack ") => Access::Read,
            "POST" if path.ends_with("/git-upload-pack") || summary == Some("GraphQL query") => Access::Read,
            "POST" if MODEL_PATHS.iter().any(|ending| path.ends_with(ending)) && MODEL_HOSTS.contains(&self.host) => {
                Access::Model
            }
            _ => Access::Write,
        }
    }
}
