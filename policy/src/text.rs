//! Makes an agent's text safe to show, and reads a person's text however it was saved.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

pub const BOM: &str = "\u{feff}";

/// The text on one line, with each character that could hide or reorder others spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        match character {
            '\n' => shown.push('⏎'),
            _ if is_hidden(character) => drop(write!(shown, "‹U+{:04X}›", u32::from(character))),
            _ => shown.push(character),
        }
    }
    shown.into()
}

pub fn is_hidden(character: char) -> bool {
    match character {
        ' '..='~' => false,
        // Letters and marks that fonts draw as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' => true,
        '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}' => true,
        _ => matches!(
            get_general_category(character),
            Category::Control
                | Category::Format
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::SpaceSeparator
                | Category::PrivateUse
                | Category::Unassigned
        ),
    }
}

/// At most `limit` characters, with an ellipsis where some are left out.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    let end = (text.len() > limit).then(|| text.char_indices().nth(limit)).flatten();
    end.map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Hosts for a person to read. A cloud has too many to name them all.
pub fn host_list(hosts: &[String]) -> String {
    const SHOWN: usize = 6;
    if hosts.len() <= 2 * SHOWN {
        return hosts.join(", ");
    }
    format!("{} and {} more", hosts[..SHOWN].join(", "), hosts.len() - SHOWN)
}

/// A file's text with no byte order mark and with Unix line ends.
pub fn clean(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n")
}

/// Whether a header, parameter or variable of this name usually holds a credential.
pub fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 9] =
        ["token", "secret", "password", "passwd", "passphrase", "credential", "apikey", "signature", "authorization"];
    const WORDS: [&str; 8] = ["key", "sig", "auth", "pass", "pat", "cookie", "jwt", "otp"];
    let name = name.to_ascii_lowercase();
    PARTS.iter().any(|part| name.contains(part)) || name.split(['_', '-', '.']).any(|word| WORDS.contains(&word))
}

/// Whether a value of this name is a credential beyond doubt, unlike a `key`, which may name what is changed.
pub fn is_plainly_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let endings = [
        "authorization",
        "cookie",
        "api_key",
        "apikey",
        "access_token",
        "auth_token",
        "security_token",
        "private_token",
        "client_secret",
        "signature",
    ];
    matches!(name.as_str(), "token" | "password" | "sig") || endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether the log leaves out a query parameter's value.
pub fn is_masked(name: &str, value: &str) -> bool {
    names_a_secret(name) || looks_random(value) || looks_random(name)
}

/// Whether the value holds a long unbroken run of letters and digits, as tokens do and words do not.
pub fn looks_random(value: &str) -> bool {
    value.split(|character: char| !character.is_ascii_alphanumeric()).any(|run| {
        run.len() >= 20 && run.bytes().any(|byte| byte.is_ascii_digit()) && run.bytes().any(|b| b.is_ascii_alphabetic())
    })
}

/// Whether a setting of this name and value is most likely a live credential.
pub fn is_credential(name: &str, value: &str) -> bool {
    // A placeholder, a path, or a reference to something else.
    if value.contains("garita") || value.starts_with(['/', '~', '$', '`', '<']) || value.starts_with("./") {
        return false;
    }
    let login =
        value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@')).map(|(login, _)| login);
    let has_password = login.is_some_and(|login| {
        looks_random(login) || login.split_once(':').is_some_and(|(_, p)| p.len() >= 8 && !p.starts_with('$'))
    });
    let is_local = ["@localhost", "@127.0.0.1"].iter().any(|host| value.contains(host));
    let is_opaque = !value.contains("://") && !value.contains([' ', '$']);
    let says_so = ["token", "secret", "password", "passwd", "passphrase", "api_key", "apikey"]
        .iter()
        .any(|end| name.to_ascii_lowercase().ends_with(end));
    (has_password && !is_local)
        || value.contains("PRIVATE KEY-----")
        || (is_opaque && crate::presets::service_of_token(value).is_some())
        || (is_opaque
            && value.len() >= 8
            && (says_so || (names_a_secret(name) && (looks_random(value) || value.len() >= 32))))
}

pub fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".into(),
        ..10_000 => format!("{bytes} bytes"),
        10_000..10_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{} MB", bytes / 1_000_000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidi_characters_are_spelled_out() {
        assert_eq!(visible("a\x1b[2J\u{202e}b\nñ"), "a‹U+001B›[2J‹U+202E›b⏎ñ");
    }
}
