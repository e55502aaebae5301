//! The daemon checks a launcher's claim that its process is confined.

use crate::rig::*;

#[test]
fn a_claim_of_confinement_is_refused_if_any_wall_is_missing() {
    let rig = Rig::new(DEPLOY);
    rig.add_client("false_launcher.py");
    let launch_without = |wall: &str| {
        let socket = format!("$(find {} -type s)", rig.state().display());
        rig.sh(&format!("{TOOLS}/bin/python false_launcher.py {socket} {wall}")).ok().to_owned()
    };
    let mut rows = vec![
        ("everything", "no user namespace"),
        ("mount", "no mount namespace"),
        ("PID", "no PID namespace"),
        ("network", "no network namespace"),
        ("IPC", "no IPC namespace"),
        ("listener", "the listener does not belong"),
        ("netlink", "the netlink socket does not belong"),
        ("isolation", "has a way out"),
        ("no_new_privs", "can still gain privileges"),
        ("hiding", "can reach Garita's control socket"),
    ];
    // In a container that has a filter of its own, no process can be without one.
    if std::fs::read_to_string("/proc/self/status").unwrap().contains("Seccomp:\t0") {
        rows.push(("seccomp", "not filtered"));
    }
    for (wall, reason) in rows {
        assert_has(launch_without(wall), &["not_confined", reason]);
    }
    let sessions_started = || rig.sh("garita $KEY audit sessions").ok().matches("session_started").count();
    assert_eq!(sessions_started(), 0);

    assert_has(launch_without("nothing"), &["done"]);
    assert_eq!(sessions_started(), 1);
}

#[test]
fn an_agent_that_forbids_inspection_is_still_confined_to_the_next_daemon() {
    let rig = Rig::new(DEPLOY);
    let not_dumpable = "import ctypes; print(ctypes.CDLL(None).prctl(4, 0, 0, 0, 0), flush=True); input()";
    let mut agent = rig.start_agent(&format!("exec {TOOLS}/bin/python -c '{not_dumpable}'"));
    assert_eq!(agent.line(), "0");
    rig.sh("garita stop").ok();
    rig.start_daemon();
    let session = wait_for("the session is registered again", || rig.rows("garita sessions --json").pop());
    assert_eq!(session["confined"], true);
}
