//! A role's login to one database, as a policy or a connection URL writes it.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::host::Target;
use crate::yaml::read_from_text;

/// SQLAlchemy does not take the shorter `postgres`.
const USUAL_SCHEME: &str = "postgresql";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// With one of these in its query, a URL would mean another account than it shows.
const OVERRIDING_OPTIONS: [&str; 7] = ["host", "hostaddr", "port", "user", "dbname", "password", "service"];

#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseAccount {
    pub user: String,
    pub target: Target,
    pub database: String,
    /// A scheme that names a driver, such as `postgresql+psycopg`.
    driver_scheme: Option<String>,
    /// What the URL's query tells a client, such as `schema=shop`.
    options: Vec<String>,
}

read_from_text!(DatabaseAccount);

impl DatabaseAccount {
    pub const DEFAULT_PORT: u16 = 5432;

    pub fn is_scheme(scheme: &str) -> bool {
        let name = scheme.split_once('+').map_or(scheme, |(name, _)| name);
        name.eq_ignore_ascii_case("postgres") || name.eq_ignore_ascii_case(USUAL_SCHEME)
    }

    /// The URL for a client that finds the server at `authority`.
    pub fn url(&self, password: &str, authority: &str) -> String {
        let scheme = self.driver_scheme.as_deref().unwrap_or(USUAL_SCHEME);
        let user = utf8_percent_encode(&self.user, ESCAPED);
        let database = utf8_percent_encode(&self.database, ESCAPED);
        format!("{scheme}://{user}:{password}@{authority}/{database}{}", self.query())
    }

    /// The shortest text that is read back as this account.
    pub fn for_policy(&self) -> String {
        let scheme = self.driver_scheme.as_ref().map(|scheme| format!("{scheme}://")).unwrap_or_default();
        let user = utf8_percent_encode(&self.user, ESCAPED);
        let database = utf8_percent_encode(&self.database, ESCAPED);
        format!("{scheme}{user}@{}/{database}{}", self.target, self.query())
    }

    /// Whether the server is on this machine, whatever a resolver says.
    pub fn is_on_loopback(&self) -> bool {
        is_loopback(&self.target)
    }

    /// Whether a client that dialled this target means this account's server. Loopback has several names.
    pub fn is_at(&self, dialled: &Target) -> bool {
        *dialled == self.target || (self.is_on_loopback() && is_loopback(dialled) && dialled.port == self.target.port)
    }

    /// A password is masked wherever it turns up in a result. One that is also an ordinary word there would corrupt
    /// the result, and the mask would give the password away.
    pub fn check_password(&self, password: &[u8]) -> Result<(), String> {
        let ordinary_words = [self.user.as_str(), &self.database, self.target.host.as_str(), "postgresql", "password"];
        if ordinary_words.iter().any(|word| memchr::memmem::find(word.as_bytes(), password).is_some()) {
            return Err("the password is a word that turns up in ordinary results, which masking it would corrupt; \
                        give the role a random password first"
                .into());
        }
        Ok(())
    }

    fn query(&self) -> String {
        if self.options.is_empty() { String::new() } else { format!("?{}", self.options.join("&")) }
    }
}

impl FromStr for DatabaseAccount {
    type Err = String;

    /// No error repeats the text, since that may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "a database is written USER@HOST:PORT/DATABASE, or as a postgres:// URL".to_owned();
        let (scheme, rest) = text.split_once("://").unwrap_or((USUAL_SCHEME, text));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, place) = rest.rsplit_once('@').ok_or_else(invalid)?;
        if user.contains(':') {
            return Err("leave the password out of the database's URL; Garita asks for it, and stores it".into());
        }
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        let user = decode(user).filter(|user| !user.is_empty() && Self::is_scheme(scheme)).ok_or_else(invalid)?;
        let database = if database.is_empty() { user.clone() } else { decode(database).ok_or_else(invalid)? };
        Ok(Self {
            user,
            target: Target::parse(authority, Self::DEFAULT_PORT).map_err(|_| invalid())?,
            database,
            driver_scheme: scheme.contains('+').then(|| scheme.to_ascii_lowercase()),
            options: options_for_clients(query)?,
        })
    }
}

impl fmt::Display for DatabaseAccount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}/{}", self.user, self.target.authority(Self::DEFAULT_PORT), self.database)
    }
}

fn is_loopback(target: &Target) -> bool {
    target.host.as_str() == "localhost" || target.host.ip().is_some_and(|ip| ip.is_loopback())
}

fn decode(part: &str) -> Option<String> {
    let decoded = percent_decode_str(part).decode_utf8().ok()?;
    (!decoded.contains(char::is_control)).then(|| decoded.into())
}

/// Leaves out the options about TLS, since Garita makes the connection to the server and always verifies it.
fn options_for_clients(query: &str) -> Result<Vec<String>, String> {
    let mut options = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let name = option.split_once('=').map_or(option, |(name, _)| name).to_ascii_lowercase();
        if OVERRIDING_OPTIONS.contains(&name.as_str()) {
            return Err(format!("a database's URL may not have `{name}` in its query"));
        }
        if !name.starts_with("ssl") && name != "channel_binding" {
            options.push(option.to_owned());
        }
    }
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_what_its_client_needs_and_is_read_back_from_the_policy() {
        for (written, url) in [
            ("postgres://app@DB.example/shop?sslmode=require", "postgresql://app:P@H/shop"),
            ("app@[::1]:6432", "postgresql://app:P@H/app"),
            ("postgresql+asyncpg://a%40b@db.example/x%20y?schema=s", "postgresql+asyncpg://a%40b:P@H/x%20y?schema=s"),
        ] {
            let account: DatabaseAccount = written.parse().unwrap();
            assert_eq!(account.url("P", "H"), url);
            assert_eq!(account.for_policy().parse(), Ok(account));
        }
    }

    #[test]
    fn no_error_repeats_a_password() {
        for written in ["postgres://a:hunter2@h/d", "a@h/d?password=hunter2", "postgres://a:hunter2", "mysql://a@h/d"] {
            assert!(!written.parse::<DatabaseAccount>().unwrap_err().contains("hunter2"), "{written}");
        }
    }
}
