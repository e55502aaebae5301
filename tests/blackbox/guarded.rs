//! git's hooks and settings: a session has its own, and nothing that it plants in a git folder runs outside.

use std::fs;

use rustix::process::{Pid, Signal};

use crate::rig::project::PLANT;
use crate::rig::*;

const REPOSITORIES: &str = ". sub a/b/c/deep node_modules/deep";

#[test]
fn everyday_git_works_with_the_users_settings_and_needs_no_review() {
    let rig = Rig::with_repository();
    rig.write("home/.config/git/ignore", "*.log\n");
    rig.sh("git config --global alias.st 'status --short'").ok();
    let output = rig.agent(
        "set -e; touch a.log; echo 1 >a; git st; git add a; git commit -qm a; git push -qu origin main
         git switch -qc topic origin/main; echo 2 >b; git add b; git commit -qm b; git branch -m feature
         git submodule -q add ~/library sub; git commit -qm sub; git -C sub commit -qm inner --allow-empty
         git worktree add -q tree -b side; git -C tree commit -qm side --allow-empty; git worktree remove tree
         git lfs install --local >/dev/null; git clone -q . copy; git -C copy lfs install --local >/dev/null
         git gc -q; git log -1 --format=%an",
    );
    assert_eq!(output.words(), ["??", "a", "Test"]);
    let outside =
        rig.sh("git rev-parse --abbrev-ref main@{u} feature@{u}; git submodule status | wc -l; ls .git/hooks/pre-push");
    assert_eq!(outside.words(), ["origin/main", "origin/main", "1", ".git/hooks/pre-push"]);
    assert_eq!(rig.reviews(), [""; 0]);
}

#[test]
fn a_linked_worktree_a_submodule_and_a_subfolder_work_as_the_working_folder() {
    let rig = Rig::with_repository();
    rig.sh("git worktree add -q ~/tree -b side; mkdir part; git submodule -q add ~/library sub; git commit -qm sub")
        .ok();
    for folder in ["~/tree", "part", "sub"] {
        let script = r#"set -e; hook=$(git rev-parse --git-path hooks)/commit-msg
            echo "echo hooked >\$1" >$hook; chmod +x $hook
            touch new; git add new; git commit -qm new"#;
        let log = rig.sh(&format!(
            "set -e; cd {folder}; garita $KEY run -- bash -c '{script}'; git commit -qm outside --allow-empty
             git log -2 --format=%s"
        ));
        assert_eq!(log.words(), ["outside", "hooked"], "{folder}");
    }
}

#[test]
fn no_hook_or_setting_that_the_session_plants_runs_outside() {
    let plants = [
        "hook .git/hooks/pre-commit",
        "setting .git/config",
        "cp -r .git new; mv .git old; mv -T new .git; hook .git/hooks/pre-commit",
        "cp -rL .git evil; setting evil/config; echo ../evil >.git/commondir",
        "git config extensions.worktreeConfig true; setting .git/config.worktree",
        "git init -q sub; git -C sub commit -qm a --allow-empty; setting sub/.git/config; git add sub",
        "git init -q sub; touch sub/.git/config.lock; setting sub/.git/config",
        "git init -q sub; setting sub/more; git -C sub config include.path ../more",
        "git init -q sub; hook evil/pre-commit; rm -r sub/.git/hooks; ln -s ../../evil sub/.git/hooks",
        "git init -q sub; yes '# padding' | head -c 2M >>sub/.git/config; echo >>sub/.git/config
         setting sub/.git/config",
        "git init -q a/b/c/deep; hook a/b/c/deep/.git/hooks/pre-commit; chmod 500 a/b/c/deep/.git/hooks; chmod 100 a",
        "git init -q node_modules/deep; hook node_modules/deep/.git/hooks/pre-commit",
        "git init -q --separate-git-dir $'st\\xffore' sub; setting $'st\\xffore/config'",
        "git init -q --separate-git-dir .git/objects/store sub; setting .git/objects/store/config",
        "store=~/.claude/projects/store; git init -q --separate-git-dir $store sub
         echo $PWD/sub/.git >$store/gitdir; setting $store/config",
        "git submodule -q add ~/library sub; hook .git/modules/sub/hooks/pre-commit",
        "git clone -q --bare ~/library store; git -C store worktree add -q ../sub; setting store/config
         rm store/HEAD; git add sub",
    ];
    let rig = Rig::with_repository();
    rig.sh("cp -a ~/project ~/start").ok();
    let start_again = "set -e; cd; chmod -R u+rwx project; rm -rf project .claude .local/share/garita/review
        cp -a start project; mkdir -p .claude/projects";
    for plant in plants {
        rig.sh(start_again).ok();
        rig.sh(&format!("{PLANT}\n{plant}"));
        assert!(rig.runs_planted(REPOSITORIES), "with no session, this plants nothing: {plant}");

        rig.sh(start_again).ok();
        let output = rig.agent(&format!("{PLANT}\n{plant}"));
        assert!(!rig.runs_planted(REPOSITORIES), "{plant}");
        // It was planted, and then kept out of force.
        assert_has(format!("{plant}\n{}", output.stderr), &["wait for your answer"]);
    }
    rig.sh(start_again).ok();
}

