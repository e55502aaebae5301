//! The content of a login file, and a token endpoint's answer that goes into it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use garita_policy::{LoginPart, Secret};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::Error;
use crate::format::{Format, milliseconds_after};
use crate::jwt;
use crate::token_call::TokenCall;

/// The agents refresh five minutes early. With less than this left, one would ask again at once.
const REFRESH_MARGIN: Duration = Duration::from_secs(600);
/// For an endpoint that does not say.
const ASSUMED_LIFETIME_SECONDS: u64 = 3600;
/// What a session is told of a new login, beside the placeholders.
const PUBLIC_FIELDS: [&str; 4] = ["scope", "account", "organization", "refresh_token_expires_in"];

pub struct Login {
    pub(crate) format: &'static Format,
    /// Always an object.
    pub(crate) json: Value,
}

/// What stands for one agent's tokens, and for its API key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Placeholders {
    pub token: String,
    /// Without one, the session gets the real key.
    pub key: Option<String>,
}

/// A token endpoint's successful answer.
pub struct Tokens(Value);

impl Tokens {
    pub fn parse(answer: &Secret) -> Result<Self, Error> {
        let json: Value = serde_json::from_slice(answer.expose()).or(Err(Error::NoToken))?;
        if json["access_token"].as_str().is_none_or(str::is_empty) {
            return Err(Error::NoToken);
        }
        Ok(Self(json))
    }
}

