//! Finds the script that an interpreter was started on.

use std::path::Path;

use crate::os;
use crate::types::Script;

const INTERPRETERS: [&str; 14] =
    ["sh", "bash", "dash", "zsh", "ksh", "fish", "node", "nodejs", "bun", "deno", "python", "ruby", "perl", "php"];

/// Options after which the arguments are code or data, and name no script.
const INLINE_OPTIONS: [&str; 9] = ["-c", "-e", "-m", "-p", "-s", "-lc", "-ic", "--eval", "--print"];

pub(crate) fn of(pid: u32, executable: &Path) -> Option<Script> {
    let name = executable.file_name()?.to_str()?.to_ascii_lowercase();
    let without_version = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    if !INTERPRETERS.contains(&without_version) {
        return None;
    }
    let arguments = os::arguments(pid)?;
    let operands = arguments.iter().skip(1).take_while(|word| !INLINE_OPTIONS.iter().any(|option| *word == *option));
    // The first may be a subcommand or an option's value, as in `deno run FILE`.
    let mut candidates = operands.filter(|word| !word.as_encoded_bytes().starts_with(b"-")).take(2);
    candidates.find_map(|word| os::file_seen_by(pid, Path::new(word)))
}
