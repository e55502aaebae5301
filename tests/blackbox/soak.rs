//! Mixed traffic for a long time.

use std::time::{Duration, Instant};

use crate::rig::*;

/// The part of `SECRET` that no encoding for a URL changes.
const SECRET_TAIL: &str = "0123456789abcdefXYZ";

/// One session's work: reads, an upload, a cut stream, a tunnel, SSH, refusals, a card, and a host that is down.
const MIXED_TRAFFIC: &str = r#"exec 2>&1
    bearer="Authorization: Bearer $TOKEN"
    curl -si -H "$bearer" --http1.1 'https://api.example/[1-30]'
    curl -si -H "$bearer" -Z 'https://api.example/[1-30]'
    head -c 200000 /dev/zero | curl -si -H "$bearer" -T - https://api.example/ -o /dev/null
    curl -si -H "$bearer" -m 0.1 https://api.example/stream
    curl -si https://other.example/
    curl -si -H "$bearer" https://auth.example/
    ssh -n box true
    curl -si "https://git.example/?key=$QUERY"
    curl -si -d x "https://git.example/?key=$QUERY"
    curl -si "https://localhost:1/?key=$QUERY"
    true"#;

#[derive(Debug)]
struct Usage {
    /// The size of the table of descriptors, which never shrinks. Unlike their number, it can be read for a process
    /// that is not dumpable.
    descriptor_slots: u64,
    memory_kilobytes: u64,
}

/// Runs sessions for this long, and three at least. Returns what the daemon uses afterwards.
fn usage_after(rig: &Rig, duration: Duration) -> Usage {
    let deadline = Instant::now() + duration;
    let mut sessions = 0;
    while Instant::now() < deadline || sessions < 3 {
        let output = rig.agent(MIXED_TRAFFIC);
        assert_has(output.ok(), &[&mask()]);
        assert!(!output.ok().contains(SECRET_TAIL));
        sessions += 1;
    }
    let pid = rig.status()["pid"].clone();
    let read = |field: &str| rig.sh(&format!("awk '/{field}/ {{print $2}}' /proc/{pid}/status")).ok().parse().unwrap();
    let usage = Usage { descriptor_slots: read("FDSize"), memory_kilobytes: read("RssAnon") };
    println!("after {sessions} more sessions: {usage:?}");
    usage
}

#[test]
fn a_soak_of_mixed_traffic_leaves_memory_and_descriptors_flat_and_no_secret_anywhere() {
    let rig = Rig::bare(echo);
    rig.start_daemon_under("GARITA_LOG=trace");
    rig.apply(
        "credentials:
  deploy: {hosts: [api.example], env: TOKEN, approve: session}
  query: {hosts: [git.example, 'localhost:1'], env: QUERY, inject: 'query:key'}
hosts: {allow: [other.example]}
approvals: {hold: 50ms}",
    );
    rig.set_secret("deploy", SECRET);
    rig.set_secret("query", SECRET);
    let (rig, _server) = rig.with_sshd("session");

    let early = usage_after(&rig, Duration::from_secs(trial_size(1, 120)));
    let late = usage_after(&rig, Duration::from_secs(trial_size(4, 1080)));
    assert!(late.descriptor_slots <= 2 * early.descriptor_slots, "{early:?} grew to {late:?}");
    assert!(late.memory_kilobytes <= early.memory_kilobytes + 8000, "{early:?} grew to {late:?}");

    assert_has(rig.read("daemon.log"), &["DEBUG"]);
    // The planted file shows that the search works.
    rig.write("home/.local/share/garita/planted", SECRET);
    let found = rig.sh(&format!("grep -rlF -e {SECRET_TAIL} -e 'PRIVATE KEY' ~/.local/share/garita $ROOT/daemon.log"));
    assert_eq!(found.stdout.trim(), rig.state().join("planted").to_str().unwrap());
    let log = rig.sh("garita $KEY audit activity --json && garita $KEY audit sessions");
    assert_has(log.ok(), &["https://git.example/?key="]);
    assert!(!log.ok().contains(SECRET_TAIL));
}
