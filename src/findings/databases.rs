//! Settings that hold the URL of a Postgres database, with its password.

use std::ops::Range;

use garita_policy::{DatabaseAccount, Secret, looks_like_placeholder};
use percent_encoding::percent_decode_str;
use zeroize::Zeroizing;

use super::settings::Setting;

const BINDING_OPTION: &str = "channel_binding=";

/// The account that a setting's URL logs in to, if Garita could hold its password.
pub fn account_of(setting: &Setting) -> Option<DatabaseAccount> {
    let (scheme, rest) = setting.value.split_once("://")?;
    let login = setting.url_login()?;
    let (_, password) = login.split_once(':')?;
    let place = &rest[login.len()..];
    if !DatabaseAccount::is_scheme(scheme) || looks_like_placeholder(password) || place.contains('$') {
        return None;
    }
    let account = named_account(setting)?;
    let password: Zeroizing<Vec<u8>> = Zeroizing::new(percent_decode_str(password).collect());
    (Secret::from_input(&password).is_ok() && account.check_password(&password).is_ok()).then_some(account)
}

/// The account that a setting's URL names, with a password or without.
pub fn named_account(setting: &Setting) -> Option<DatabaseAccount> {
    let login = setting.url_login().unwrap_or_default();
    let user = login.split(':').next().unwrap_or_default();
    setting.value.replacen(&format!("{login}@"), &format!("{user}@"), 1).parse().ok()
}

/// Where the URL says that its client insists on channel binding. The client's login to Garita has none, since it
/// holds only a placeholder.
pub fn required_binding(setting: &Setting) -> Option<Range<usize>> {
    let start = setting.span.start + setting.value.find(&format!("{BINDING_OPTION}require"))? + BINDING_OPTION.len();
    Some(start..start + "require".len())
}
