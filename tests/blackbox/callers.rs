//! Who is calling: sessions by process, and trust by code.

use std::os::unix::process::CommandExt;

use crate::rig::*;

/// A client that hides its descriptors from other processes. It prints the status, or the refusal's code.
const HIDDEN_CLIENT: &str = r#"
import ctypes, urllib.error, urllib.request
PR_SET_DUMPABLE = 4
ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
try:
    print(urllib.request.urlopen("http://api.example/").status)
except urllib.error.HTTPError as error:
    print(error.headers["garita-error"])
"#;

/// A shell that leads a terminal session of its own and has run `garita env`.
fn env_shell(rig: &Rig, program: &str) -> Job {
    let script = format!("{CALL}\neval \"$(garita env)\"; {SHELL}");
    rig.shell(&format!("exec setsid -w {program} -c \"$1\"")).args(["bash", &script]).start()
}

#[test]
fn under_env_a_terminal_session_is_approved_once_and_another_asks_again() {
    let rig = Rig::new(DEPLOY);
    let mut first = env_shell(&rig, "bash");
    let mut second = env_shell(&rig, "bash");
    first.send("call https://api.example/\n");
    let card = rig.approve();
    assert_has(text(&card["caller"]), &["/usr/bin/bash", "via curl"]);
    assert_eq!(card["kind"], "session");
    assert_eq!(card["confined"], false);
    assert_eq!(first.line(), "200");
    assert_eq!(first.ask("(call https://api.example/)"), "200");

    second.send("call https://api.example/\n");
    assert_ne!(rig.deny()["session"], card["session"]);
    assert_eq!(second.line(), "denied");
    assert_eq!(second.ask("call https://api.example/b"), "denied");
    assert_eq!(rig.cards_raised(), ["the session"; 2]);

    first.finish();
    wait_until("the session ends with its process", || rig.rows("garita sessions --json").len() == 1);
}

#[test]
fn a_bare_proxy_variable_is_enough_to_be_identified() {
    let rig = Rig::new(DEPLOY);
    let proxy = text(&rig.status()["proxy"]).to_owned();
    let script = "exec setsid -w curl -sSk -o /dev/null -w '%{http_code}' https://api.example/";
    let job = rig.shell(script).env("HTTPS_PROXY", format!("http://{proxy}")).start();
    assert_has(text(&rig.approve()["caller"]), &["/usr/bin/curl"]);
    assert_eq!(job.finish().ok(), "200");
}

#[test]
fn a_known_agent_is_a_session_of_its_own_and_inherits_nothing_from_its_shell() {
    let rig = Rig::new(DEPLOY);
    rig.write("claude", format!("#!/bin/bash\n{CALL}\ncall https://api.example/\n"));
    let mut shell = env_shell(&rig, "bash");
    shell.send("call https://api.example/; bash $ROOT/claude\n");
    let shell_card = rig.approve();
    assert_eq!(shell.line(), "200");
    let agent_card = rig.card();
    assert_has(text(&agent_card["caller"]), &["Claude Code at", "/claude"]);
    assert_ne!(agent_card["session"], shell_card["session"]);
}

#[test]
fn a_process_that_leaves_the_tree_inherits_no_approval() {
    let rig = Rig::new(DEPLOY);
    // The inner process calls only once its parent has ended.
    let orphan = "(p=$BASHPID; (while [ -e /proc/$p ]; do sleep 0.02; done; call https://api.example/) &)";
    let mut shell = env_shell(&rig, "bash");
    shell.send("call https://api.example/\n");
    rig.approve();
    assert_eq!(shell.line(), "200");
    shell.send(&format!("{orphan}\n"));
    assert_eq!(rig.deny()["kind"], "session");
    assert_eq!(shell.line(), "denied");

    let mut run = rig.session("$KEY --unconfined", SHELL).start();
    assert_eq!(run.ask("call https://api.example/"), "200");
    assert_eq!(run.ask(orphan), "unidentified");
    let session_proxy = run.ask("echo $HTTPS_PROXY");
    let stranger = rig.sh(&format!("call -k -x {session_proxy} https://api.example/"));
    assert_eq!(stranger.ok(), "unidentified");
}

