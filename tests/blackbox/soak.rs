//! Mixed traffic for a long time.

use std::time::{Duration, Instant};

use crate::rig::*;

#[test]
fn a_soak_of_mixed_traffic_leaves_memory_and_descriptors_flat_and_no_secret_anywhere() {
    let rig = Rig::bare(echo);
    rig.start_daemon_under("GARITA_LOG=trace");
    rig.apply(&format!("{FREE}  query: {{hosts: [git.example, 'localhost:1'], env: QUERY, inject: 'query:key'}}\nhosts: {{allow: [other.example]}}\napprovals: {{hold: 50ms}}"));
    ["deploy", "query"].iter().for_each(|name| rig.set_secret(name, SECRET));
    let (rig, _server) = rig.with_sshd("session");
    let round = r#"exec 2>&1; export OUT=/dev/stdout; c='curl -si'; a="Authorization: Bearer $TOKEN"
        $c -H "$a" --http1.1 'https://api.example/[1-30]'; $c -H "$a" -Z 'https://api.example/[1-30]'; head -c 200000 /dev/zero | $c -H "$a" -T - https://api.example/ -o /dev/null
        $c -H "$a" -m 0.1 https://api.example/stream; $c https://other.example/; $c -H "$a" https://auth.example/; ssh -n box true
        $c "https://git.example/?key=$QUERY"; $c -d x "https://git.example/?key=$QUERY"; $c "https://localhost:1/?key=$QUERY"; true"#;
    let pid = rig.status()["pid"].clone();
    // The size of the table of descriptors is its high-water mark, and can be read of a process that is not dumpable.
    let use_after = |time: Duration| {
        let (began, mut rounds) = (Instant::now(), 0);
        while began.elapsed() < time || rounds < 3 {
            assert!(!rig.agent(round).ok().contains("0123456789abcdefXYZ"));
            rounds += 1;
        }
        let used = rig.sh(&format!("awk '/RssAnon|FDSize/ {{print $2}}' /proc/{pid}/status"));
        let used: Vec<u64> = used.words().iter().map(|figure| figure.parse().unwrap()).collect();
        println!("after {rounds} more sessions: room for {} descriptors, {} kB", used[0], used[1]);
        (used[0], used[1])
    };
    let [early, late] =
        [trial_size(1, 120), trial_size(4, 1080)].map(|seconds| use_after(Duration::from_secs(seconds)));
    assert!(late.0 <= 2 * early.0 && late.1 <= early.1 + 8000, "{early:?} grew to {late:?}");
    assert_has(rig.read("daemon.log"), &["DEBUG"]);
    rig.sh("grep -rlF -e 0123456789abcdefXYZ -e 'PRIVATE KEY' ~/.local/share/garita $ROOT/daemon.log").failed();
    rig.sh("(garita $KEY audit activity --json; garita $KEY audit sessions) | grep -F 0123456789abcdefXYZ").failed();
}
