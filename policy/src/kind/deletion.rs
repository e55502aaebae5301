//! Knows a deletion by its name, for the APIs in which every call is a POST.

use super::ids::is_id;
use crate::path::Reading;

/// Beside `delete` and `drop`. A word that begins with one of these counts.
const VERBS: [&str; 3] = ["destroy", "remove", "terminate"];

/// Such as `deleteIssue`, `sqs:PurgeQueue` or `user.remove`.
pub fn names_deletion(name: &str) -> bool {
    words_of(name).iter().any(|word| is_verb(word) || word == "purge")
}

/// Such as `/chat.delete` or `/files/7:batchDelete`. At a path, a purge is usually that of a cache, and loses nothing.
pub(super) fn path_names_deletion(reading: &Reading) -> bool {
    let mut segments = reading.iter().rev().map(|segment| String::from_utf8_lossy(segment));
    segments.find(|segment| !is_id(segment)).is_some_and(|last| words_of(&last).iter().any(|word| is_verb(word)))
}

fn is_verb(word: &str) -> bool {
    word == "drop" || word.contains("delete") || VERBS.iter().any(|verb| word.starts_with(verb))
}

/// In lower case, split at whatever is no letter and where a capital follows a small letter.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_small_letter = false;
    for character in name.chars() {
        if character.is_ascii_uppercase() && follows_small_letter {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        follows_small_letter = character.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(Into::into).collect()
}
