//! What becomes of the files that a session writes outside its project. None is lost, and none hides the person's own.

use rustix::process::Signal;

use crate::rig::*;

const SANDBOX: &str = "~/.local/share/garita/sandbox";

/// Starts a session and waits until it runs.
fn start(rig: &Rig) -> Job {
    let mut session = rig.start_agent(SHELL);
    assert_eq!(session.ask("echo up"), "up");
    session
}

#[track_caller]
fn run_in(session: &mut Job, script: &str) {
    assert_eq!(session.ask(&format!("(set -e; {script}); echo $?")), "0", "{script}");
}

/// The folder that a notice names as holding what was set aside.
#[track_caller]
fn kept_in(notices: &str) -> &str {
    notices.lines().find_map(|line| line.split_once("kept in ")).unwrap_or_else(|| panic!("no folder in {notices}")).1
}

#[test]
fn two_sessions_that_each_make_the_first_history_and_login_lose_neither() {
    let rig = Rig::new("agent_logins: shared");
    let mut first = start(&rig);
    let mut second = start(&rig);
    for (session, name) in [(&mut first, "first"), (&mut second, "second")] {
        run_in(session, &format!("mkdir -p ~/.claude/projects/app; cd ~/.claude; echo {name} >>history.jsonl"));
        run_in(session, &format!("cd ~/.claude; echo {name} >projects/app/{name}; echo {name} >.credentials.json"));
    }
    assert!(!first.finish().stderr.contains("kept in"));
    let notices = second.finish().stderr;
    assert_eq!(rig.read("home/.claude/history.jsonl"), "first\nsecond\n");
    assert_eq!(
        rig.sh("cat ~/.claude/projects/app/* ~/.claude/.credentials.json").words(),
        ["first", "second", "first"]
    );
    assert_has(&notices, &["~/.claude/.credentials.json"]);
    assert_eq!(rig.sh(&format!("cat {}/.claude/.credentials.json", kept_in(&notices))).ok(), "second");
}

#[test]
fn a_first_history_brings_no_program_and_no_link_into_the_real_home() {
    let rig = Rig::new("");
    let output = rig
        .agent("mkdir -p ~/.gemini/tmp/{bin,app}; cd ~/.gemini/tmp; echo x >bin/rg; echo chat >app/log; ln -s / link");
    assert_eq!(rig.sh("cd ~/.gemini/tmp; find . ! -type d").words(), ["./app/log"]);
    assert_has(&output.stderr, &["~/.gemini/tmp/bin", "~/.gemini/tmp/link"]);
}

#[test]
fn a_hand_back_follows_no_link_that_another_session_has_left_in_the_real_history() {
    let rig = Rig::new("");
    let mut session = start(&rig);
    run_in(&mut session, "mkdir -p ~/.claude/projects/app; echo planted >~/.claude/projects/app/start");
    rig.sh("mkdir -p ~/.claude/projects ~/autostart; ln -s ~/autostart ~/.claude/projects/app").ok();
    let notices = session.finish().stderr;
    assert!(!rig.has("home/autostart/start"));
    assert_eq!(rig.sh(&format!("cat {}/.claude/projects/app/start", kept_in(&notices))).ok(), "planted");
}

#[test]
fn what_the_person_changes_or_installs_later_is_never_hidden_by_what_a_session_left() {
    let rig = Rig::new("");
    let files = ".claude/edited .claude/moved .claude/deleted .claude/chmod .claude/meanwhile .rustup/toolchains/rustc";
    for file in files.split(' ').chain([".claude/agents/team/old", ".claude/removed", ".cache/removed"]) {
        rig.write(&format!("home/{file}"), "old\n");
    }
    rig.write("home/backup", "person\n");
    let mut session = start(&rig);
    run_in(&mut session, &format!("cd; for f in {files} .claude/new .cache/new; do echo session >$f; done"));
    run_in(
        &mut session,
        "cd; rm -r .claude/agents/team .claude/removed .cache/removed; mkdir .claude/agents/team; echo x >.claude/agents/team/own",
    );
    rig.write("home/.claude/meanwhile", "person\n");
    let notices = session.finish().stderr;
    assert_eq!(rig.sh(&format!("cat {}/.claude/meanwhile", kept_in(&notices))).ok(), "session");

    let show = "cd; for f in .claude/{edited,moved,new,removed} .rustup/toolchains/rustc .cache/{new,removed} \
                .claude/{deleted,chmod,meanwhile}; do cat $f 2>/dev/null || echo none; done; ls .claude/agents/team";
    assert_eq!(
        rig.agent(show).words().join(" "),
        "session session session none session session none session session person own"
    );
    rig.sh(
        "set -e; cd; for f in .claude/{edited,new,removed,agents/team/added} .rustup/toolchains/rustc .cache/{new,removed}
            do echo person >$f; done; mv backup .claude/moved; rm .claude/deleted; chmod 600 .claude/chmod",
    )
    .ok();
    let later = rig.agent(show);
    assert_eq!(
        later.words().join(" "),
        "person person person person person person person none session person added own"
    );
    let kept = rig.sh(&format!("cd {}/.claude; cat edited moved new deleted", kept_in(&later.stderr)));
    assert_eq!(kept.words(), ["session"; 4]);
    assert!(!rig.agent("true").stderr.contains("kept in"), "the person is told once");
}