impl Login {
    pub(crate) fn parse(format: &'static Format, bytes: &[u8]) -> Result<Self, Error> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice(bytes) {
            Ok(json @ Value::Object(_)) => Ok(Self { format, json }),
            _ => Err(Error::Malformed),
        }
    }

    pub(crate) fn empty(format: &'static Format) -> Self {
        Self { format, json: json!({}) }
    }

    /// What goes into a request.
    pub fn secret(&self, part: LoginPart) -> Option<Secret> {
        let pointer = match part {
            LoginPart::Subscription => self.format.access_token,
            LoginPart::ApiKey => self.format.api_key?,
        };
        Some(Secret::new(self.text(pointer)?.as_bytes()))
    }

    /// The agent's own tokens and key. Other services' logins are left out, since a session may have written those.
    pub fn own_keys(&self) -> impl Iterator<Item = &str> {
        let pointers = self.token_places().map(|(_, pointer)| pointer).chain(self.format.api_key);
        pointers.filter_map(|pointer| self.text(pointer))
    }

    /// Whether the access token lasts long enough to need no refresh.
    pub fn is_fresh(&self, now: SystemTime) -> bool {
        self.time_left(now).is_some_and(|left| left > REFRESH_MARGIN)
    }

    pub fn has_same_tokens(&self, other: &Self) -> bool {
        self.token_places().all(|(_, pointer)| self.text(pointer) == other.text(pointer))
    }

    /// The file as a session gets it. A key that is a placeholder already stays as it is.
    pub fn with_placeholders(&self, placeholders: &Placeholders) -> String {
        let mut copy = Self { format: self.format, json: self.json.clone() };
        for (_, pointer) in self.token_places() {
            if let Some(token) = self.text(pointer) {
                copy.set(pointer, jwt::stand_in(token, &placeholders.token).into());
            }
        }
        if let Some(pointer) = self.format.api_key
            && let Some(placeholder) = &placeholders.key
            && self.text(pointer).is_some_and(|key| !garita_policy::looks_like_placeholder(key))
        {
            copy.set(pointer, placeholder.as_str().into());
        }
        copy.to_text()
    }

    /// The body that spends the refresh token. The session chooses nothing of what the new tokens may do.
    pub fn refresh_body(&self, client_id: &str, call: &TokenCall) -> Result<Secret, Error> {
        let token = self.text(self.format.refresh_token).ok_or(Error::LoggedOut)?;
        let mut fields =
            BTreeMap::from([("grant_type", "refresh_token"), ("client_id", client_id), ("refresh_token", token)]);
        // Google gives installed programs a secret, which ships in their source.
        if let Some(secret) = call.field("client_secret") {
            fields.insert("client_secret", secret);
        }
        let scope = self.scope();
        if let Some(scope) = &scope {
            fields.insert("scope", scope);
        }
        Ok(call.encode(&fields))
    }

    /// What a token endpoint would answer, with placeholders. `new` is the answer that began this login just now.
    pub fn answer_for_session(&self, placeholder: &str, new: Option<&Tokens>, now: SystemTime) -> String {
        let lifetime = self.time_left(now).map_or(ASSUMED_LIFETIME_SECONDS, |left| left.as_secs());
        let mut answer = json!({"token_type": "Bearer", "expires_in": lifetime});
        for (field, pointer) in self.token_places() {
            if let Some(token) = self.text(pointer) {
                answer[field] = jwt::stand_in(token, placeholder).into();
            }
        }
        if let Some(scope) = self.scope() {
            answer["scope"] = scope.into();
        }
        for field in PUBLIC_FIELDS {
            if let Some(value) = new.and_then(|tokens| tokens.0.get(field)) {
                answer[field] = value.clone();
            }
        }
        answer.to_string()
    }

    /// Puts a new login in place of this one.
    pub(crate) fn replace(&mut self, tokens: &Tokens, now: SystemTime) -> Result<(), Error> {
        let granted: Vec<&str> = tokens.0["scope"].as_str().unwrap_or_default().split(' ').collect();
        if let Some(missing) = self.format.needed_scopes.iter().find(|scope| !granted.contains(scope)) {
            return Err(Error::MissingScope(missing));
        }
        if !tokens.0["refresh_token"].is_string() {
            return Err(Error::NoToken);
        }
        (self.format.begin_login)(&mut self.json, &tokens.0);
        self.renew(tokens, now);
        Ok(())
    }

    /// What the answer leaves out stays as it was.
    pub(crate) fn renew(&mut self, tokens: &Tokens, now: SystemTime) {
        let answer = &tokens.0;
        for (field, pointer) in self.token_places() {
            if let Some(token) = answer[field].as_str().filter(|token| !token.is_empty()) {
                self.set(pointer, token.into());
            }
        }
        if let Some(pointer) = self.format.expiry {
            let lifetime = answer["expires_in"].as_u64().unwrap_or(ASSUMED_LIFETIME_SECONDS);
            self.set(pointer, milliseconds_after(now, lifetime).into());
        }
        if let Some(pointer) = self.format.scopes
            && let Some(scope) = answer["scope"].as_str()
        {
            self.set(pointer, scope.split_whitespace().collect());
        }
        (self.format.note_answer)(&mut self.json, answer, now);
    }

    pub(crate) fn to_text(&self) -> String {
        format!("{:#}", self.json)
    }

    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    /// Each token's name in an endpoint's answer, and its place in the file.
    fn token_places(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let format = self.format;
        let id_token = format.id_token.map(|pointer| ("id_token", pointer));
        [("access_token", format.access_token), ("refresh_token", format.refresh_token)].into_iter().chain(id_token)
    }

    fn scope(&self) -> Option<String> {
        let scopes = self.json.pointer(self.format.scopes?)?.as_array()?;
        let scopes: Vec<&str> = scopes.iter().filter_map(Value::as_str).collect();
        (!scopes.is_empty()).then(|| scopes.join(" "))
    }

    fn time_left(&self, now: SystemTime) -> Option<Duration> {
        let expiry = match self.format.expiry {
            Some(pointer) => Duration::from_millis(self.json.pointer(pointer)?.as_f64()? as u64),
            None => Duration::from_secs(jwt::claims(self.text(self.format.access_token)?)?["exp"].as_u64()?),
        };
        Some(expiry.saturating_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?))
    }

    pub(crate) fn set(&mut self, pointer: &str, value: Value) {
        let mut place = &mut self.json;
        for name in pointer.split('/').skip(1) {
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[name.replace("~1", "/").replace("~0", "~")];
        }
        *place = value;
    }
}
