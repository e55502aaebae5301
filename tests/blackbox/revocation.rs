//! Authority ends when it is revoked, narrowed or its session is over, and it stays ended.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::rig::*;

const ALLOWED: &str = "hosts: {allow: [other.example]}\n";
const FETCH: &str = "TOKEN=none call https://other.example/";

fn restart(rig: &Rig) {
    rig.sh("garita stop").ok();
    rig.start_daemon();
}

/// What the session hears once its launcher has handed it to the new daemon.
fn answer_after_restart(agent: &mut Job) -> String {
    wait_for("the session is back", || Some(agent.ask(FETCH)).filter(|answer| answer == "200" || answer == "revoked"))
}

#[test]
fn a_revoked_session_stays_revoked_after_a_restart_of_the_daemon() {
    let rig = Rig::new(ALLOWED);
    let mut revoked = rig.start_agent(SHELL);
    assert_eq!(revoked.ask(FETCH), "200");
    let id = rig.sh("garita sessions --json | grep -o '\"id\":\"[^\"]*' | cut -c7-").ok().to_owned();
    let mut other = rig.start_agent(SHELL);
    assert_eq!(other.ask(FETCH), "200");

    rig.sh(&format!("garita revoke {id}")).ok();
    for _ in 0..2 {
        restart(&rig);
        assert_eq!(answer_after_restart(&mut revoked), "revoked");
        assert_eq!(answer_after_restart(&mut other), "200");
    }
    let revocations = rig.state().join("revoked");
    assert_eq!(revocations.read_dir().unwrap().count(), 1);
    revoked.ask("echo leaving; exit");
    wait_until("the record of the revocation is gone", || revocations.read_dir().unwrap().count() == 0);
}

#[test]
fn revoking_all_covers_a_session_that_has_not_yet_come_back_to_a_new_daemon() {
    let rig = Rig::new(ALLOWED);
    let mut agent = rig.start_agent(SHELL);
    assert_eq!(agent.ask(FETCH), "200");
    agent.signal(rustix::process::Signal::STOP);
    restart(&rig);
    assert_eq!(rig.sh("garita sessions --json").ok(), "");
    rig.sh("garita revoke --all").ok();
    agent.signal(rustix::process::Signal::CONT);
    assert_eq!(answer_after_restart(&mut agent), "revoked");
    assert_eq!(rig.agent(FETCH).ok(), "200");
}

#[test]
fn a_shell_that_was_revoked_cannot_use_the_daemons_own_port_after_a_restart() {
    let rig = Rig::new(ALLOWED);
    let mut shell = rig.shell(&format!("exec setsid bash -c '{SHELL}'")).start();
    let fetch = "eval \"$(garita env 2>/dev/null)\"; curl -s -o /dev/null -w '%{http_code}\\n' https://other.example/";
    assert_eq!(shell.ask(fetch), "200");
    restart(&rig);
    assert_eq!(shell.ask(fetch), "200");
    rig.sh("garita revoke --all").ok();
    restart(&rig);
    assert_eq!(shell.ask(fetch), "403");
}

#[test]
fn a_token_request_that_is_still_connecting_is_not_sent_after_a_revocation() {
    for is_revoked in [false, true] {
        let rig = Rig::bare(|_| reply(200, &[], r#"{"access_token": "a-minted-token"}"#));
        let slow = TcpListener::bind("127.0.0.1:0").unwrap();
        let policy = format!(
            "credentials:
               deploy: {{hosts: api.example, env: TOKEN, mint: {{kind: oauth_refresh, token_url: 'https://auth.example/token'}}}}
upstream:
  ca_files: [origin-ca.pem]
  connect_to: {{api.example: '127.0.0.1:$PORT', auth.example: '{}'}}\n",
            slow.local_addr().unwrap()
        );
        let rig = rig.with_policy(&policy);
        let job = rig.start_agent("call https://api.example/");
        let (from_garita, _) = slow.accept().unwrap();
        if is_revoked {
            rig.sh("garita revoke --all").ok();
        }
        relay(from_garita, rig.origin.port, if is_revoked { usize::MAX } else { 0 });
        assert_eq!(job.finish().ok(), if is_revoked { "revoked" } else { "200" });
        assert_eq!(rig.origin.requests().contains(&"POST /token".into()), !is_revoked);
    }
}

/// Joins a connection to a port. It returns once the connection has ended, or has sent more than `wait_for` bytes.
fn relay(mut client: TcpStream, port: u16, wait_for: usize) {
    let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut from_server = server.try_clone().unwrap();
    let mut to_client = client.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut from_server, &mut to_client));
    let mut buffer = [0; 4096];
    let mut sent = 0;
    while sent <= wait_for {
        let Ok(length @ 1..) = client.read(&mut buffer) else { return };
        server.write_all(&buffer[..length]).unwrap();
        sent += length;
    }
    std::thread::spawn(move || std::io::copy(&mut client, &mut server));
}

#[test]
fn a_push_over_ssh_is_cut_when_the_policy_narrows_under_it() {
    for (approve_later, lands) in [("session", true), ("call", false)] {
        let (rig, server) = Rig::new("").with_sshd("session");

        rig.sh("git init -q; git commit -qm a --allow-empty; git init -q --bare $ROOT/app.git").ok();
        rig.write("home/project/slow-ssh", SLOW_SSH);
        let mut job =
            rig.start_agent("GIT_SSH_COMMAND='python3 slow-ssh' git push -q box:$ROOT/app.git HEAD:refs/heads/x");
        wait_until("the push is admitted", || rig.activity().len() == 2);

        let account = server.account();
        rig.apply(&format!("credentials: {{box: {{ssh: '{account}', approve: {approve_later}}}}} # changed\n"));
        rig.write("home/project/go", "");
        wait_until("the push ends", || job.has_ended());
        assert_eq!(rig.has("app.git/refs/heads/x"), lands);
        wait_until("both rows have a result", || rig.results() == [if lands { "0" } else { "policy" }; 2]);
        assert!(rig.activity().iter().all(|row| row["sent"] == true));
    }
}

/// Stands in for `ssh`, and holds back everything from the pack on until the file `go` exists.
const SLOW_SSH: &str = "
import os, subprocess, sys, time
ssh = subprocess.Popen(['ssh', *sys.argv[1:]], stdin=subprocess.PIPE, bufsize=0)
os.close(1)
while '-G' not in sys.argv and (data := os.read(0, 65536)):
    commands, pack, rest = data.partition(b'PACK')
    ssh.stdin.write(commands)
    while pack and not os.path.exists('go'):
        time.sleep(0.02)
    ssh.stdin.write(pack + rest)
ssh.stdin.close()
sys.exit(ssh.wait())
";

#[test]
fn a_tunnel_that_ends_with_its_session_is_closed_and_only_a_revoked_one_is_revoked() {
    let rig = Rig::new(ALLOWED);
    // Unconfined, the client outlives the session's process, so the end of the session is what cuts the tunnel.
    let script = "curl -sN https://other.example/stream >ticks 2>&1 </dev/null &
        until [ -s ticks ]; do sleep 0.02; done";
    rig.session("$KEY --unconfined", script).finish().ok();
    wait_until("the tunnel is closed", || rig.results() == ["closed"]);

    let mut job = rig.start_agent("curl -sN https://other.example/stream");
    assert_eq!(job.line(), "tick");
    rig.sh("garita revoke --all").ok();
    wait_until("the tunnel is revoked", || rig.results() == ["closed", "revoked"]);
}
