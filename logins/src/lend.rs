//! The copy of a login that goes to another machine, and what that machine does with it.

use garita_policy::looks_like_placeholder;

use crate::error::Error;
use crate::file::LoginFile;
use crate::login::{Login, Placeholders};

#[derive(Debug, PartialEq)]
pub enum Adopted {
    Stored,
    /// The file has real tokens, which exist nowhere else.
    KeptOwnLogin,
}

impl Login {
    /// Placeholders, and the fields that are known to be harmless. Unlike a local session's copy, it has none of the
    /// other services' logins. It is `None` where nobody is logged in.
    pub fn lent_copy(&self, placeholders: &Placeholders) -> Option<String> {
        self.own_keys().next()?;
        let format = self.format;
        let tokens = [format.access_token, format.refresh_token].into_iter().chain(format.id_token);
        let api_key = format.api_key.filter(|_| placeholders.key.is_some());
        let mut copy = Self::empty(format);
        for pointer in tokens.chain(api_key).chain(format.harmless.iter().copied()) {
            if let Some(value) = self.json.pointer(pointer) {
                copy.set(pointer, value.clone());
            }
        }
        Some(copy.with_placeholders(placeholders))
    }
}

impl LoginFile {
    /// Stores a lent copy, and keeps the other services' logins that the file has.
    pub fn adopt(&self, copy: &str) -> Result<Adopted, Error> {
        let copy = Login::parse(self.format()?, copy.as_bytes())?;
        let entries = || copy.json.as_object().into_iter().flatten();
        let present = self.read()?;
        if !present.own_keys().all(looks_like_placeholder) {
            return Ok(Adopted::KeptOwnLogin);
        }
        if entries().any(|(name, value)| present.json.get(name) != Some(value)) {
            self.begin_update()?.edit(|login| {
                for (name, value) in entries() {
                    login.json[name] = value.clone();
                }
                Ok(())
            })?;
        }
        Ok(Adopted::Stored)
    }
}
