//! A session that acts before the survey has come to a deep folder. Through the binary, timing would decide that.

use std::path::{Path, PathBuf};
use std::process::Command;

use garita_review::{Finisher, Guard, Project, Store, Unwatched};

const NONE: [&Path; 0] = [];

/// Too wide to read before a launch.
struct LargeProject {
    root: PathBuf,
    store: Store,
    _folder: tempfile::TempDir,
}

impl LargeProject {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        let project = Self { root: top.join("project"), store: Store::new(top.join("store")), _folder: folder };
        std::fs::create_dir(&project.root).unwrap();
        project.sh("mkdir -p wide/{1..200}; git init -q a/b/deep; cd a/b/deep
                    echo mine | tee .mcp.json >.git/hooks/post-merge; git config core.pager mine");
        project
    }

    fn sh(&self, script: &str) -> String {
        let output = Command::new("bash").args(["-ec", script]).current_dir(&self.root).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Gives the paths that wait for review afterwards.
    fn session(&self, script: &str) -> Vec<PathBuf> {
        // Files are stamped by a coarse clock, and one from the same tick as the launch counts as the session's.
        self.sh("touch ../before; until touch ../now; [ ../now -nt ../before ]; do :; done");
        let git = self.sh("command -v git").trim().into();
        let project = Project { roots: vec![self.root.clone()], git: Some(git), ..Project::default() };
        let guard = Guard::start(&project, &self.store, &mut Unwatched, &mut Vec::new());
        assert!(guard.is_surveying());
        self.sh(script);
        assert_eq!(guard.finish(Finisher::Warden), [""; 0]);
        self.store.unanswered().iter().map(|review| review.path.strip_prefix(&self.root).unwrap().into()).collect()
    }
}

#[test]
fn what_was_there_stays_and_what_is_new_is_held() {
    let project = LargeProject::new();
    assert_eq!(project.session("echo new >a/b/deep/.git/hooks/pre-commit"), [Path::new("a/b/deep/.git/hooks")]);
    assert_eq!(project.sh("cd a/b/deep; ls .git/hooks | grep -v sample; git config core.pager"), "post-merge\nmine\n");
}

#[test]
fn the_last_session_tells_what_a_changed_file_held() {
    let project = LargeProject::new();
    assert_eq!(project.session("true"), NONE);
    let changed = project.session("cd a/b/deep; git config pull.ff only; echo new >.mcp.json");
    assert_eq!(changed, [Path::new("a/b/deep/.mcp.json")]);
    assert!(project.store.unanswered()[0].difference().contains(&"-mine".into()));
    assert_eq!(project.sh("git -C a/b/deep config core.pager"), "mine\n");
}

#[test]
fn an_old_hook_that_is_moved_into_place_is_held() {
    let project = LargeProject::new();
    assert_eq!(project.session("mkdir -p a/b/new/inert/hooks; echo x >a/b/new/inert/hooks/pre-commit"), NONE);
    assert_eq!(project.session("mv a/b/new/inert a/b/new/.git"), [Path::new("a/b/new/.git/hooks")]);
}

#[test]
fn a_repository_that_the_person_moves_between_sessions_keeps_its_hooks() {
    let project = LargeProject::new();
    project.session("true");
    project.sh("mv a/b/deep a/b/moved");
    assert_eq!(project.session("true"), NONE);
    assert_eq!(project.sh("cat a/b/moved/.git/hooks/post-merge"), "mine\n");
}