#[test]
fn trust_follows_the_code_and_not_its_name() {
    let rig = Rig::new(DEPLOY);
    rig.sh("set -e; cd $ROOT
        cp /bin/bash tool
        cp /bin/bash signed
        echo 1 >>signed
        ssh-keygen -q -t ed25519 -N '' -f key
        ssh-keygen -q -Y sign -n garita -f key signed")
        .ok();
    let digest = rig.sh("sha256sum $ROOT/tool").words()[0].to_owned();
    let signer = rig.read("key.pub").trim().to_owned();
    rig.apply(&format!("{DEPLOY}callers:\n  trusted: [{{sha256: {digest}}}, {{signer: '{signer}'}}]"));
    for (program, signature) in [("$ROOT/tool", "pinned"), ("$ROOT/signed", "signed")] {
        let mut shell = env_shell(&rig, program);
        assert_eq!(shell.ask("call https://api.example/"), "200");
        shell.send("call https://api.example/ -d x\n");
        assert_eq!(rig.deny()["signature"], signature, "trust skips the session's card, and no other");
        shell.finish();

        rig.sh(&format!("echo x >>{program}")).ok();
        let mut altered = env_shell(&rig, program);
        altered.send("call https://api.example/\n");
        assert_eq!(rig.deny()["signature"], "unsigned");
    }
    // A pinned interpreter does not vouch for its scripts.
    rig.write("script", format!("{CALL}\ncall https://api.example/\n"));
    let job = rig.shell("eval \"$(garita env)\"; exec setsid -w bash $ROOT/script").start();
    rig.deny();
    assert_eq!(job.finish().ok(), "denied");
    rig.apply(&format!("{DEPLOY}callers: {{unsigned: deny}}"));
    assert_eq!(rig.agent("call https://api.example/").ok(), "policy");
}

#[test]
fn a_program_that_has_changed_since_its_approval_is_flagged() {
    let rig = Rig::new(DEPLOY);
    for (comment, changed) in [("one", false), ("one", false), ("two", true)] {
        rig.write("home/project/agent.sh", format!("# {comment}\n{CALL}\ncall https://api.example/\n"));
        let job = rig.shell("garita run -- bash agent.sh").start();
        assert_eq!(rig.approve()["changed"], changed);
        assert_eq!(job.finish().ok(), "200");
    }
}

#[test]
fn another_users_process_is_refused() {
    const NOBODY: u32 = 65534;
    let rig = Rig::new("hosts: {other: allow}");
    let curl = format!("curl -sSki -x {} https://api.example/", text(&rig.status()["proxy"]));
    let output = if rustix::process::geteuid().is_root() {
        rig.shell(&curl).uid(NOBODY).gid(NOBODY).current_dir("/").finish()
    } else {
        rig.sh(&format!("sudo -n -u nobody {curl}"))
    };
    assert_has(output.ok(), &["garita-error: unidentified", "another user"]);

    assert_has(rig.sh(&curl).ok(), &["x-echo"]);
    assert_eq!(rig.origin.connections(), 1, "only the user's own curl got through");
}

#[test]
fn a_closed_or_hidden_peer_is_not_taken_for_anyone() {
    // As root too where that is possible, since a closed socket reports user 0.
    let own_user = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    for user in [*USER, own_user] {
        let rig = Rig::bare_as(user, |_| reply(200, &[], "")).with_policy("hosts: {other: allow}");
        let status = rig.status();
        let pid = &status["pid"];
        let proxy = text(&status["proxy"]);
        // The daemon is paused, so the client has gone by the time that its request is read.
        rig.sh(&format!(
            r"kill -STOP {pid}
              printf 'GET http://api.example/ HTTP/1.1\r\n\r\n' >/dev/tcp/{}
              kill -CONT {pid}",
            proxy.replace(':', "/")
        ))
        .ok();
        assert_eq!(rig.sh(&format!("TOKEN=none call -x {proxy} http://api.example/last")).ok(), "200");
        assert_eq!(rig.origin.requests(), ["GET /last"]);
    }

    let rig = Rig::new("hosts: {other: allow}");
    rig.write("home/project/hidden.py", HIDDEN_CLIENT);
    assert_eq!(rig.session("--unconfined", "python hidden.py").finish().ok(), "unidentified");
    assert_eq!(rig.agent("python hidden.py").ok(), "200", "a confined session's listener is proof enough");
}
