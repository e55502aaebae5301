//! A session's name as its owner thinks of it: "Claude Code in shop (feat/cart)".

use std::fs::File;
use std::io::Read;
use std::path::Path;

use garita_policy::text;
use rustix::fs::{Mode, OFlags};

const MAX_PART_CHARACTERS: usize = 60;
/// Room for any path or branch name that git writes into one of its small files.
const MAX_FILE_BYTES: u64 = 4096;

/// It reads the branch anew, since a session can switch to another. The name is safe to show.
pub(super) fn session_name(program: &str, folder: Option<&Path>) -> String {
    let shown = |part: &str| text::visible(&text::clipped(part, MAX_PART_CHARACTERS)).into_owned();
    let mut name = shown(program);
    if let Some(project) = folder.and_then(Path::file_name) {
        name += &format!(" in {}", shown(&project.to_string_lossy()));
    }
    if let Some(branch) = folder.and_then(current_branch) {
        name += &format!(" ({})", shown(&branch));
    }
    name
}

fn current_branch(folder: &Path) -> Option<String> {
    let top = folder.ancestors().find(|ancestor| ancestor.join(".git").exists())?;
    let mut git_folder = top.join(".git");
    // In a linked work tree or a submodule, `.git` is a file that names the folder.
    if git_folder.is_file() {
        git_folder = top.join(read_small_file(&git_folder)?.strip_prefix("gitdir: ")?.trim_end());
    }
    let head = read_small_file(&git_folder.join("HEAD"))?;
    let branch = head.strip_prefix("ref: refs/heads/")?.trim_end();
    // No branch has such a name. A repository that uses reftable has `.invalid` here.
    let is_invalid = branch.starts_with('.') || branch.contains(char::is_whitespace);
    (!is_invalid).then(|| branch.into())
}

/// A session can put anything in the file's place, such as a pipe that nobody writes to.
fn read_small_file(path: &Path) -> Option<String> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    if !file.metadata().ok()?.is_file() {
        return None;
    }
    let mut content = String::new();
    file.take(MAX_FILE_BYTES).read_to_string(&mut content).ok()?;
    Some(content)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_branch_is_named_only_where_head_names_one() {
        let root = tempfile::tempdir().unwrap();
        let shop = root.path().join("shop");
        let head = root.path().join("elsewhere/HEAD");
        fs::create_dir_all(shop.join("api")).unwrap();
        fs::create_dir(root.path().join("elsewhere")).unwrap();
        fs::write(shop.join(".git"), "gitdir: ../elsewhere\n").unwrap();
        for (content, expected) in [
            ("ref: refs/heads/feat/cart\n", "Codex in api (feat/cart)"),
            ("ref: refs/heads/a\x1b[2J\n", "Codex in api (a‹U+001B›[2J)"),
            ("ref: refs/heads/main) and nothing else (\n", "Codex in api"),
            ("8f3c2a18f3c2a18f3c2a18f3c2a18f3c2a18f3c2a\n", "Codex in api"),
        ] {
            fs::write(&head, content).unwrap();
            assert_eq!(session_name("Codex", Some(&shop.join("api"))), expected);
        }
        fs::remove_file(&head).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&head).status().unwrap().success());
        assert_eq!(session_name("Codex", Some(&shop)), "Codex in shop");
    }
}
