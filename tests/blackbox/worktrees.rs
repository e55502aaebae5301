//! The worktrees that a session cannot see outlast its git commands, and its own do not.

use crate::rig::*;

/// Adds a worktree with a staged file, whose record is old enough for `git gc` to prune.
const ADD: &str = r#"set -e; add() {
    git worktree add -q --detach "$1"; echo "$1" >"$1/staged"; git -C "$1" add staged
    touch -d '4 months ago' "$(git -C "$1" rev-parse --git-dir)"/*
}"#;
const PRUNE: &str = "git worktree prune && git gc -q --prune=now && git -C sub worktree prune";

#[test]
fn pruning_spares_the_worktrees_that_are_out_of_sight() {
    let rig = Rig::with_repository();
    rig.sh(&format!(
        "{ADD}; git submodule -q add ~/library sub; add ~/trees/before; add $ROOT/far; add ~/gone; rm -r ~/gone
         cd sub; add ~/trees/inner"
    ))
    .ok();
    let mut agent = rig.start_agent(SHELL);
    assert_eq!(agent.ask(&format!("{PRUNE}; echo $? $(ls .git/worktrees)")), "0 before far");

    rig.sh(&format!("{ADD}; add ~/trees/during; add moved; git worktree move moved ~/trees/moved")).ok();
    wait_until("all four have a stand-in", || agent.ask("git worktree list | grep -c /outside/") == "4");
    let own = "for tree in own removed /tmp/own; do git worktree add -q --detach $tree; done";
    assert_eq!(agent.ask(&format!("{own}; git worktree remove removed; echo $?")), "0");
    assert_eq!(agent.ask("git worktree remove --force during 2>/dev/null; echo $?"), "128");
    let left = agent.ask(&format!("rm -r own /tmp/own; {PRUNE}; echo $? $(ls .git/worktrees)"));
    assert_eq!(left, "0 before during far moved");

    // Nothing in the repository would have to be undone after a kill.
    assert!(!rig.sh("git worktree list --porcelain").ok().contains("/outside/"));
    assert_eq!(rig.sh("find .git -name locked").ok(), "");
    rig.sh("git worktree remove --force ~/trees/moved").ok();
    agent.finish().ok();
    for tree in ["~/trees/before", "~/trees/during", "~/trees/inner", "$ROOT/far"] {
        assert_eq!(rig.sh(&format!("git -C {tree} show :staged")).ok(), rig.sh(&format!("echo {tree}")).ok());
    }
    assert_eq!(rig.reviews(), [""; 0]);
}

#[test]
fn a_session_in_one_worktree_spares_the_others() {
    let rig = Rig::with_repository();
    rig.sh(&format!("{ADD}; add ~/trees/one; add ~/trees/two")).ok();
    let listed = rig.sh("cd ~/trees/one; garita $KEY run -- sh -c 'git worktree prune; git worktree list'");
    assert_eq!(listed.ok().matches("/outside/").count(), 1);
    assert_eq!(rig.sh("git -C ~/trees/two status --short").words(), ["A", "staged"]);
}
