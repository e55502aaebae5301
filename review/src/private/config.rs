//! Merges the sessions' settings with the real ones, key by key.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::merge::Merge;
use super::owners::Owners;
use super::recovery::{self, is_marked, marked};
use crate::encoded;
use crate::files::{self, Version};
use crate::git::config::{self, Config, KeyChange};
use crate::git::keys::{Key, respells_hooks_path};

/// A file may be written again while it is merged.
const TRIES: usize = 20;
/// Each key takes a run of git. More than this many are offered for review instead.
const KEYS_AT_ONCE: usize = 1000;
/// git holds its lock for a moment, so one this old was left by a session that was killed.
const STALE_LOCK: Duration = Duration::from_secs(10);

/// The two files after the last merge.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Merged {
    #[serde(with = "encoded::bytes")]
    real: Vec<u8>,
    #[serde(with = "encoded::bytes")]
    copy: Vec<u8>,
    /// The real file before the last merge wrote to it. git in a session may have read it just then.
    #[serde(default, with = "encoded::bytes")]
    earlier_real: Vec<u8>,
    owners: Owners,
}

/// Clears away what would stop git in the next session: a stale lock, or a copy that git cannot read.
pub fn mend(merge: &Merge) -> io::Result<()> {
    config::clear_own_lock(&merge.real);
    let lock = merge.copy.with_added_extension("lock");
    let age = fs::symlink_metadata(&lock).ok().and_then(|about| about.modified().ok()?.elapsed().ok());
    if age.is_some_and(|age| age > STALE_LOCK) {
        files::write(&lock, &Version::Absent)?;
    }
    let copy = files::read(&merge.copy);
    let is_sound = match copy.content() {
        Some(content) => {
            files::read(&merge.real).content().is_some_and(|real| marked(real) == content)
                || config::parse(merge.git, content)?.is_some()
        }
        None => copy == Version::Absent,
    };
    if !is_sound {
        files::copy(&merge.copy, &merge.store.place_for_copy(&merge.real)?)?;
        files::write(&merge.copy, &Version::Absent)?;
    }
    if files::is_folder(&merge.copy) {
        fs::rename(&merge.copy, merge.store.place_for_copy(&merge.real)?)?;
    }
    Ok(())
}

/// What the person should be told is added to `notices`.
pub fn merge(merge: &Merge, last: &mut Merged, notices: &mut Vec<String>) -> io::Result<()> {
    for _ in 0..TRIES {
        let real = files::read(&merge.real);
        // An editor empties the file for a moment as it saves.
        let Some(real) = real.content().filter(|content| !content.is_empty()) else { return Ok(()) };
        // Without this, the record of the last merge still serves.
        let _ = recovery::keep(&merge.copy);
        let recover = |damaged: &[u8]| {
            let mut reals = vec![real, &last.real, &last.earlier_real];
            reals.retain(|real| !real.is_empty());
            recovery::recovered(merge, damaged, &last.copy, &reals)
        };
        let is_done = match files::read(&merge.copy) {
            // `mv` from another mount removes the file before it writes the new one.
            Version::Absent if !last.copy.is_empty() => {
                files::write(&merge.copy, &Version::File { content: recover(real)?, executable: false })?;
                false
            }
            Version::Absent => {
                files::write(&merge.copy, &Version::File { content: marked(real), executable: false })?;
                last.real = real.into();
                false
            }
            Version::File { content, .. } if content.is_empty() => true,
            Version::File { content, .. } if is_damaged(merge, last, real, &content)? => {
                config::replace(&merge.copy, &content, &recover(&content)?)?;
                false
            }
            Version::File { content, .. } => try_merge(merge, last, real, &content, notices)?,
            _ => return Err(io::Error::other("the session's copy is no longer a file of settings")),
        };
        if is_done {
            return Ok(());
        }
    }
    Err(io::Error::other("it keeps changing"))
}

/// Whether git has saved the real file as the copy, or a mixture of the two.
fn is_damaged(merge: &Merge, last: &Merged, real: &[u8], copy: &[u8]) -> io::Result<bool> {
    let have_both_changed = real != last.real && copy != last.copy && copy != marked(&last.real);
    Ok(!is_marked(copy)
        || recovery::is_due(&merge.copy)
        || (have_both_changed && config::parse(merge.git, copy)?.is_none()))
}

