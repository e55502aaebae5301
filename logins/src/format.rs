//! What each agent keeps in its login file, and where. From Claude Code 2.1.358, Codex 0.177.4 and Gemini CLI 0.72.0.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::jwt;
use crate::lock::LockName;

/// Claude Code's settings can have megabytes of notes on projects.
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;

/// Places in the file are JSON pointers.
pub(crate) struct Format {
    pub access_token: &'static str,
    pub refresh_token: &'static str,
    pub id_token: Option<&'static str>,
    pub api_key: Option<&'static str>,
    /// In milliseconds since 1970. Where there is none, the access token says when it expires.
    pub expiry: Option<&'static str>,
    /// A list, which a refresh asks for again.
    pub scopes: Option<&'static str>,
    /// The same endpoint issues logins for other purposes, which must not take a subscription's place.
    pub needed_scopes: &'static [&'static str],
    /// Held from before the refresh token is read until its successor is stored.
    pub refresh_locks: &'static [LockName],
    /// Held while the file is replaced.
    pub write_lock: Option<LockName>,
    /// Files beside the login that belong with the locks.
    pub lock_notes: &'static [&'static str],
    /// Top-level entries that hold the logins of other services. A session has the real ones, and may renew them.
    pub other_logins: &'static [&'static str],
    /// What the agent needs beside its tokens, and is no secret. Only these go to another machine.
    pub harmless: &'static [&'static str],
    /// Empties the file of the previous login, and adds what only a new one has. It gets the endpoint's answer.
    pub begin_login: fn(file: &mut Value, answer: &Value),
    /// Stores what the agent keeps of an answer beside the tokens and their expiry.
    pub note_answer: fn(file: &mut Value, answer: &Value, now: SystemTime),
}

impl Format {
    pub fn of(agent: &str) -> Option<&'static Self> {
        match agent {
            "claude" => Some(&CLAUDE),
            "codex" => Some(&CODEX),
            "gemini" => Some(&GEMINI),
            _ => None,
        }
    }
}

static CLAUDE: Format = Format {
    access_token: "/claudeAiOauth/accessToken",
    refresh_token: "/claudeAiOauth/refreshToken",
    id_token: None,
    api_key: None,
    expiry: Some("/claudeAiOauth/expiresAt"),
    scopes: Some("/claudeAiOauth/scopes"),
    needed_scopes: &["user:inference", "user:profile"],
    refresh_locks: &[LockName::Folder(".oauth_refresh.lock"), LockName::FolderBesideParent],
    write_lock: Some(LockName::Folder(".storage-write.lock")),
    lock_notes: &[".oauth_refresh.lock.owner"],
    other_logins: &["mcpOAuth", "designOauth", "pluginSecrets"],
    harmless: &[
        "/claudeAiOauth/expiresAt",
        "/claudeAiOauth/refreshTokenExpiresAt",
        "/claudeAiOauth/scopes",
        "/claudeAiOauth/subscriptionType",
        "/claudeAiOauth/rateLimitTier",
        "/claudeAiOauth/accountUuid",
        "/claudeAiOauth/organizationUuid",
    ],
    begin_login: |file, answer| {
        file["claudeAiOauth"] = json!({"subscriptionType": null, "rateLimitTier": null});
        for (field, source) in [("accountUuid", "account"), ("organizationUuid", "organization")] {
            if let Some(id) = answer[source]["uuid"].as_str() {
                file["claudeAiOauth"][field] = id.into();
            }
        }
    },
    note_answer: |file, answer, now| {
        if let Some(seconds) = answer["refresh_token_expires_in"].as_u64() {
            file["claudeAiOauth"]["refreshTokenExpiresAt"] = milliseconds_after(now, seconds).into();
        }
    },
};

static CODEX: Format = Format {
    access_token: "/tokens/access_token",
    refresh_token: "/tokens/refresh_token",
    id_token: Some("/tokens/id_token"),
    api_key: Some("/OPENAI_API_KEY"),
    expiry: None,
    scopes: None,
    needed_scopes: &[],
    // Codex itself takes both locks only to store the answer.
    refresh_locks: &[LockName::File("auth.lock")],
    write_lock: Some(LockName::File("auth.json.lock")),
    lock_notes: &[],
    other_logins: &[],
    harmless: &["/auth_mode", "/last_refresh", "/tokens/account_id"],
    begin_login: |file, answer| {
        let claims = answer["id_token"].as_str().and_then(jwt::claims).unwrap_or_default();
        let account = &claims["https://api.openai.com/auth"]["chatgpt_account_id"];
        *file = json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": {"account_id": account}});
    },
    note_answer: |file, _, now| file["last_refresh"] = humantime::format_rfc3339(now).to_string().into(),
};

static GEMINI: Format = Format {
    access_token: "/access_token",
    refresh_token: "/refresh_token",
    id_token: Some("/id_token"),
    api_key: None,
    expiry: Some("/expiry_date"),
    scopes: None,
    needed_scopes: &[],
    // Google does not rotate refresh tokens, so Gemini CLI takes no lock.
    refresh_locks: &[],
    write_lock: None,
    lock_notes: &[],
    other_logins: &[],
    harmless: &["/expiry_date", "/scope", "/token_type"],
    begin_login: |file, answer| *file = json!({"scope": answer["scope"], "token_type": "Bearer"}),
    note_answer: |_, _, _| {},
};

pub(crate) fn milliseconds_after(time: SystemTime, seconds: u64) -> u64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (since_1970.as_millis() as u64).saturating_add(seconds.saturating_mul(1000))
}
