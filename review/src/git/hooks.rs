//! Tells the files in a folder of hooks that need no review.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::files::Version;
use crate::presets::HUSKY;

/// git's own examples, which it never runs.
pub fn is_sample(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "sample")
}

pub fn is_harmless(hook: &Version) -> bool {
    hook.content().is_some_and(is_lfs_hook)
}

/// Whether this is, byte for byte, what husky writes under this name in its folder `_`.
pub fn is_husky_stub(path: &Path, version: &Version) -> bool {
    let Some((name, content)) = path.file_name().and_then(|name| name.to_str()).zip(version.content()) else {
        return false;
    };
    HUSKY.files.get(name).unwrap_or(&HUSKY.hooks).contains(&hex::encode(Sha256::digest(content)))
}

/// Whether this is one of the hooks that git-lfs installs, and nothing more.
pub fn is_lfs_hook(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    let lines: Vec<&str> = text.split_terminator('\n').collect();
    let ["#!/bin/sh", check, call] = lines[..] else { return false };
    let is_plain =
        |message: &str| message.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" .,'()/-".contains(&byte));
    let is_word = |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    let subcommand = call.strip_prefix("git lfs ").and_then(|rest| rest.strip_suffix(" \"$@\""));
    lfs_message(check).is_some_and(is_plain) && subcommand.is_some_and(is_word)
}

/// What the hook prints where git-lfs is missing. Its wording varies between releases.
fn lfs_message(line: &str) -> Option<&str> {
    let print = line.strip_prefix("command -v git-lfs >/dev/null 2>&1 || { ")?.strip_suffix("\"; exit 2; }")?;
    let message = print.strip_prefix("echo >&2 \"\\n").or(print.strip_prefix("printf >&2 \"\\n%s\\n\\n\" \""))?;
    Some(message.trim_end_matches("\\n"))
}
