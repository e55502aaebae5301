//! How a secret is spelled on the wire, and how servers spell it when they echo it.
//!
//! The encoders for the wire live here, beside the forms that are masked, so that the two cannot drift apart.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use zeroize::Zeroizing;

/// RFC 3986 leaves only these unescaped everywhere.
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What Garita sends. Telegram's tokens hold a colon, which Telegram wants unescaped.
const SENT: &AsciiSet = &UNRESERVED.remove(b':');
/// Python's `quote`.
const KEEPS_SLASH: &AsciiSet = &UNRESERVED.remove(b'/');
/// JavaScript's `encodeURIComponent`.
const COMPONENT: &AsciiSet = &UNRESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
/// HTML forms, `URLSearchParams` and Java's `URLEncoder`.
const FORM: &AsciiSet = &UNRESERVED.remove(b'*').add(b'~');
/// Go's `PathEscape`.
const SEGMENT: &AsciiSet = &SENT.remove(b'$').remove(b'&').remove(b'+').remove(b'=').remove(b'@');
/// A whole path, as Go writes it.
const PATH: &AsciiSet = &SEGMENT.remove(b'/').remove(b',').remove(b';');

/// The secret as it goes into a path or a query.
pub(crate) fn encode_for_url(secret: &[u8]) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(escape(secret, SENT))
}

/// The value of an `Authorization` header for Basic authentication.
pub(crate) fn encode_basic(user: &[u8], password: &[u8]) -> Zeroizing<Vec<u8>> {
    let login = Zeroizing::new([user, b":", password].concat());
    let digits = Zeroizing::new(BASE64_STANDARD.encode(&login));
    Zeroizing::new([b"Basic ", digits.as_bytes()].concat())
}

/// Adds every spelling of the secret that is masked. A host may echo what it received or what it decoded, and may
/// encode either once more, as when it puts the whole URL into a redirect's query.
pub(super) fn add_forms(secret: &[u8], forms: &mut Vec<Vec<u8>>) {
    add_echoes(secret, forms);
    let in_url = encode_for_url(secret);
    if *in_url != secret {
        add_echoes(&in_url, forms);
    }
}

fn add_echoes(text: &[u8], forms: &mut Vec<Vec<u8>>) {
    forms.push(text.to_vec());
    add_percent_forms(text, forms);
    add_base64_forms(text, forms);
    // S3 answers a bad signature with the bytes that it signed, in hex with spaces. A session token is among them.
    let digits = hex::encode(text).into_bytes();
    forms.push(digits.chunks(2).collect::<Vec<_>>().join(&b' '));
    forms.push(digits);
    if let Ok(text) = str::from_utf8(text) {
        add_json_forms(text, forms);
        add_html_forms(text, forms);
    }
}

fn add_percent_forms(text: &[u8], forms: &mut Vec<Vec<u8>>) {
    for set in [UNRESERVED, SENT, KEEPS_SLASH, COMPONENT, FORM, SEGMENT, PATH, NON_ALPHANUMERIC] {
        let mut lower_case = Vec::with_capacity(3 * text.len());
        let mut plus_for_space = Vec::with_capacity(3 * text.len());
        for part in percent_encode(text, set) {
            let is_escape = part.len() == 3 && part.starts_with('%');
            lower_case.extend(part.bytes().map(|byte| if is_escape { byte.to_ascii_lowercase() } else { byte }));
            plus_for_space.extend(if part == "%20" { "+" } else { part }.bytes());
        }
        forms.extend([escape(text, set), lower_case, plus_for_space]);
    }
}

/// Inside a longer base64 text, a secret can start at three offsets. The digits at its edges depend on its
/// neighbours, so they are left out.
fn add_base64_forms(text: &[u8], forms: &mut Vec<Vec<u8>>) {
    for offset in 0..3 {
        let shifted = Zeroizing::new([&[0; 2][..offset], text].concat());
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let encoded = Zeroizing::new(engine.encode(&shifted));
            let digits = &encoded[(offset * 8).div_ceil(6)..shifted.len() * 8 / 6];
            forms.push(digits.into());
            forms.push(escape(digits.as_bytes(), UNRESERVED));
            for (plain, escaped) in [('/', "%2F"), ('+', "%2B"), ('/', "\\/")] {
                forms.push(digits.replace(plain, escaped).into());
            }
        }
    }
}

fn add_json_forms(text: &str, forms: &mut Vec<Vec<u8>>) {
    let quoted = Zeroizing::new(serde_json::to_string(text).expect("a string is JSON"));
    let json = &quoted[1..quoted.len() - 1];
    forms.push(json.into());
    forms.push(json.replace('/', "\\/").into());
    // Most libraries escape all that is not ASCII. Go also escapes HTML's characters, and Gson two more.
    for also_escaped in ["", "<>&", "<>&='"] {
        forms.push(escape_json(json, also_escaped, |unit| format!("\\u{unit:04x}")));
    }
    // .NET escapes the plus sign too, and in upper case.
    forms.push(escape_json(json, "<>&'+`", |unit| format!("\\u{unit:04X}")));
}

fn escape_json(json: &str, also_escaped: &str, spell: fn(u16) -> String) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(6 * json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() && !also_escaped.as_bytes().contains(&byte) => escaped.push(byte),
            _ => escaped.extend(spell(unit).bytes()),
        }
    }
    escaped
}

/// As in an error page, or in the XML of an S3 error. Libraries differ only in how they spell the two quotes.
fn add_html_forms(text: &str, forms: &mut Vec<Vec<u8>>) {
    let quotes = [("\"", "'"), ("&quot;", "'"), ("&quot;", "&#39;"), ("&quot;", "&#x27;"), ("&#34;", "&#39;")];
    for (double_quote, single_quote) in quotes {
        let mut escaped = String::with_capacity(6 * text.len());
        for character in text.chars() {
            match character {
                '&' => escaped.push_str("&amp;"),
                '<' => escaped.push_str("&lt;"),
                '>' => escaped.push_str("&gt;"),
                '"' => escaped.push_str(double_quote),
                '\'' => escaped.push_str(single_quote),
                _ => escaped.push(character),
            }
        }
        forms.push(escaped.into());
    }
}

/// The buffer never grows, since growing would leave a copy behind that nothing wipes.
fn escape(text: &[u8], set: &'static AsciiSet) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(3 * text.len());
    for part in percent_encode(text, set) {
        escaped.extend(part.bytes());
    }
    escaped
}
