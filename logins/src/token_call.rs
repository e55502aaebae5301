//! The body of a request to an OAuth endpoint, which is a form or a JSON object.

use std::collections::BTreeMap;

use garita_policy::Secret;
use serde_json::Value;

/// What is passed on of a session's request to log in.
const LOGIN_FIELDS: [&str; 7] =
    ["grant_type", "client_id", "client_secret", "code", "code_verifier", "redirect_uri", "state"];

#[derive(Clone)]
pub struct TokenCall {
    fields: BTreeMap<String, String>,
    is_json: bool,
}

impl TokenCall {
    /// Fields that are not text are left out.
    pub fn parse(body: &[u8]) -> Self {
        let Ok(object) = serde_json::from_slice::<BTreeMap<String, Value>>(body) else {
            return Self { fields: form_urlencoded::parse(body).into_owned().collect(), is_json: false };
        };
        let texts = object.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?.to_owned())));
        Self { fields: texts.collect(), is_json: true }
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.fields.values().any(|value| value.contains(text))
    }

    pub fn content_type(&self) -> &'static str {
        if self.is_json { "application/json" } else { "application/x-www-form-urlencoded" }
    }

    /// The body that trades this call's authorization code for tokens.
    pub fn login_body(&self) -> Secret {
        let fields = LOGIN_FIELDS.into_iter().filter_map(|name| Some((name, self.field(name)?)));
        self.encode(&fields.collect())
    }

    /// In the encoding that the agent used.
    pub(crate) fn encode(&self, fields: &BTreeMap<&str, &str>) -> Secret {
        let body = if self.is_json {
            serde_json::to_string(fields).expect("a map of strings is JSON")
        } else {
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
        };
        Secret::new(body.as_bytes())
    }
}
