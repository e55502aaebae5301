//! A person's private key files, each of which asks for its own passphrase at most once.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use garita_policy::{Secret, text};
use garita_sshkeys::{KeyError, import_key};
use zeroize::Zeroizing;

use crate::commands::scan;
use crate::console;
use crate::project_secrets::read_file;
use crate::run::Layout;

pub(super) struct KeyFile {
    /// With every link resolved.
    pub path: PathBuf,
    /// Safe to show.
    pub shown: String,
    /// As `TYPE BASE64`. It is unknown for a key with a passphrase and no `.pub` file.
    pub public_key: Option<String>,
    content: Zeroizing<String>,
    opened: Option<Secret>,
}

impl KeyFile {
    /// `path` may name the public half, as ssh's and git's settings can.
    pub fn read(layout: &Layout, path: &Path) -> Option<Self> {
        let named = private_half(path);
        let content = Zeroizing::new(read_file(&named).filter(|content| scan::is_private_key(content))?);
        let opened = import_key(content.as_bytes(), None).ok();
        let public_key = match &opened {
            Some(key) => garita_sshkeys::public_key(key).ok(),
            None => read_file(&named.with_added_extension("pub")).as_deref().map(without_comment),
        };
        let shown = text::visible(&scan::shown(layout, &named)).into_owned();
        Some(Self { path: fs::canonicalize(&named).ok()?, shown, public_key, content, opened })
    }

    pub fn is_named_by(&self, path: &Path) -> bool {
        fs::canonicalize(private_half(path)).is_ok_and(|real| real == self.path)
    }

    /// The key with no passphrase on it. It is `None` if it cannot be used, or the person gives up.
    pub fn open(&mut self) -> Result<Option<&Secret>> {
        let mut passphrase = None;
        while self.opened.is_none() {
            match import_key(self.content.as_bytes(), passphrase.as_deref().map(Vec::as_slice)) {
                Ok(key) => {
                    self.opened = Some(key);
                    break;
                }
                Err(KeyError::NeedsPassphrase) => {}
                Err(error @ KeyError::WrongPassphrase) => console::tell(error),
                Err(error) => {
                    console::tell(format!("{} was not stored: {error}", self.shown));
                    break;
                }
            }
            let typed = console::ask_hidden("The key's own passphrase (or Enter to leave it): ")?;
            if typed.is_empty() {
                break;
            }
            passphrase = Some(typed);
        }
        Ok(self.opened.as_ref())
    }
}

/// The first two words of a public key's line.
pub(super) fn without_comment(line: &str) -> String {
    line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")
}

fn private_half(path: &Path) -> PathBuf {
    if path.extension().is_some_and(|extension| extension == "pub") { path.with_extension("") } else { path.into() }
}