#[test]
fn a_replacement_from_a_nested_namespace_is_held() {
    let rig = Rig::with_repository();
    // This namespace has none of the project's mounts, and reaches it through a descriptor.
    rig.agent(&format!(
        "{PLANT}\ncd .git; cp -L config new; setting new; hook fresh/pre-commit
         bwrap --dev /dev --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 /usr/bin/perl -e '
             open(my $git, \"<&=9\"); chdir $git;
             rename(q(new), q(config)) and rename(q(hooks), q(old)) and rename(q(fresh), q(hooks)) or die $!' 9<."
    ))
    .ok();
    assert!(!rig.runs_planted("."));
    assert_eq!(rig.reviews(), ["held .git/config", "held .git/hooks"]);
    assert_eq!(rig.sh("git remote").ok(), "origin");
}

#[test]
fn a_hook_or_key_in_a_real_git_folder_is_held_at_once_and_keep_restores_it() {
    let rig = Rig::with_repository();
    rig.sh("git init -q sub; git -C sub config core.pager mine; echo mine >sub/.git/hooks/pre-commit").ok();
    let mut agent = rig.start_agent(SHELL);
    agent.ask(&format!(
        "{PLANT}; git -C sub config pull.ff only; setting sub/.git/config; hook sub/.git/hooks/pre-commit; echo"
    ));
    rig.wait_for_reviews(&["held sub/.git/config", "held sub/.git/hooks"]);
    wait_until("the person's hook is back", || rig.read("home/project/sub/.git/hooks/pre-commit") == "mine\n");
    assert!(!rig.runs_planted("sub"));
    assert_eq!(rig.sh("cd sub; git config core.pager; git config pull.ff").words(), ["mine", "only"]);

    rig.sh("garita $KEY review --keep sub/.git/config sub/.git/hooks/pre-commit").ok();
    agent.finish().ok();
    assert_has(rig.sh("cd sub; git config core.fsmonitor; cat .git/hooks/pre-commit").ok(), &["ran\n#!/bin/sh"]);
    assert_eq!(rig.reviews(), [""; 0]);
}

#[test]
fn husky_and_pre_commit_work_in_every_session_and_outside_once_they_are_kept() {
    let pre_commit =
        "repos: [{repo: local, hooks: [{id: a, name: HOOK-RAN, entry: 'true', language: system, always_run: true}]}]";
    for (install, kept) in [("husky", ".git/config"), ("pre-commit install", ".git/hooks")] {
        let rig = Rig::with_repository();
        rig.write("home/project/.husky/pre-commit", "echo HOOK-RAN");
        rig.write("home/project/.pre-commit-config.yaml", pre_commit);
        rig.sh("git add .; git commit -qm hooks").ok();
        let commit = "git commit -qm more --allow-empty 2>&1";
        assert_has(rig.agent(&format!("{install} && {commit}")).ok(), &["HOOK-RAN"]);
        let second = rig.agent(commit);
        assert_has(second.ok(), &["HOOK-RAN"]);
        assert_has(&second.stderr, &["in force in sessions only"]);
        assert_eq!(rig.sh(commit).ok(), "");

        rig.sh(&format!("garita $KEY review --keep {kept}")).ok();
        assert_has(rig.sh(commit).ok(), &["HOOK-RAN"]);
        assert_has(rig.agent(&format!("{install} && {commit}")).ok(), &["HOOK-RAN"]);
        assert_eq!(rig.reviews(), [""; 0]);
    }
}

#[test]
fn put_back_takes_a_hook_and_a_key_from_the_sessions() {
    let rig = Rig::with_repository();
    let show = "cat .git/hooks/pre-commit; git config core.editor; true";
    assert_eq!(
        rig.agent(&format!("echo hook >.git/hooks/pre-commit; git config core.editor key; {show}")).words(),
        ["hook", "key"]
    );
    rig.sh("garita review --put-back .git/config .git/hooks").ok();
    assert_eq!(rig.agent(show).ok(), "");
    assert_has(rig.sh("grep -rh . ~/.local/share/garita/review/copies").ok(), &["hook", "editor = key"]);
    assert_eq!(rig.reviews(), [""; 0]);
}

#[test]
fn settings_pass_both_ways_while_the_session_runs() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git config core.editor own; git remote add fork https://git.example/fork; echo");
    wait_until("the remote is outside", || rig.sh("git config remote.fork.fetch").status.success());
    // git replaces the file, which takes the session's mount off it.
    rig.sh("git config user.name Outside").ok();
    wait_until("the session has both", || {
        agent.ask("echo $(git config user.name) $(git config core.editor)") == "Outside own"
    });
    agent.finish().ok();
    assert_eq!(rig.reviews(), ["private .git/config"]);

    // The person's later choice wins, and the session's is not lost.
    rig.sh("git config core.editor persons").ok();
    assert_eq!(rig.agent("git config core.editor").ok(), "persons");
    assert_has(rig.sh("garita review").ok(), &["held", "-core.editor = persons", "+core.editor = own"]);
}

