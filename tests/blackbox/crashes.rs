//! The daemon is killed: nothing is lost, and agents carry on after a restart.

use std::collections::HashSet;
use std::time::Duration;

use crate::rig::*;

/// Starts a stream of requests and a command that changes the vault. After `delay`, kills that command and the daemon.
fn kill_during_a_change(rig: &Rig, round: u64, delay: Duration) {
    let change = match round % 4 {
        0 => format!("echo secret-number-{round} | garita $KEY secret set deploy"),
        1 => "garita $KEY passwd --new-passphrase-file $ROOT/second".to_owned(),
        2 => format!(
            "(garita policy show; echo '# {round}') >$ROOT/next.yaml && garita $KEY policy apply --yes $ROOT/next.yaml"
        ),
        _ => "garita $KEY import --yes .env".to_owned(),
    };
    let mut requests = rig.start_agent(&format!(
        "call https://api.example/up-{round}
         call -sZ --parallel-max 4 --fail-early -d x 'https://api.example/{round}-[1-99999]' >/dev/null"
    ));
    assert_eq!(requests.line(), "200");
    let pid = rig.status()["pid"].clone();
    let command = rig.shell(&change).start();
    std::thread::sleep(delay);
    drop(command);
    // The command may have been starting a daemon of its own when it was killed.
    rig.sh(&format!("kill -KILL {pid}; garita stop")).ok();
}

#[test]
fn kills_at_random_moments_lose_no_vault_no_record_and_no_token() {
    let rig = Rig::new(FREE);
    let mut random = fastrand::Rng::with_seed(3);
    rig.write("second", "the other passphrase");
    for round in 0..trial_size(8, 200) {
        let env_file = format!("A_TOKEN=ghp_Zq81hT5vLw0Kd93mXc27Rb64Zq81hT5v{round:04}\n");
        rig.write("home/project/.env", &env_file);
        kill_during_a_change(&rig, round, Duration::from_millis(random.u64(..700)));

        // The change of passphrase may or may not have been made.
        if !rig.sh("garita $KEY unlock").status.success() {
            rig.sh("cd $ROOT; mv passphrase swap; mv second passphrase; mv swap second").ok();
        }
        let unlock = rig.sh("garita $KEY unlock");
        unlock.ok();
        assert!(!unlock.stderr.contains("WARNING"));
        rig.sh("garita stop; garita audit verify").ok();

        // Either the token is still in its file, or the file has a placeholder that the vault knows.
        rig.start_daemon();
        let env_file_now = rig.read("home/project/.env");
        if env_file_now != env_file {
            let credentials = rig.rows("garita list --json");
            assert!(credentials.iter().any(|row| env_file_now.contains(text(&row["placeholder"]))), "{env_file_now}");
        }
    }
    let logged: HashSet<String> =
        rig.activity().iter().map(|row| text(&row["action"]).replace("https://api.example", "")).collect();
    let arrived = rig.origin.requests();
    assert!(arrived.iter().all(|request| logged.contains(request)), "a request arrived that the log lacks");
    let distinct: HashSet<&String> = arrived.iter().collect();
    assert_eq!(distinct.len(), arrived.len(), "a request arrived twice");
}

#[test]
fn a_running_agent_fails_closed_and_carries_on_after_a_restart_and_a_fresh_approval() {
    let rig = Rig::new(DEPLOY);
    for mode in ["$KEY", "$KEY --unconfined"] {
        let mut agent = rig.session(mode, SHELL).start();
        assert_eq!(agent.ask("call https://api.example/"), "200");
        rig.sh(&format!("kill -KILL {}", rig.status()["pid"])).ok();
        assert_eq!(agent.ask("curl -sv https://api.example/ 2>&1 | grep -o -m1 locked"), "locked");
        rig.start_daemon();
        wait_until("the session is back", || rig.rows("garita sessions --json").len() == 1);
        agent.send("call https://api.example/\n");
        assert_eq!(rig.approve()["kind"], "session");
        assert_eq!(agent.line(), "200");
    }
}

#[test]
fn a_running_agent_comes_back_to_a_daemon_of_a_later_version() {
    let rig = Rig::new(DEPLOY);
    let mut agent = rig.start_agent(SHELL);
    assert_eq!(agent.ask("call https://api.example/"), "200");
    rig.sh("garita stop").ok();
    rig.write(
        "home/project/later_daemon.py",
        r#"
import json, pathlib, socket, sys
pathlib.Path(sys.argv[1]).unlink(missing_ok=True)
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
launcher = server.accept()[0].makefile("rw")
assert json.loads(launcher.readline()) == "status"
print(json.dumps({"done": {"state": "locked", "version": "99.0.0"}}), file=launcher, flush=True)
print(*json.loads(launcher.readline()))
"#,
    );
    let socket = rig.state().join("control.sock");
    let next_request = rig.sh(&format!("python3 later_daemon.py {}", socket.display()));
    assert_eq!(next_request.ok().trim(), "launch");
}
