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

#[test]
fn pruning_spares_the_worktrees_of_nested_and_bare_repositories() {
    let rig = Rig::with_repository();
    let repositories = "libs/nested store.git ~/remote.git";
    let add_to_each = |name: &str| {
        let script = format!("for from in {repositories}; do (cd $from; add ~/trees/{name}-${{from##*/}}); done");
        rig.sh(&format!("{ADD}; {script}")).ok();
    };
    rig.sh("git push -q origin main; git clone -q . libs/nested; git clone -q --bare . store.git").ok();
    add_to_each("before");
    let prune = format!(
        "echo $(for from in {repositories}; do cd $from; git worktree prune; git gc -q --prune=now; \
         ls $(git rev-parse --git-dir)/worktrees; cd ~/project; done)"
    );
    assert_eq!(rig.agent(&prune).words(), ["before-nested", "before-store.git", "before-remote.git"]);

    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo up");
    add_to_each("during");
    add_to_each("gone");
    let stand_ins = format!("for from in {repositories}; do git -C $from worktree list; done | grep -c /outside/");
    wait_until("all have a stand-in", || agent.ask(&stand_ins) == "9");
    assert_eq!(agent.ask(&prune).split(' ').count(), 9);
    agent.finish().ok();

    rig.sh("rm -r ~/trees/gone-*").ok();
    assert_eq!(rig.agent(&prune).words().len(), 6);
    assert_eq!(
        rig.sh("for tree in ~/trees/*; do git -C $tree show :staged; done").ok(),
        rig.sh("ls -d ~/trees/*").ok()
    );
}

#[test]
fn sessions_spare_the_worktrees_in_each_others_tmp() {
    let rig = Rig::with_repository();
    let mut agents = Vec::from_iter((0..2).map(|_| rig.start_agent(SHELL)));
    for (number, agent) in agents.iter_mut().enumerate() {
        agent.ask(&format!("git worktree add -q --detach /tmp/fix; cd /tmp/fix; echo {number} >a; git add a; echo"));
    }
    let prune = "git worktree prune; git gc -q --prune=now; echo $(ls ~/project/.git/worktrees)";
    assert_eq!(rig.agent(prune).ok(), "fix fix1");
    for agent in &mut agents {
        wait_until("the other has a stand-in", || agent.ask("git worktree list | grep -c /outside/") == "1");
        assert_eq!(agent.ask(prune), "fix fix1");
    }
    for (number, agent) in agents.iter_mut().enumerate() {
        assert_eq!(agent.ask("git show :a"), number.to_string());
    }
    assert_eq!(agents[0].ask(&format!("cd ~/project; rm -r /tmp/fix; {prune}")), "fix1");
    assert_eq!(agents[1].ask("cd ~/project; git worktree remove --force /tmp/fix; echo $?"), "0");
}

#[test]
fn a_worktree_in_a_sessions_tmp_outlasts_a_prune_outside() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git worktree add -q --detach /tmp/fix; cd /tmp/fix; git commit -qm detached --allow-empty; echo");
    for name in ["a", "b"] {
        agent.ask(&format!("touch {name}; git add {name}; sleep 0.3; echo"));
        assert_has(&rig.sh("git worktree prune -v").stderr, &["Removing worktrees/fix"]);
        wait_until("the worktree works", || agent.ask("git log -1 --format=%s 2>/dev/null || echo") == "detached");
        wait_until("its pointer is back", || rig.sh("cat .git/worktrees/fix/gitdir").stdout.contains("/tmp/fix"));
    }
    assert_eq!(agent.ask("echo $(git status --short)"), "A a A b");
    assert_eq!(
        agent.ask("cd ~/project; git worktree remove --force /tmp/fix; sleep 0.3; git worktree list | wc -l"),
        "1"
    );
    agent.finish().ok();
    assert_eq!(rig.reviews(), [""; 0]);
}
