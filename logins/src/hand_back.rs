//! What becomes of a session's copy of a login file when the session ends. Nothing is ever removed from the real one.

use serde_json::Value;

use crate::error::Error;
use crate::file::LoginFile;
use crate::login::Login;

#[derive(Debug, PartialEq)]
#[must_use]
pub enum HandedBack {
    Done,
    /// The session saved an API key of its own, which does not take the place of the person's login.
    WithoutKey,
}

/// One service's login that the session has added or renewed.
struct Change<'a> {
    pointer: String,
    value: &'a Value,
}

impl LoginFile {
    /// `given` is what the session found in the file, and `written` what it left there.
    pub fn hand_back(&self, given: Option<&str>, written: &[u8]) -> Result<HandedBack, Error> {
        let format = self.format()?;
        let Ok(written) = Login::parse(format, written) else { return Ok(HandedBack::Done) };
        let given = Login::parse(format, given.unwrap_or("{}").as_bytes())?;

        let changes = changed_logins(&given, &written);
        if !changes.is_empty() {
            self.begin_update()?.edit(|real| {
                for change in &changes {
                    // What has changed outside meanwhile is as new as this.
                    if real.json.pointer(&change.pointer) == given.json.pointer(&change.pointer) {
                        real.set(&change.pointer, change.value.clone());
                    }
                }
                Ok(())
            })?;
        }

        let has_new_key = |pointer| written.text(pointer).is_some() && written.text(pointer) != given.text(pointer);
        if !format.api_key.is_some_and(has_new_key) {
            return Ok(HandedBack::Done);
        }
        if self.path.exists() || written.text(format.access_token).is_some() {
            return Ok(HandedBack::WithoutKey);
        }
        // The person's first login replaces nothing.
        self.begin_update()?.edit(|real| {
            if real.json == Login::empty(format).json {
                *real = written;
            }
            Ok(())
        })?;
        Ok(HandedBack::Done)
    }
}

fn changed_logins<'a>(given: &Login, written: &'a Login) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for section in written.format.other_logins {
        for (name, value) in written.json[section].as_object().into_iter().flatten() {
            let pointer = format!("/{section}/{}", name.replace('~', "~0").replace('/', "~1"));
            if given.json.pointer(&pointer) != Some(value) {
                changes.push(Change { pointer, value });
            }
        }
    }
    changes
}
