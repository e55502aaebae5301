//! Programs outside replace the files that a session has mounts on, as fast as they like.

use crate::rig::*;

/// The session has a hidden file in its project.
fn with_hidden_file() -> Rig {
    let rig = Rig::new(&format!("{DEPLOY}sandbox: {{hidden: [~/project/keys/token]}}"));
    rig.sh("set -e; git init -q; git commit -qm first --allow-empty; mkdir keys; echo secret >keys/token").ok();
    rig
}

const VIEW: &str = "echo $(readlink .git/config) $(cat keys/token 2>/dev/null) $(grep -c . /proc/self/mountinfo)";

#[test]
fn a_session_outlasts_any_number_of_replacements_with_the_same_mounts() {
    let rig = with_hidden_file();
    let mut agent = rig.start_agent(SHELL);
    let at_launch = agent.ask(VIEW);
    assert!(at_launch.starts_with("garita-session/config ") && !at_launch.contains("secret"), "{at_launch}");
    rig.sh(r#"python3 -c '
import os, random, shutil, time
random.seed(1)
end = time.time() + 3
while time.time() < end:
    path = random.choice([".git/config", "keys/token"])
    for _ in range(random.randint(1, 4)):
        shutil.copy(path, path + ".new")
        os.rename(path + ".new", path)
        time.sleep(random.random() / 5000)
    if random.random() < 0.1:
        os.rename(".git/hooks", ".git/old")
        os.mkdir(".git/hooks")
        shutil.rmtree(".git/old")
'"#)
        .ok();
    wait_until("the mounts are as at launch", || agent.ask(VIEW) == at_launch);
    agent.finish().ok();
}

#[test]
fn a_file_that_is_replaced_and_put_back_is_covered_again() {
    let rig = with_hidden_file();
    let mut agent = rig.start_agent(SHELL);
    let at_launch = agent.ask(VIEW);
    rig.sh(r#"python3 -c '
import os, shutil
for path in [".git/config", "keys/token"] * 20:
    os.link(path, path + ".old")
    shutil.copy(path, path + ".new")
    os.rename(path + ".new", path)
    os.rename(path + ".old", path)
'"#)
        .ok();
    wait_until("the mounts are as at launch", || agent.ask(VIEW) == at_launch);
    agent.finish().ok();
}

#[test]
fn run_says_why_it_ends_a_session_whose_hidden_file_cannot_be_covered() {
    let rig = with_hidden_file();
    let mut agent = rig.start_agent("echo ready; sleep 20");
    assert_eq!(agent.line(), "ready");
    rig.sh("mkdir moved; echo secret >moved/token; mv keys old; ln -s moved keys").ok();
    let stderr = agent.finish().stderr;
    assert!(
        stderr.contains("could no longer be confined: cannot mount over") && stderr.contains("keys/token"),
        "{stderr}"
    );
}

#[test]
fn a_sessions_settings_outlast_a_save_for_which_git_has_read_the_real_file() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git config core.hooksPath .githooks; echo");
    rig.wait_for_reviews(&["private .git/config"]);
    rig.sh("git config user.name Outside; cp .git/config real; cp real again").ok();
    rig.sh("git config -f real user.email inside@example.com; git config -f again core.pager cat").ok();
    // These are git's own steps when the mount falls away after it has followed the link.
    let save = |file: &str| format!("until (set -C; cat {file} >$copy.lock); do :; done; mv $copy.lock $copy");
    agent.ask("copy=.git/garita-session/config; git config -f $copy commit.template message; echo");
    agent.ask(&format!("{}; echo", save("real")));
    agent.ask(&format!("{}; echo", save("again")));
    let settings =
        "echo $(for key in core.hooksPath commit.template user.name user.email core.pager; do git config $key; done)";
    wait_until("nothing is lost", || agent.ask(settings) == ".githooks message Outside inside@example.com cat");
    agent.ask("rm $copy; echo");
    wait_until("a removed copy is back", || agent.ask(settings) == ".githooks message Outside inside@example.com cat");
    agent.finish().ok();
    assert_eq!(rig.reviews(), ["private .git/config"]);
}

#[test]
fn a_section_that_git_adds_in_the_middle_of_a_line_breaks_no_setting() {
    let rig = Rig::with_repository();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("copy=.git/garita-session/config; git config core.hooksPath .githooks; echo");
    rig.wait_for_reviews(&["private .git/config"]);
    // This is what git saves if it finds the place in the real file, and takes the text from the copy.
    agent.ask(r"sed 's/githooks/git\n[core]\n\tpager = cat\nhooks/' $copy >$copy.new; mv $copy.new $copy; echo");
    let settings = "echo $(git config core.hooksPath) $(git config core.pager) $(git config core.hooks)";
    wait_until("the line is whole", || agent.ask(settings) == ".githooks cat");
    // The other way round, the place can lie beyond the end of the text.
    agent.ask(r"printf '[core]\n\0\0\n[pull]\n\tff = only\n' >$copy.new; mv $copy.new $copy; echo");
    let settings = format!("{settings} $(git config pull.ff)");
    wait_until("the new section is saved", || agent.ask(&settings) == ".githooks cat only");
    agent.finish().ok();
}

#[test]
fn a_setting_that_waits_for_review_outlasts_git_writing_on_both_sides_at_once() {
    let rig = Rig::with_repository();
    rig.sh("for n in $(seq 10); do git config branch.old$n.description x; done").ok();
    let mut agent = rig.start_agent(SHELL);
    agent.ask("git config core.hooksPath .githooks; echo");
    let write = |side: &str| {
        let set = format!("until git config branch.{side}$n.description x 2>/dev/null; do :; done");
        format!("RANDOM=1; for n in $(seq 150); do {set}; sleep 0.00$((RANDOM % 9)); done")
    };
    let outside = rig.shell(&write("out")).start();
    agent.ask(&format!("{}; echo", write("in")));
    outside.finish().ok();
    wait_until("the setting is in force", || agent.ask("echo $(git config core.hooksPath)") == ".githooks");
    agent.finish().ok();
    assert_has(rig.sh("garita review --json").ok(), &[".git/config", "private"]);
    assert_eq!(rig.agent("git config core.hooksPath").ok().trim(), ".githooks");
}
