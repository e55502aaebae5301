//! The messages with which a client opens a connection. They have a length, and no byte for their kind.

use bytes::Bytes;
use garita_policy::{Code, DatabaseAccount, Refusal};

use super::fields::Fields;
use crate::sql::settings::{self, LEXER_REFUSAL, SettingChange};

const SSL_REQUEST: u32 = 80877103;
const GSS_REQUEST: u32 = 80877104;
const CANCEL_REQUEST: u32 = 80877102;

pub enum Opening {
    SslRequest,
    GssRequest,
    /// With the key that the connection was given.
    Cancel([u8; 8]),
    Startup(Startup),
}

#[derive(Default)]
pub struct Startup {
    pub user: String,
    pub database: String,
    /// The settings to pass on to the server.
    pub settings: Vec<(String, String)>,
    pub wants_later_version: bool,
    /// The extensions to the protocol that it asks for.
    pub extensions: Vec<String>,
}

impl Opening {
    /// The server's own limit.
    pub const MAX_BYTES: usize = 10_000;

    /// `body` is what follows the length.
    pub fn read(body: Bytes) -> Result<Self, Refusal> {
        let mut fields = Fields(body);
        match fields.number().ok_or_else(malformed)? {
            SSL_REQUEST => Ok(Self::SslRequest),
            GSS_REQUEST => Ok(Self::GssRequest),
            CANCEL_REQUEST => fields.0[..].try_into().map(Self::Cancel).map_err(|_| malformed()),
            version if version >> 16 == 3 => Startup::read(fields, version != 3 << 16).map(Self::Startup),
            _ => Err(Code::BadRequest.because("Garita speaks version 3 of Postgres's protocol.")),
        }
    }
}

impl Startup {
    /// Whether it asks for the account's role and database, at whichever server.
    pub fn names(&self, account: &DatabaseAccount) -> bool {
        account.user == self.user && account.database == self.database
    }

    fn read(mut fields: Fields, wants_later_version: bool) -> Result<Self, Refusal> {
        let mut startup = Self { wants_later_version, ..Self::default() };
        let mut text = || fields.string().and_then(|text| String::from_utf8(text.into()).ok()).ok_or_else(malformed);
        loop {
            let name = text()?;
            if name.is_empty() {
                break;
            }
            startup.add(name, text()?)?;
        }
        if startup.database.is_empty() {
            startup.database = startup.user.clone();
        }
        Ok(startup)
    }

    fn add(&mut self, name: String, value: String) -> Result<(), Refusal> {
        match name.as_str() {
            "user" => self.user = value,
            "database" => self.database = value,
            "replication" if ["false", "off", "no", "0"].contains(&value.as_str()) => {}
            "replication" => return Err(Code::Policy.because("Garita carries no replication connections.")),
            "options" => {
                check_options(&value)?;
                self.settings.push((name, value));
            }
            _ if name.starts_with("_pq_.") => self.extensions.push(name),
            _ => {
                check_setting(&name, &value)?;
                self.settings.push((name, value));
            }
        }
        Ok(())
    }
}

/// `options` is a command line for the server's process. Only the switches that give a setting are let through.
fn check_options(options: &str) -> Result<(), Refusal> {
    let mut words = words_of(options).into_iter();
    while let Some(word) = words.next() {
        let assignment = match word.as_str() {
            "-c" => words.next(),
            _ => word.strip_prefix("--").or(word.strip_prefix("-c")).map(Into::into),
        };
        let Some((name, value)) = assignment.as_ref().and_then(|assignment| assignment.split_once('=')) else {
            return Err(Code::Policy.because("Garita takes only `-c NAME=VALUE` in a connection's options."));
        };
        check_setting(name, value)?;
    }
    Ok(())
}

/// A backslash makes the next character part of its word.
fn words_of(options: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always one");
        match character {
            '\\' => word.extend(characters.next()),
            ' ' | '\t'..='\r' => words.push(String::new()),
            _ => word.push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn check_setting(name: &str, value: &str) -> Result<(), Refusal> {
    match settings::judge(name, Some(value)) {
        SettingChange::Harmless => Ok(()),
        SettingChange::Lexer => Err(Code::Policy.because(LEXER_REFUSAL)),
        SettingChange::Role | SettingChange::Safeguard => {
            Err(Code::Policy.because(format!("Setting {name} needs an approval. Connect first, and then use SET.")))
        }
    }
}

fn malformed() -> Refusal {
    Code::BadRequest.because("The connection's first message is malformed.")
}
