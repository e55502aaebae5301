//! What becomes of a session's copy of a login file when the session ends. The agent's own login never changes here,
//! and nothing is removed from the real file.

use serde_json::Value;

use crate::error::Error;
use crate::file::LoginFile;
use crate::login::Login;

/// Far more than real logins take, and far less than the size at which a file is no longer read.
const MAX_MERGED_BYTES: usize = 512 << 10;

#[derive(Debug, Default, PartialEq)]
#[must_use]
pub struct HandedBack {
    /// The other services whose logins are now the session's. The session chose these names.
    pub changed: Vec<String>,
    /// The session saved an API key, which does not become the person's.
    pub has_own_key: bool,
}

/// One service's login that the session has added or renewed.
struct Change<'a> {
    name: &'a str,
    pointer: String,
    value: &'a Value,
}

impl LoginFile {
    /// `given` is what the session found in the file, and `written` what it left there.
    pub fn hand_back(&self, given: Option<&str>, written: &[u8]) -> Result<HandedBack, Error> {
        let format = self.format()?;
        let Ok(written) = Login::parse(format, written) else { return Ok(HandedBack::default()) };
        let given = Login::parse(format, given.unwrap_or("{}").as_bytes())?;
        let is_new = |pointer| written.text(pointer).is_some() && written.text(pointer) != given.text(pointer);
        let mut outcome = HandedBack { changed: Vec::new(), has_own_key: format.api_key.is_some_and(is_new) };

        let changes = changed_logins(&given, &written);
        if changes.is_empty() {
            return Ok(outcome);
        }
        self.begin_update()?.edit(|real| {
            for change in &changes {
                // What has changed outside meanwhile is as new as this.
                if real.json.pointer(&change.pointer) == given.json.pointer(&change.pointer) {
                    real.set(&change.pointer, change.value.clone());
                    outcome.changed.push(change.name.to_owned());
                }
            }
            // The compact form comes first, since indenting can make nested lists a hundred times larger.
            let fits = real.json.to_string().len() <= MAX_MERGED_BYTES && real.to_text().len() <= MAX_MERGED_BYTES;
            if fits { Ok(()) } else { Err(Error::TooLarge) }
        })?;
        Ok(outcome)
    }
}

fn changed_logins<'a>(given: &Login, written: &'a Login) -> Vec<Change<'a>> {
    let mut changes = Vec::new();
    for section in written.format.other_logins {
        for (name, value) in written.json[section].as_object().into_iter().flatten() {
            let pointer = format!("/{section}/{}", name.replace('~', "~0").replace('/', "~1"));
            if given.json.pointer(&pointer) != Some(value) {
                changes.push(Change { name, pointer, value });
            }
        }
    }
    changes
}
