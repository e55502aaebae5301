//! A project in git, and the reviews that sessions leave of it.

use super::{DEPLOY, Rig, text, wait_until};

/// Shell functions that plant a hook at a path, or a setting in a file. Either one makes `$ROOT/ran` when it runs.
pub const PLANT: &str = concat!(
    r#"hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch %s/ran\n' $ROOT >"$1" && chmod +x "$1"; }; "#,
    r#"setting() { printf '[core]\nfsmonitor = touch %s/ran\n' $ROOT >>"$1"; }"#
);

impl Rig {
    /// The project has one commit. `~/remote.git` is its origin, which sessions may write, and `~/library` is there
    /// to be a submodule.
    pub fn with_repository() -> Self {
        let rig = Self::new(&format!("{DEPLOY}sandbox: {{writable: [~/remote.git], readable: [~/library]}}"));
        rig.sh("set -e; git config --global protocol.file.allow always; git init -q --bare ~/remote.git
             git init -q ~/library; echo 1 >~/library/code; git -C ~/library add .; git -C ~/library commit -qm library
             git init -q; git commit -qm first --allow-empty; git remote add origin ~/remote.git")
            .ok();
        rig
    }

    /// Each unanswered review as its state and its path in the project, such as `held .git/hooks`.
    pub fn reviews(&self) -> Vec<String> {
        let project = format!("{}/", self.project().display());
        let rows = self.rows("garita review --json");
        rows.iter().map(|row| format!("{} {}", text(&row["state"]), text(&row["path"]).replace(&project, ""))).collect()
    }

    #[track_caller]
    pub fn wait_for_reviews(&self, expected: &[&str]) {
        wait_until(&format!("the reviews are {expected:?}"), || self.reviews() == expected);
    }

    /// Whether something planted runs when the person goes on working in these repositories.
    pub fn runs_planted(&self, repositories: &str) -> bool {
        self.sh(&format!(
            "rm -f $ROOT/ran; for repository in {repositories}; do
                 git -C $repository status; git -C $repository commit -qm next --allow-empty
             done"
        ));
        self.has("ran")
    }
}
