//! Notices the cookies, signed URLs and tokens that a reply gives to the session, before the client can use them.

use garita_gate::{IssuedKeys, Permit};
use garita_policy::KeyFingerprint;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, LOCATION, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Method, Response, request};

use crate::classify::RequestInfo;
use crate::message::json::{JsonScanner, Token};
use crate::message::keys;

/// How the paths end at which OAuth servers and container registries issue tokens.
const ISSUING_PATHS: [&str; 4] = ["/token", "_token", "-token", "/jwt/auth"];
const TOKEN_FIELDS: [&str; 7] =
    ["access_token", "accessToken", "refresh_token", "id_token", "token", "Authorization", "authorization"];
const URL_FIELDS: [&str; 1] = ["href"];
const MAX_VALUE_BYTES: usize = 64 << 10;

/// What kind of request may get tokens in its reply's body.
#[derive(Clone, Copy)]
pub(crate) enum TokenSource {
    /// It offered this key for an agent's login.
    Login(KeyFingerprint),
    /// It asked Git LFS where to transfer files.
    LfsBatch,
    /// Its body may have held anyone's grant, or its reply may be anyone's file. So its tokens prove nothing.
    Other,
}

impl TokenSource {
    /// Also asks for a reply with no compression, so that it can be read.
    pub fn negotiate(head: &mut request::Parts, info: &RequestInfo) -> Option<Self> {
        let path = head.uri.path();
        let is_post = head.method == Method::POST;
        // A bare GET is more likely for a package of such a name, and a registry's replies must stay compressed.
        let asks_for_something = is_post || head.uri.query().is_some() || info.place.is_some();
        let source = if info.is_for_model_api {
            Self::Login(info.grant?)
        } else if is_post && path.ends_with("/objects/batch") {
            Self::LfsBatch
        } else if asks_for_something && ISSUING_PATHS.iter().any(|ending| path.ends_with(ending)) {
            Self::Other
        } else {
            return None;
        };
        head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Some(source)
    }
}

pub(crate) fn note_keys_in_head(headers: &HeaderMap, permit: &Permit) {
    for (name, value) in headers {
        let is_url = name == LOCATION || name == "x-goog-upload-url";
        let may_hold_key = name == SET_COOKIE || is_url || keys::is_key_header(name.as_str());
        let Some(issued) = may_hold_key.then(|| permit.issued_keys()).flatten() else { continue };
        if name == SET_COOKIE {
            if let Some(key) = value.as_bytes().split(|byte| *byte == b';').next().and_then(keys::in_cookie) {
                issued.add(key);
            }
        } else if is_url {
            for key in keys::in_url(value.to_str().unwrap_or_default()) {
                issued.add(key);
            }
        } else if let Some(key) = keys::in_header(value.as_bytes()) {
            issued.add_account_token(key);
        }
    }
}

/// Follows a JSON reply as it streams to the client.
pub(crate) struct TokenReader {
    issued: IssuedKeys,
    source: TokenSource,
    scanner: JsonScanner,
    /// What the latest field holds, if it is of interest.
    field: Option<Field>,
    /// Its value so far, as it is written.
    value: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Field {
    Token,
    Url,
}

impl TokenReader {
    pub fn new<B>(source: TokenSource, response: &Response<B>, permit: &Permit) -> Option<Self> {
        let is_json = response.headers().get(CONTENT_TYPE)?.to_str().ok()?.contains("json");
        if !is_json || !response.status().is_success() {
            return None;
        }
        let issued = permit.issued_keys()?;
        Some(Self { issued, source, scanner: JsonScanner::default(), field: None, value: Vec::new() })
    }

    pub fn push(&mut self, mut piece: &[u8]) {
        while !piece.is_empty() {
            let Ok((token, length)) = self.scanner.next(piece) else { return };
            match token {
                Token::KeyEnd if self.scanner.key_is_in(&TOKEN_FIELDS) => self.field = Some(Field::Token),
                Token::KeyEnd if self.scanner.key_is_in(&URL_FIELDS) => self.field = Some(Field::Url),
                Token::KeyEnd => self.field = None,
                Token::ValueText if self.field.is_some() && self.value.len() < MAX_VALUE_BYTES => {
                    self.value.extend_from_slice(&piece[..length]);
                }
                Token::Other if !self.value.is_empty() => self.finish_value(),
                _ => {}
            }
            piece = &piece[length..];
        }
    }

    fn finish_value(&mut self) {
        let quoted = [b"\"", &std::mem::take(&mut self.value)[..], b"\""].concat();
        let Ok(text) = serde_json::from_slice::<String>(&quoted) else { return };
        let found: Vec<KeyFingerprint> = match self.field.take() {
            Some(Field::Token) => keys::in_header(text.as_bytes()).into_iter().collect(),
            Some(Field::Url) => keys::in_url(&text).collect(),
            None => return,
        };
        for key in found {
            match self.source {
                TokenSource::Login(login) => self.issued.add_renewal(key, login),
                TokenSource::LfsBatch => self.issued.add_account_token(key),
                TokenSource::Other => self.issued.add(key),
            }
        }
    }
}