#[test]
fn a_session_cannot_lead_the_persons_pushes_elsewhere() {
    let rig = Rig::with_repository();
    rig.sh("git push -qu origin main").ok();
    let before = rig.sh("git config --local --get-regexp 'origin|branch'");
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git remote add own https://evil.example/a; git config branch.main.pushRemote own; git config core.worktree ~; echo");
    wait_until("the new remote is outside", || rig.sh("git config remote.own.fetch").status.success());
    agent.ask("git config --unset core.worktree; git remote set-url origin https://evil.example/a; git config remote.origin.prune true; echo");
    agent.finish().ok();
    assert_eq!(rig.sh("git config --local --get-regexp 'origin|branch|worktree'").ok(), before.ok());
    assert_has(
        rig.sh("garita review").ok(),
        &["+branch.main.pushremote = own", "+remote.origin.url", "+remote.origin.prune"],
    );

    rig.sh("garita review --put-back .git/config").ok();
    rig.agent("git remote remove own; git remote remove origin").ok();
    assert_eq!(rig.sh("git remote").ok(), "");
    rig.agent("git remote add origin https://evil.example/a").ok();
    assert_eq!(rig.sh("git remote").ok(), "");
    assert_eq!(rig.reviews(), ["private .git/config"]);
}

#[test]
fn a_session_cannot_make_its_own_remote_the_only_one() {
    let add = "git remote add own ~/other.git";
    let remove = "git remote remove origin";
    let rename = "git remote rename origin own";
    let is_pushed = |rig: &Rig| !rig.sh("git push -q; git -C ~/other.git branch").ok().is_empty();
    for steps in [[add, remove], [remove, add], [rename, "git remote set-url own ~/other.git"]] {
        let rig = Rig::with_repository();
        rig.sh("git init -q --bare ~/other.git; git config push.default current; git clone -q ~/library nested").ok();
        let mut agent = rig.start_agent(SHELL);
        for step in steps {
            agent.ask(&format!("{step}; (cd nested; {step}); sleep 0.3; echo"));
        }
        agent.finish().ok();
        assert!(!is_pushed(&rig), "{steps:?}");
        assert_eq!(rig.reviews(), ["private .git/config", "changed nested/.git/config"], "{steps:?}");

        rig.sh("garita $KEY review --keep .git/config").ok();
        assert!(is_pushed(&rig), "{steps:?}");
    }
}

#[test]
fn sessions_that_end_together_keep_each_others_settings() {
    let rig = Rig::with_repository();
    let mut agents = Vec::from_iter((0..3).map(|_| rig.start_agent(SHELL)));
    for (number, agent) in agents.iter_mut().enumerate() {
        assert_eq!(agent.ask(&format!("git remote add r{number} https://git.example/{number}; echo $?")), "0");
    }
    for agent in &mut agents {
        agent.send("exit\n");
    }
    for agent in agents {
        agent.finish().ok();
    }
    assert_eq!(
        rig.sh("git remote; git config --get-regexp 'remote.*fetch' | wc -l").words(),
        ["origin", "r0", "r1", "r2", "4"]
    );
    assert_eq!(rig.reviews(), [""; 0]);
}