/// Gives `false` if either file was written meanwhile.
fn try_merge(
    merge: &Merge,
    last: &mut Merged,
    real: &[u8],
    copy: &[u8],
    notices: &mut Vec<String>,
) -> io::Result<bool> {
    if real == last.real && copy == last.copy {
        return Ok(true);
    }
    if copy == marked(&last.real) && last.owners == Owners::default() {
        // No session has changed anything yet, so git need not run.
        if !config::replace(&merge.copy, copy, &marked(real))? {
            return Ok(false);
        }
        last.real = real.into();
        last.copy = marked(real);
        return Ok(true);
    }
    let base_keys = config::parse_valid(merge.git, &last.real)?;
    let real_keys = config::parse_valid(merge.git, real)?;
    let outside = config::changes(&base_keys, &real_keys);
    last.owners.learn(&real_keys, &outside);

    let inside = config::changes(&base_keys, &config::parse_valid(merge.git, copy)?);
    let merged = if inside.is_empty() && !outside.is_empty() {
        marked(real)
    } else {
        with_outside_changes(merge, copy, &real_keys, outside, inside)?
    };
    if !config::replace(&merge.copy, copy, &merged)? {
        return Ok(false);
    }
    last.real = real.into();

    let merged_keys = config::parse_valid(merge.git, &merged)?;
    let changes = config::changes(&real_keys, &merged_keys);
    let (mut harmless, mut offered) = last.owners.split(changes, &real_keys, &merged_keys);
    harmless.extend(offered.extract_if(.., |change| respells_hooks_path(change, &merge.real)));
    if harmless.len() > KEYS_AT_ONCE {
        offered.append(&mut harmless);
    }
    let Some(new_real) = apply_outside(merge, real, &harmless, notices)? else { return Ok(false) };
    last.owners.note_applied(&harmless);
    last.earlier_real = std::mem::replace(&mut last.real, new_real);
    merge.offer(Vec::new(), offered)?;
    last.copy = merged;
    Ok(true)
}

/// The copy with the person's changes made in it. A session's change that clashes with one of them is held.
fn with_outside_changes(
    merge: &Merge,
    copy: &[u8],
    real: &Config,
    mut outside: Vec<KeyChange>,
    inside: Vec<KeyChange>,
) -> io::Result<Vec<u8>> {
    if outside.is_empty() {
        return Ok(copy.into());
    }
    let subject = |change: &KeyChange| Key::new(&change.key).subject().unwrap_or_else(|| change.key.clone());
    let clashes = |own: &&KeyChange| outside.iter().any(|other| other.key == own.key && other.after != own.after);
    let clashing: BTreeSet<String> = inside.iter().filter(clashes).map(subject).collect();
    let mut held = Vec::new();
    for own in inside.into_iter().filter(|own| clashing.contains(&subject(own))) {
        let change = KeyChange { before: config::values(real, &own.key), ..own };
        outside.push(change.reversed());
        if change.before != change.after && !change.after.is_empty() {
            held.push(change);
        }
    }
    merge.hold(Vec::new(), held)?;
    config::edited(merge.git, &merge.store.scratch()?, copy, &outside)
}

/// Makes the changes in the real file, all at once. Gives its new content, or `None` if it was written meanwhile.
fn apply_outside(
    merge: &Merge,
    real: &[u8],
    changes: &[KeyChange],
    notices: &mut Vec<String>,
) -> io::Result<Option<Vec<u8>>> {
    if changes.is_empty() {
        return Ok(Some(real.into()));
    }
    let content = config::edited(merge.git, &merge.store.scratch()?, real, changes)?;
    // A guard that finds an address changed in the real file would otherwise ask about it.
    for change in changes.iter().filter(|change| Key::new(&change.key).is_destination()) {
        merge.store.accept(&merge.real, &(&change.key, &change.after))?;
    }
    let notice = save_replaced(merge, real, changes)?;
    if !config::replace(&merge.real, real, &content)? {
        return Ok(None);
    }
    notices.extend(notice);
    Ok(Some(content))
}

/// Saves the real file if the changes take a value out of it. Gives what to tell the person.
fn save_replaced(merge: &Merge, real: &[u8], changes: &[KeyChange]) -> io::Result<Option<String>> {
    let loses_value = |change: &&KeyChange| change.before.iter().any(|value| !change.after.contains(value));
    let mut keys: Vec<&str> = changes
        .iter()
        .filter(loses_value)
        .filter(|change| !respells_hooks_path(change, &merge.real))
        .map(|change| change.key.as_str())
        .collect();
    if keys.is_empty() {
        return Ok(None);
    }
    let copy = merge.store.place_for_copy(&merge.real)?;
    files::write(&copy, &Version::File { content: real.into(), executable: false })?;
    // A branch's keys come and go with the branch, many times a day.
    keys.retain(|key| Key::new(key).section != "branch");
    let Some(first) = keys.first() else { return Ok(None) };
    let others = if keys.len() > 1 { format!(" and {} more", keys.len() - 1) } else { String::new() };
    Ok(Some(format!(
        "a session changed or removed {first}{others} in {}. The earlier file is kept in {}",
        merge.real.display(),
        copy.display()
    )))
}
