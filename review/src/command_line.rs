//! Finds the files that a command line may run.

use std::path::PathBuf;

use crate::presets::FILES;

/// How tools spell the project's folder in a command.
const PROJECT_FOLDER: [&str; 8] = [
    "$CLAUDE_PROJECT_DIR/",
    "${CLAUDE_PROJECT_DIR}/",
    "$GEMINI_PROJECT_DIR/",
    "${GEMINI_PROJECT_DIR}/",
    "${workspaceFolder}/",
    "${workspaceRoot}/",
    "$ZED_WORKTREE_ROOT/",
    "$(git rev-parse --show-toplevel)/",
];

/// The words of a command line that may be the path of something that it runs.
pub fn paths_in_command(line: &str) -> Vec<PathBuf> {
    let mut line = line.replace(['"', '\''], "");
    for spelling in PROJECT_FOLDER {
        line = line.replace(spelling, "./");
    }
    let line = line.replace("&&", ";").replace("||", ";");
    // A formatter's output is the file over again, and these could hand it to a shell.
    let passes_output = line.contains(['|', '>', '(', '`']);
    let mut words = Vec::new();
    for command in line.split([';', '&', '\n']) {
        let all = Vec::from_iter(command.split_whitespace());
        let arguments = if passes_output { all.len() } else { start_of_readers_arguments(&all).unwrap_or(all.len()) };
        for (index, word) in all.iter().enumerate() {
            if index < arguments || is_option(word) || is_option_value(&all[arguments..index]) {
                words.extend(word.split(['|', '(', ')', '<', '=', '!', '`']));
            }
        }
    }
    let may_be_path = |word: &&str| !word.is_empty() && !word.starts_with(['-', '>', '$']) && !word.contains("://");
    words.into_iter().filter(may_be_path).map(PathBuf::from).collect()
}

/// `None` unless the command's program is known to do no more than read or rewrite the files that it is given.
fn start_of_readers_arguments(words: &[&str]) -> Option<usize> {
    let readers = &FILES.readers;
    let mut launchers = readers.launchers.iter().map(|launcher| Vec::from_iter(launcher.split(' ')));
    let place = launchers.find(|launcher| words.starts_with(launcher)).map_or(0, |launcher| launcher.len());
    let program = words.get(place)?;
    let in_folder = readers.folders.iter().find_map(|folder| program.trim_start_matches("./").strip_prefix(folder));
    readers.programs.matches(in_folder.unwrap_or(program)).then_some(place + 1)
}

fn is_option(word: &str) -> bool {
    word.starts_with('-')
}

fn is_option_value(earlier: &[&str]) -> bool {
    earlier
        .last()
        .is_some_and(|last| is_option(last) && !last.contains('=') && !FILES.readers.plain_options.matches(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_unless_it_is_only_read() {
        for (line, counts) in [
            ("ruff check a", false),
            ("npx prettier --write b a && echo done", false),
            ("${workspaceFolder}/node_modules/.bin/eslint --max-warnings=0 a", false),
            ("eslint -c a b", true),
            ("eslint --config=a b", true),
            ("black a; python a", true),
            ("shfmt a | sh", true),
            ("eval $(shfmt a)", true),
            ("shfmt a >b; sh b", true),
            ("./black a", true),
            ("sh black a", true),
            ("unknown a", true),
        ] {
            assert_eq!(paths_in_command(line).contains(&"a".into()), counts, "{line}");
        }
    }
}