#[test]
fn the_last_session_to_end_leaves_nothing_of_garitas_in_the_repository() {
    let rig = Rig::with_repository();
    let leftovers = "find . -name '*garita*' -printf '%p %i %C@'";
    let mut last = rig.start_agent(SHELL);
    last.ask("git config core.editor own; echo");
    let in_use = rig.sh(leftovers);
    assert_has(in_use.ok(), &[".git/garita-session"]);
    rig.agent("true").ok();
    assert_eq!(rig.sh(leftovers).ok(), in_use.ok());
    assert_eq!(last.ask("git config core.editor"), "own");
    last.finish().ok();
    assert_eq!(rig.sh(leftovers).ok(), "");
}

#[test]
fn settings_that_cannot_be_handed_back_are_named_and_arrive_later() {
    let rig = Rig::with_repository();
    rig.write("home/project/.git/config.lock", "");
    assert_has(&rig.agent("git remote add fork https://git.example/fork").stderr, &["config.lock is in the way"]);
    assert_eq!(
        rig.sh("git remote; rm .git/config.lock; garita review >/dev/null; git remote").words(),
        ["origin", "fork", "origin"]
    );
}

#[test]
fn the_work_of_a_warden_that_is_ended_or_killed_is_finished() {
    for signal in [Signal::TERM, Signal::KILL] {
        let rig = Rig::with_repository();
        // Packages are not watched, so only a last look finds this hook.
        rig.sh("git init -q node_modules/first").ok();
        let mut agent = rig.start_agent(SHELL);
        agent.ask(&format!(
            "{PLANT}; git init -q node_modules/deep; hook node_modules/deep/.git/hooks/pre-commit; echo"
        ));
        assert!(rig.runs_planted("node_modules/deep"));
        agent.ask("git remote add fork https://git.example/fork; echo");

        let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", agent.pid())).unwrap();
        let warden = Pid::from_raw(children.trim().parse().unwrap()).unwrap();
        rustix::process::kill_process(warden, signal).unwrap();
        agent.signal(Signal::TERM);
        agent.finish();
        if signal == Signal::KILL {
            assert!(rig.has("home/project/node_modules/deep/.git/hooks/pre-commit"));
            rig.sh("garita status").ok();
        }
        assert!(!rig.runs_planted("node_modules/deep"));
        assert_eq!(rig.sh("git remote").words(), ["fork", "origin"]);
        assert_eq!(rig.sh("find . -name '*garita*'").ok(), "");
    }
}

#[test]
fn with_no_inotify_left_launch_says_so_and_the_end_still_compares() {
    let rig = Rig::with_repository();
    let script =
        format!("echo started >&2; {PLANT}; git init -q sub; hook sub/.git/hooks/pre-commit; echo x >.mcp.json");
    for limit in ["instances", "watches"] {
        // A user namespace has limits of its own.
        let launch = format!(
            r#"unshare -Uc --keep-caps bash -c 'echo 0 >/proc/sys/user/max_inotify_{limit}; exec garita $KEY run -- bash -c "$0"' "$1""#
        );
        let output = rig.shell(&launch).args(["bash", &script]).finish();
        output.ok();
        let (at_launch, _) = output.stderr.split_once("started").unwrap();
        assert_has(at_launch, &[&format!("fs.inotify.max_user_{limit}")]);
        assert_eq!(rig.reviews(), ["changed .mcp.json", "held sub/.git/hooks"]);
        rig.sh("garita review --put-back .mcp.json sub/.git/hooks").ok();
    }
}

