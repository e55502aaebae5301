//! The settings that a session may not change freely, whether by `SET`, by `set_config` or as it connects.

/// In these encodings a character's second byte can be that of a quote or a backslash. Each is given as the server
/// compares it: in lower case, with only its letters and digits.
const UNSAFE_ENCODINGS: &str = "sjis shiftjis mskanji win932 windows932 shiftjis2004 big5 win950 windows950 gbk \
                                win936 windows936 uhc win949 windows949 gb18030 johab";
/// These switch off a safeguard of the server, or its own log.
const SAFEGUARDS: [&str; 9] = [
    "session_preload_libraries",
    "local_preload_libraries",
    "session_replication_role",
    "allow_system_table_mods",
    "zero_damaged_pages",
    "ignore_checksum_failure",
    "dynamic_library_path",
    "lo_compat_privileges",
    "exit_on_error",
];

#[derive(Debug, PartialEq)]
pub enum SettingChange {
    Harmless,
    /// Later statements run with another role's rights.
    Role,
    Safeguard,
    /// The server would no longer split SQL into tokens as Garita does.
    Lexer,
}

/// `value` is `None` where it is not a plain word or string.
pub fn judge(name: &str, value: Option<&str>) -> SettingChange {
    let name = name.to_ascii_lowercase().replace('-', "_");
    let value = value.map(|value| value.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), ""));
    let keeps_lexer = match name.as_str() {
        "standard_conforming_strings" => matches!(value.as_deref(), Some("on" | "true" | "yes" | "1" | "default")),
        "client_encoding" => value.is_some_and(|value| !UNSAFE_ENCODINGS.split(' ').any(|known| known == value)),
        _ => true,
    };
    if !keeps_lexer {
        SettingChange::Lexer
    } else if name == "role" || name == "session_authorization" {
        SettingChange::Role
    } else if SAFEGUARDS.contains(&name.as_str()) || name.starts_with("log_") || name.starts_with("pgaudit.") {
        SettingChange::Safeguard
    } else {
        SettingChange::Harmless
    }
}

/// For a name that comes as a bound value, and so is known only when its statement is executed.
pub fn is_harmless_name(name: &[u8]) -> bool {
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    is_plain && judge(&String::from_utf8_lossy(name), None) == SettingChange::Harmless
}

pub const LEXER_REFUSAL: &str = "Garita can read SQL only while standard_conforming_strings is on, and only in a \
                                 client_encoding such as UTF8, where no character hides a quote.";
