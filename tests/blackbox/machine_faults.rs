//! A full disk, no descriptors left, and a clock that jumps.

use crate::rig::*;

/// Returns a shell in a mount namespace where the state folder is on a 3 MB disk. In that shell, `ask COMMAND` runs a
/// command in an approved session, and prints its line of output.
fn start_agent_on_small_disk(rig: &Rig) -> Job {
    rig.write("policy.yaml", rig.complete(DEPLOY));
    rig.write("home/project/agent.sh", format!("{CALL}\n{SHELL}"));
    let script = format!(
        r#"mkdir $ROOT/disk
        mount -t tmpfs -o size=3m none $ROOT/disk
        export GARITA_HOME=$ROOT/disk/state
        trap 'garita stop' EXIT
        garita $KEY policy apply --yes $ROOT/policy.yaml >&2
        echo {SECRET} | garita $KEY secret set deploy >&2

        coproc garita $KEY run -- bash agent.sh
        ask() {{
            echo "$1" >&${{COPROC[1]}}
            read -ru ${{COPROC[0]}} answer
            echo $answer
        }}
        {SHELL}"#
    );
    rig.shell("exec unshare -Urm bash -c \"$1\"").args(["bash", &script]).start()
}

#[test]
fn with_a_full_disk_nothing_is_sent_and_deny_revoke_and_lock_still_work() {
    let rig = Rig::idle();
    let mut machine = start_agent_on_small_disk(&rig);
    machine.ask("ask 'call https://api.example/write -d x >/tmp/write & echo'");
    wait_until("its card is open", || machine.ask("garita pending | grep -c POST") != "0");
    machine.ask("cat /dev/zero >$ROOT/disk/filler 2>/dev/null; echo");

    // The log's last page still has room for some records.
    let mut passed = 0;
    while machine.ask("ask 'call https://api.example/'") == "200" {
        passed += 1;
    }
    assert_eq!(machine.ask("ask 'call https://api.example/'"), "audit_unavailable");
    assert_eq!(rig.origin.seen().len(), passed);
    assert_has(machine.ask("echo another-secret | garita $KEY secret set deploy 2>&1"), &["disk is full"]);
    assert_eq!(machine.ask("garita deny $(garita pending --json | cut -d'\"' -f4)"), "Denied.");
    assert_eq!(machine.ask("garita revoke --all"), "Revoked 1 session.");
    assert_eq!(machine.ask("garita lock"), "Locked.");

    machine.ask("rm $ROOT/disk/filler; garita $KEY unlock");
    assert_eq!(
        machine.ask("garita $KEY audit sessions | grep -cE ' (denied|revoked|locked) '"),
        "3",
        "they are logged once there is room"
    );
    assert_has(machine.ask("garita audit verify"), &["is whole"]);

    machine.ask("garita stop >&2; until mount -o remount,ro,bind $ROOT/disk; do sleep 0.05; done; echo");
    assert_has(machine.ask("garita $KEY unlock 2>&1"), &["Read-only file system"]);
    machine.finish();
}

#[test]
fn with_no_descriptor_left_the_daemon_can_still_be_locked_and_then_recovers() {
    let rig = Rig::idle();
    rig.start_daemon_under("ulimit -n 200;");
    rig.apply(DEPLOY);
    rig.set_secret("deploy", SECRET);
    let mut hog = rig.start_agent(
        r"for i in $(seq 400); do exec {fd}<>/dev/tcp/${GARITA_PROXY/:/\/}; done
          sleep 0.5
          echo held
          read",
    );
    hog.line();
    assert_eq!(rig.sh("garita lock").ok(), "Locked.");
    assert_eq!(rig.agent("call https://api.example/").ok(), "200", "another session is served meanwhile");
}

#[test]
fn a_clock_that_jumps_neither_breaks_tls_nor_revives_an_approval() {
    let rig = Rig::idle();
    rig.write("offset", "+0");
    let library = "$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)";
    rig.start_daemon_under(&format!(
        "LD_PRELOAD={library} FAKETIME_TIMESTAMP_FILE=$ROOT/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1"
    ));
    rig.apply(&format!("{DEPLOY}approvals: {{hold: 200ms}}"));
    rig.set_secret("deploy", SECRET);
    let mut agent = rig.start_agent(SHELL);
    assert_eq!(agent.ask("call https://api.example/ -d x"), "approval_timeout");
    rig.approve();
    // The approval survives the first jump and is spent. The jump back does not bring it back.
    for (offset, write_result) in [("+400d", "200"), ("-12h", "approval_timeout")] {
        rig.write("offset", offset);
        let call = |arguments: &str| {
            format!("faketime -f {offset} bash -c \"$(declare -f call); call https://api.example/ {arguments}\"")
        };
        assert_eq!(agent.ask(&call("")), "200");
        assert_eq!(agent.ask(&call("-d x")), write_result);
    }
    let next_year = rig.sh("date -d '399 days' +%F");
    assert!(rig.activity().iter().any(|row| text(&row["time"]) > next_year.ok()), "the daemon's clock did jump");
    rig.sh("garita audit verify").ok();
}