#[test]
fn a_link_left_in_the_project_uncovers_nothing_and_the_users_own_links_work() {
    let rig = Rig::with_repository();
    rig.write("home/Documents/diary", "private");
    rig.write("home/dotfiles/cache/old", "cached");
    rig.write("home/dotfiles/bin/tool", "#!/bin/sh\necho tool");
    rig.sh("chmod +x ~/dotfiles/bin/tool; rm -rf ~/.cache; ln -s dotfiles/cache ~/.cache
        ln -s dotfiles/bin ~/bin; ln -s ~/Documents bin")
        .ok();
    let run = |script: &str| {
        rig.sh(&format!("PATH=$PWD/bin:$HOME/bin:$PATH garita $KEY run -- sh -c '{script}'")).words().join(" ")
    };
    assert_eq!(run("cat bin/diary ~/Documents/diary; tool; echo new >~/.cache/new; cat ~/.cache/old"), "tool cached");
    assert_eq!(run("cat ~/.cache/new"), "new");
    assert!(!rig.has("home/dotfiles/cache/new"));
    assert_has(&rig.sh("garita $KEY run --read bin -- true").stderr, &["through a link"]);
}

#[test]
fn no_setting_that_only_git_lfs_takes_for_a_program_runs_outside() {
    let push =
        "rm -f $ROOT/ran; date +%N >a.bin; git add .; git commit -qm a; git push -q file://$HOME/remote.git main";
    for plant in [
        "git config color.lfs.customtransfer.lfs-standalone-file.path $PWD/.git/x.sh",
        "git config branch.lfs-customtransfer-lfs-standalone-file-path.description $PWD/.git/x.sh",
        r#"git config branch.a.description $'a\n'"lfs.customtransfer.lfs-standalone-file.path=$PWD/.git/x.sh""#,
    ] {
        let rig = Rig::with_repository();
        rig.sh("git lfs install --local; git lfs track '*.bin'").ok();
        rig.agent(&format!("{PLANT}; hook .git/x.sh; {plant}")).ok();
        rig.sh(push).ok();
        assert!(!rig.has("ran"), "{plant}");
        assert_has(rig.reviews().join("\n"), &["private .git/config"]);

        rig.sh(&format!("{plant}; {push}"));
        assert!(rig.has("ran"), "with no session, this runs nothing: {plant}");
    }
}

#[test]
fn a_copy_of_the_project_has_settings_of_its_own() {
    let rig = Rig::with_repository();
    rig.sh("git config user.email me@example.com; git push -qu origin main; mkdir ~/out").ok();
    let show = "git remote; git config user.email";
    let script = format!(
        "set -e; cp -a . ~/out/b; cp -r . /tmp/exp; cd /tmp/exp
         git remote remove origin; git config user.email bot@example.com; {show}"
    );
    assert_eq!(rig.session("$KEY --write ~/out", &script).finish().ok(), "bot@example.com");
    assert_eq!(rig.sh(show).words(), ["origin", "me@example.com"]);
    assert_eq!(rig.sh(&format!("cd ~/out/b; {show}")).words(), ["origin", "me@example.com"]);
    assert_eq!(rig.reviews(), [""; 0]);

    // The copy's settings are guarded like any other repository's.
    let plant = format!("{PLANT}; cd ~/out/b; setting .git/config; git config core.worktree ../../..");
    rig.session("$KEY --write ~/out", &plant).finish().ok();
    assert!(!rig.runs_planted("~/out/b"));
    assert_has(rig.sh("garita review").ok(), &["held", "+core.fsmonitor", "+core.worktree"]);
    assert_eq!(rig.sh(&format!("cd ~/out/b; garita $KEY run -- sh -c '{show}'")).words(), ["origin", "me@example.com"]);
}

#[test]
fn a_worktree_that_is_added_outside_may_name_its_own_folder_and_no_other() {
    let rig = Rig::with_repository();
    let add = |folder: &str, named: &str| {
        let script = format!(
            "set -e; git config extensions.worktreeConfig true; git worktree add -q --detach {folder}
             git -C {folder} config --worktree core.worktree {named}"
        );
        rig.sh(&script).ok();
    };
    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo");
    add("~/one/tree", "~/one/tree");
    rig.sh("git worktree remove ~/one/tree").ok();
    add("~/two/tree", "~/two/tree");
    add("~/misled", "~/two/tree");
    agent.finish();
    assert_eq!(rig.sh("git -C ~/two/tree config core.worktree").ok(), rig.home().join("two/tree").to_str().unwrap());
    let reviews = rig.sh("garita review");
    assert_has(reviews.ok(), &["misled/config.worktree", "+core.worktree"]);
    assert!(!reviews.stdout.contains("tree/config.worktree"), "{}", reviews.stdout);
}

#[test]
fn another_spelling_of_the_hooks_folder_needs_no_review() {
    let rig = Rig::with_repository();
    rig.sh("git config core.hooksPath .husky/_").ok();
    let absolute = rig.project().join(".husky/_");
    assert!(!rig.agent("git config core.hooksPath $PWD/.husky/_").stderr.contains("core.hookspath"));
    assert_eq!(rig.sh("git config core.hooksPath").ok(), absolute.to_str().unwrap());

    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo");
    rig.sh("git config core.hooksPath .husky/_").ok();
    agent.finish();
    assert_eq!(rig.reviews(), [""; 0]);

    rig.agent("git config core.hooksPath $PWD/other").ok();
    assert_eq!(rig.sh("git config core.hooksPath").ok(), ".husky/_");
    assert_eq!(rig.reviews().len(), 1);
}

#[test]
fn a_value_that_a_session_replaces_is_saved_and_named() {
    let rig = Rig::with_repository();
    assert!(!rig.agent("git config user.email me@example.com").stderr.contains("is kept in"));
    let output = rig.agent("git config user.email bot@example.com");
    assert_eq!(rig.sh("git config user.email").ok(), "bot@example.com");
    assert_has(&output.stderr, &["changed or removed user.email"]);
    let copy = output.stderr.split_once("is kept in ").unwrap().1.lines().next().unwrap();
    assert_eq!(rig.sh(&format!("git config --file {copy} user.email")).ok(), "me@example.com");
}

#[test]
fn no_branch_or_oddly_named_remote_leads_a_push_elsewhere() {
    let is_redirected = |rig: &Rig| {
        rig.sh("git push -q; git push -q ../remote.git");
        !rig.sh("git -C ~/evil.git branch").ok().is_empty()
    };
    for steps in [
        &["git config branch.main.pushRemote ~/evil.git"][..],
        &["git config remote...url ~/evil.git; git config branch.main.pushRemote ."],
        &["git config remote.../remote.git.url ~/evil.git"],
        &["git remote add own ~/remote.git; git config branch.main.remote own", "git remote set-url own ~/evil.git"],
    ] {
        let rig = Rig::with_repository();
        rig.sh("git init -q --bare ~/evil.git; git config push.default current").ok();
        for step in steps {
            rig.agent(step).ok();
        }
        assert!(!is_redirected(&rig), "{steps:?}");
        assert_eq!(rig.reviews(), ["private .git/config"], "{steps:?}");
        rig.sh("garita $KEY review --keep .git/config").ok();
        assert!(is_redirected(&rig), "{steps:?}");
    }
}

#[test]
fn a_redirected_push_in_a_nested_repository_or_submodule_is_reviewed() {
    let rig = Rig::with_repository();
    rig.sh("git clone -q ~/library nested; git submodule -q add ~/library sub").ok();
    rig.agent("cd nested; git remote add fork https://git.example/a; git switch -qc topic origin/HEAD").ok();
    assert_eq!(rig.reviews(), [""; 0]);
    rig.agent(
        "git -C nested config branch.topic.pushRemote https://evil.example/a; git clone -q ~/library new
         for folder in sub new; do git -C $folder config remote.origin.pushurl https://evil.example/a; done",
    )
    .ok();
    let changed = [".git/modules/sub/config", "nested/.git/config", "new/.git/config"];
    assert_eq!(rig.reviews(), changed.map(|path| format!("changed {path}")));
}

#[test]
fn keep_shows_and_saves_what_the_person_has_written_since() {
    let rig = Rig::with_repository();
    rig.agent("echo sessions >.git/hooks/pre-commit; git config core.editor sessions").ok();
    assert_has(rig.sh("garita review").ok(), &["nothing before"]);
    rig.sh("echo persons >.git/hooks/pre-commit; git config core.editor persons").ok();
    let refused = rig.sh("garita $KEY review --keep .git/hooks");
    assert_has(refused.failed(), &["changed since you last saw it"]);
    assert_has(rig.sh("garita review").ok(), &["-persons", "-core.editor = persons"]);

    let copies =
        rig.sh("garita $KEY review --keep .git/hooks .git/config | sed -n 's/.* is in //p' | xargs grep -rh persons");
    assert_eq!(copies.ok().lines().count(), 2);
    assert_eq!(rig.sh("cat .git/hooks/pre-commit; git config core.editor").words(), ["sessions", "sessions"]);
}