#[test]
fn a_folder_of_an_agents_settings_can_be_removed_or_renamed_and_follows_the_real_one() {
    let rig = Rig::new("");
    for file in
        [".claude/agents/team/a", ".claude/commands/b", ".claude/skills/c", ".claude/skills/d", ".codex/prompts/e"]
    {
        rig.write(&format!("home/{file}"), "old\n");
    }
    rig.sh("cd ~/.claude; chmod 750 skills/c; touch -d 2020-01-01 skills/c; ln -s c skills/link; mkdir plugins
         touch plugins/{1..100}")
        .ok();
    let describe =
        "echo $(stat -c '%N %a %Y' ~/.claude/skills/c; readlink ~/.claude/skills/link; ls ~/.claude/plugins)";
    let mut session = start(&rig);
    assert_eq!(session.ask(describe), rig.sh(describe).ok());
    run_in(&mut session, "cd ~/.claude; rm -r agents ../.codex/prompts; mv commands moved; echo own >skills/own");

    rig.sh("cd ~/.claude/skills; echo edited >c; rm d; mkdir new; echo added >new/file").ok();
    wait_until("the session has the person's changes", || {
        session.ask("cd ~/.claude/skills; echo $(find . -type f | sort | xargs cat)") == "edited added own"
    });
    assert!(!session.finish().stderr.contains("kept in"));
    assert_eq!(
        rig.agent("cd ~/.claude; ls . ../.codex | grep -xE 'agents|commands|moved|prompts'; cat moved/b").words(),
        ["moved", "old"]
    );
    assert_eq!(rig.sh("cd ~/.claude; cat agents/team/a commands/b ../.codex/prompts/e").words(), ["old"; 3]);
}

#[test]
fn a_cache_that_the_person_moves_behind_a_link_is_followed_there() {
    let rig = Rig::new("");
    rig.write("home/.cache/tool/file", "old");
    rig.agent("echo session >~/.cache/tool/file").ok();
    rig.sh("mv ~/.cache/tool ~/.cache/moved; ln -s moved ~/.cache/tool; echo person >~/.cache/moved/more").ok();
    assert_eq!(rig.agent("cat ~/.cache/tool/more").ok(), "person");
}

#[test]
fn of_two_sessions_that_change_one_setting_the_earlier_version_is_kept_and_named() {
    let rig = Rig::new("");
    rig.write("home/.codex/config.toml", "real\n");
    let mut first = start(&rig);
    let mut second = start(&rig);
    run_in(&mut first, "cd ~/.codex; echo first | tee config.toml own state.sqlite >state.sqlite-wal");
    run_in(&mut second, "cd ~/.codex; echo second | tee config.toml >state.sqlite");
    first.finish().ok();
    let notices = second.finish().stderr;
    let kept = rig.sh(&format!("cd {}/.codex; cat config.toml state.sqlite state.sqlite-wal", kept_in(&notices)));
    assert_eq!(kept.words(), ["first"; 3]);
    // The first one's journal would corrupt the second one's database.
    assert_eq!(rig.agent("cd ~/.codex; cat config.toml own state.sqlite*").words(), ["second", "first", "second"]);
    assert_eq!(rig.read("home/.codex/config.toml"), "real\n");
}

#[test]
fn the_next_command_finishes_the_hand_back_of_a_killed_run_and_the_next_run_says_so() {
    let rig = Rig::new("");
    let mut session = start(&rig);
    run_in(
        &mut session,
        "mkdir ~/.codex ~/.cache; echo prompt >~/.codex/history.jsonl; echo note >~/.note; echo x >~/.cache/x",
    );
    rig.sh("garita sessions").ok();
    assert!(!rig.has("home/.codex/history.jsonl"), "a session that runs is left alone");
    session.signal(Signal::KILL);
    wait_until("the history is handed back", || {
        rig.sh("garita sessions; test -e ~/.codex/history.jsonl").status.success()
    });
    assert_eq!(rig.read("home/.codex/history.jsonl"), "prompt\n");

    let next = rig.agent("cat ~/.cache/x");
    assert_eq!(next.ok(), "x");
    assert_has(&next.stderr, &["an earlier session"]);
    assert_eq!(rig.sh(&format!("cat {}/.note", kept_in(&next.stderr))).ok(), "note");
    assert!(!rig.agent("true").stderr.contains("an earlier session"));
}

#[test]
fn a_notice_that_cannot_be_printed_is_given_by_the_next_run() {
    let rig = Rig::new("");
    rig.sh("garita $KEY run -- sh -c 'echo note >~/.note' 2>/dev/full").ok();
    assert_eq!(rig.sh(&format!("cat {}/.note", kept_in(&rig.agent("true").stderr))).ok(), "note");
}

#[test]
fn a_hand_back_that_meets_a_full_disk_says_so_and_is_finished_once_there_is_room() {
    let rig = Rig::idle();
    let output = rig.sh_with_own_mounts(
        "mkdir ~/.codex; mount -t tmpfs -o size=64k none ~/.codex; cat /dev/zero >~/.codex/filler 2>/dev/null || true
         garita $KEY run -- sh -c 'echo prompt >~/.codex/history.jsonl'
         ls -A ~/.codex | grep -v sessions; rm ~/.codex/filler
         garita $KEY run -- true; cat ~/.codex/history.jsonl",
    );
    assert_eq!(output.words(), ["filler", "prompt"]);
    assert_has(&output.stderr, &["No space left", "the next command tries again", "finished saving"]);
}

#[test]
fn where_overlayfs_cannot_write_to_the_disk_a_session_is_still_handed_back() {
    let rig = Rig::idle();
    let output = rig.sh_with_own_mounts(
        "cd $ROOT; mkdir upper work; mount -t overlay -o userxattr,lowerdir=home,upperdir=upper,workdir=work none home
         cd ~/project; mkdir ~/.codex ~/.cache
         garita $KEY run -- sh -c 'echo prompt >~/.codex/history.jsonl; echo cached >~/.cache/file'
         cat ~/.codex/history.jsonl; TMPDIR=/tmp/own garita $KEY run -- sh -ec 'touch /tmp/own/file; cat ~/.cache/file'",
    );
    assert_eq!(output.words(), ["prompt", "cached"]);
    assert!(!output.stderr.contains("lost"), "{}", output.stderr);
}

#[test]
fn a_worktree_beside_the_project_fails_until_run_is_given_its_folder() {
    let rig = Rig::new("");
    rig.sh("git init -q ~/src/app; cd ~/src/app; git commit -qm first --allow-empty").ok();
    let run =
        |options: &str, script: &str| rig.sh(&format!("cd ~/src/app; garita $KEY run {options} -- sh -c '{script}'"));
    assert_has(run("", "git worktree add -q --detach ../fix").failed(), &["Read-only file system", "--write"]);
    assert!(!run("", "git worktree add -q --detach inner").stderr.contains("--write"));
    let passing = "git worktree add -q --detach .claude/worktrees/a && git worktree remove .claude/worktrees/a";
    assert!(!run("", passing).stderr.contains("--write"));

    rig.sh("mkdir ~/src/fix").ok();
    run("--write ../fix", "git worktree add -q ../fix && echo work >../fix/file").ok();
    assert_eq!(rig.read("home/src/fix/file"), "work\n");
}

#[test]
fn a_new_folder_at_the_top_of_home_turns_read_only_and_run_says_how_to_allow_it() {
    let rig = Rig::new("");
    let mut session = start(&rig);
    run_in(&mut session, "mkdir ../fix ../.tool ../go");
    wait_until("it is read-only", || session.ask("touch ../fix/file 2>&1 | grep -c Read-only") == "1");
    run_in(&mut session, "touch ../.tool/file ../go/file");
    assert_has(session.finish().stderr, &["could not write in ~/fix.", "--write ~/fix"]);
}

#[test]
fn a_worktree_in_tmp_is_set_aside_while_the_rest_of_tmp_goes() {
    let rig = Rig::new("");
    let output = rig.agent(
        "git init -q; git commit -qm first --allow-empty; git worktree add -q /tmp/fix; echo work >/tmp/fix/file
         git clone -q . /tmp/clone; echo scratch >/tmp/scratch",
    );
    assert_eq!(rig.sh(&format!("cd {}/tmp; ls; cat fix/file", kept_in(&output.stderr))).words(), ["fix", "work"]);
    wait_until("the rest is removed", || !rig.sh(&format!("ls {SANDBOX}")).ok().contains("session-"));
    assert_eq!(rig.sh(&format!("find {SANDBOX} -name scratch")).ok(), "");
}

#[test]
fn a_worktree_deep_in_tmp_is_set_aside_and_no_link_to_one_is_followed() {
    let rig = Rig::with_repository();
    rig.sh("git submodule -q add ~/library sub; git worktree add -q ~/trees/mine").ok();
    let output = rig.agent(
        "set -e; git worktree add -q /tmp/a/b/fix; echo work >/tmp/a/b/fix/file; echo scratch >/tmp/a/b/scratch
         git -C sub worktree add -q /tmp/a/b/inner
         ln -s ~/trees /tmp/link; mkdir .git/worktrees/fake; echo /tmp/link/mine/.git >.git/worktrees/fake/gitdir",
    );
    output.ok();
    let kept = rig.sh(&format!("cd {}/tmp; ls . a/b; cat a/b/fix/file", kept_in(&output.stderr)));
    assert_eq!(kept.words(), [".:", "a", "a/b:", "fix", "inner", "work"]);
    assert!(rig.has("home/trees/mine/.git"));
}
