//! The daemon is killed: nothing is lost, and agents carry on after a restart.

use std::collections::HashSet;

use crate::rig::*;

#[test]
fn kills_at_random_moments_lose_no_vault_no_record_and_no_token() {
    let (rig, mut random) = (Rig::new(FREE), fastrand::Rng::with_seed(3));
    rig.write("second", "the other passphrase");
    for round in 0..trial_size(8, 200) {
        let token = format!("ghp_Zq81hT5vLw0Kd93mXc27Rb64Zq81hT5v{round:04}");
        rig.write("home/project/.env", format!("A_TOKEN={token}\n"));
        let change = [
            format!("echo secret-number-{round} | garita $KEY secret set deploy"),
            "garita $KEY passwd --new-passphrase-file $ROOT/second".into(),
            format!(
                "(garita policy show; echo '# {round}') >$ROOT/next.yaml && garita $KEY policy apply --yes $ROOT/next.yaml"
            ),
            "garita $KEY import --yes .env".into(),
        ];
        let mut load = rig.start_agent(&format!("call https://api.example/up-{round}; call -sZ --parallel-max 4 --fail-early -d x 'https://api.example/{round}-[1-99999]' >/dev/null"));
        assert_eq!(load.line(), "200");
        let (pid, changing) = (rig.status()["pid"].clone(), rig.shell(&change[round as usize % 4]).start());
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..700)));
        drop(changing);
        // The command may have been starting a daemon of its own when it was killed.
        rig.sh(&format!("kill -KILL {pid}; garita stop")).ok();
        drop(load);

        if !rig.sh("garita $KEY unlock").status.success() {
            rig.sh("cd $ROOT; mv passphrase swap; mv second passphrase; mv swap second").ok();
        }
        assert!(!rig.sh("garita $KEY unlock").stderr.contains("WARNING"));
        rig.sh("garita stop; garita audit verify").ok();
        rig.start_daemon();
        let left = rig.read("home/project/.env");
        let is_sealed = || rig.rows("garita list --json").iter().any(|row| left.contains(text(&row["placeholder"])));
        assert!(left == format!("A_TOKEN={token}\n") || is_sealed(), "{left}");
    }
    let logged: HashSet<String> =
        rig.activity().iter().map(|row| text(&row["action"]).replace("https://api.example", "")).collect();
    let arrived = rig.origin.requests();
    assert!(arrived.iter().all(|request| logged.contains(request)), "a request arrived that the log lacks");
    assert_eq!(arrived.iter().collect::<HashSet<_>>().len(), arrived.len(), "a request arrived twice");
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
