//! Keeps git from starting a program that a repository names.

use std::process::Command;

/// For a `git` whose subcommand has yet to be added, and will be plumbing. The few programs that plumbing can start
/// are turned off: a transport that fetches a missing object, the file system monitor, and hooks. So is all that
/// disguises history.
pub fn restrict_to_plumbing(git: &mut Command) {
    git.env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_LAZY_FETCH", "1");
    git.env("GIT_NO_REPLACE_OBJECTS", "1").env("GIT_GRAFT_FILE", "/dev/null/none");
    for setting in ["core.fsmonitor=", "core.hooksPath=/dev/null", "core.commitGraph=false", "core.splitIndex=false"] {
        git.args(["-c", setting]);
    }
}
