//! Guesses from a name or a value whether it is a credential.

use crate::placeholder;
use crate::presets::service_of_token;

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
    let is_path_or_reference = value.starts_with(['/', '~', '$', '`', '<']) || value.starts_with("./");
    if is_path_or_reference || placeholder::has_mark(value) {
        return false;
    }
    if value.contains("PRIVATE KEY-----") || is_remote_url_with_password(value) {
        return true;
    }
    if value.contains("://") || value.contains([' ', '$']) {
        return false;
    }
    const ENDINGS: [&str; 7] = ["token", "secret", "password", "passwd", "passphrase", "api_key", "apikey"];
    let name_says_so = ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending));
    let both_suggest_it = names_a_secret(name) && (looks_random(value) || value.len() >= 32);
    // Bundler names a login after its host, in which each dot becomes two underscores.
    let is_bundlers =
        name.starts_with("BUNDLE_") && name.contains("__") && (value.contains(':') || looks_random(value));
    service_of_token(value).is_some() || (value.len() >= 8 && (name_says_so || both_suggest_it || is_bundlers))
}

fn is_remote_url_with_password(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let Some((login, _)) = authority.and_then(|authority| authority.rsplit_once('@')) else { return false };
    let password = login.split_once(':').map_or("", |(_, password)| password);
    let has_password = looks_random(login) || (password.len() >= 8 && !password.starts_with('$'));
    has_password && !["@localhost", "@127.0.0.1"].iter().any(|host| value.contains(host))
}
