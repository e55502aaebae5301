//! What can go wrong with a vault or a backup.

use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("wrong passphrase")]
    WrongPassphrase,
    #[error("there is no vault at {0}; `garita init` creates one")]
    Missing(PathBuf),
    #[error("there is a vault at {0} already")]
    Exists(PathBuf),
    #[error("the vault has format {0}, and this Garita reads only format {FORMAT_VERSION}; upgrade Garita")]
    Newer(u32),
    #[error("the vault is damaged ({0}); `garita restore` brings back a backup")]
    Damaged(String),
    #[error("it is no backup of Garita's")]
    NoBackup,
    #[error("cannot use the vault: {0}")]
    Unusable(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // With no code, SQLite worked but a row or a column was not as expected.
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) => {
                Self::Damaged(error.to_string())
            }
            Some(_) => Self::Unusable(error.to_string()),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}
