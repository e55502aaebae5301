//! The audit log, through the commands.

use std::fs;

use sha2::{Digest, Sha256};

use crate::rig::*;

#[test]
fn the_drill_passes_and_its_steps_are_in_the_activity_view_in_order() {
    let rig = Rig::bare(|_| reply(200, &[], ""));
    let output = rig.sh("garita drill");
    let (story, log) = output.ok().split_once("Verify the log").unwrap();
    let results: Vec<&str> = log
        .lines()
        .filter(|line| line.contains("drill.example"))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert_eq!(results, ["200", "200", "wrong_host", "denied", "200", "denied", "0", "denied", "revoked"]);
    assert_has(story, &[", confined", "ALREADY approved"]);
    assert_has(log, &["It holds the expected head", "The drill passed"]);
    assert!(!rig.state().exists());
}

#[test]
fn the_views_say_who_did_what_under_which_approval() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent(
        "call 'https://api.example/a?page=2&access_token=abc'; call https://api.example/b -d private=words",
    );
    let card = rig.approve();
    job.finish().ok();
    let [read, write] = &rig.activity()[..] else { panic!("two rows are expected") };
    assert_eq!(read["action"], "GET https://api.example/a?page=2&access_token=***");
    assert_eq!(read["result"], 200);
    assert_eq!(read["session_approved"], true);
    assert_eq!(read["credential"], "deploy");
    assert_eq!(write["approval"], card["id"]);
    assert_eq!(write["session"], card["session"]);
    assert_eq!(write["body_sha256"], hex::encode(Sha256::digest("private=words")));
    assert!(!write.to_string().contains("words"));
    let events = rig.rows("garita $KEY audit sessions --json");
    let own: Vec<&str> =
        events.iter().filter(|row| row["session"] == card["session"]).map(|row| text(&row["event"])).collect();
    assert_eq!(own, ["session_started", "approved", "session_identified", "asked", "approved", "session_ended"]);
    assert_has(rig.sh("garita audit activity").failed(), &["takes the passphrase"]);
}

#[test]
fn an_intent_is_in_the_file_before_its_request_arrives() {
    let rig = Rig::serving(DEPLOY, |seen| {
        if let Some(pid) = seen.query.parse().ok().and_then(rustix::process::Pid::from_raw) {
            rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
        }
        reply(200, &[], "")
    });
    // On a warm connection, and several times, or the timed sync could happen to come first.
    for round in 1..=3 {
        rig.agent(&format!("call https://api.example/ https://api.example/?{}", rig.status()["pid"]));
        rig.start_daemon();
        assert_eq!(rig.results(), ["200", "unknown"].repeat(round));
    }
    rig.sh("garita audit verify").ok();
}

/// Follows `docs/formats.md`: 8 bytes of header that give the body's length, the body, and 32 bytes of link.
pub fn split_into_records(mut file: &[u8]) -> Vec<&[u8]> {
    let mut records = Vec::new();
    while let [_kind, high, middle, low, ..] = *file {
        let body_length = u32::from_be_bytes([0, high, middle, low]) as usize;
        let (record, rest) = file.split_at(8 + body_length + 32);
        records.push(record);
        file = rest;
    }
    records
}

#[test]
fn verify_needs_no_key_and_no_daemon_and_finds_each_kind_of_tampering() {
    let rig = Rig::new(DEPLOY);
    let output = rig.agent("call https://api.example/");
    let shown = output.stderr.split_whitespace().last().unwrap();
    rig.sh("garita stop; cp -r ~/.local/share/garita/audit $ROOT/copy").ok();
    let verify =
        format!("GARITA_HOME=/nowhere garita audit verify $ROOT/copy --expect {}", rig.sh("garita audit head").ok());
    assert_has(rig.sh(&verify).ok(), &["whole", "all signed"]);
    assert_has(rig.sh("garita audit verify").ok(), &["unanchored"]);
    rig.sh(&format!("garita audit verify --expect {shown}")).ok();

    let file = fs::read_dir(rig.root.join("copy")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&file).unwrap();
    let records = split_into_records(&whole);
    let fifth_record = records[..4].concat().len();
    let mut flipped = whole.clone();
    flipped[fifth_record + 20] ^= 4;
    let mut swapped = records.clone();
    swapped.swap(4, 5);
    let mut removed = records.clone();
    removed.remove(4);
    let cut = whole[..fifth_record].to_vec();
    let torn = whole[..fifth_record + 9].to_vec();
    for tampered in [flipped, swapped.concat(), removed.concat(), cut, torn] {
        fs::write(&file, tampered).unwrap();
        let verdict = rig.sh(&verify);
        assert_eq!(verdict.status.code(), Some(1));
        assert_has(&verdict.stdout, &["record 5 is bad"]);
    }
    assert_eq!(rig.status()["state"], "stopped");

    fs::write(rig.state().join("audit").join(file.file_name().unwrap()), records[..4].concat()).unwrap();
    assert_has(&rig.sh("garita $KEY unlock; garita stop").stderr, &["cut or rewritten"]);
    rig.sh("garita audit verify").failed();
}

#[test]
fn retention_prunes_old_records_says_so_and_leaves_the_chain_whole() {
    let rig = Rig::new(&format!("{DEPLOY}audit: {{keep: 1s}}"));
    rig.agent("call https://api.example/old").ok();
    wait_until("it is pruned", || rig.activity().is_empty());
    assert_has(rig.sh("garita audit verify").ok(), &["is whole", "that were pruned"]);
    assert_has(rig.sh("garita $KEY audit sessions").ok(), &["log_pruned"]);
}

#[test]
fn rows_from_while_the_vault_was_locked_say_that_they_could_have_been_forged() {
    let rig = Rig::new(DEPLOY);
    let mut agent = rig.start_agent(SHELL);
    assert_eq!(agent.ask("call https://api.example/before"), "200");
    wait_until("its result is logged", || rig.results() == ["200"]);
    rig.sh("garita lock").ok();
    assert_eq!(agent.ask("call https://api.example/locked"), "locked");
    rig.sh("garita $KEY unlock").ok();
    assert_eq!(rig.agent("call https://api.example/after").ok(), "200");

    let marks: Vec<_> = rig.activity().iter().map(|row| row["could_be_forged"].clone()).collect();
    assert_eq!(marks, [false, true, false]);
    let printed = rig.sh("garita $KEY audit activity");
    let marks: Vec<_> = printed.ok().lines().map(|line| line.contains("could have been forged")).collect();
    assert_eq!(marks, [false, true, false]);
    assert_has(rig.sh("garita $KEY audit sessions | grep daemon_started").ok(), &["could have been forged"]);
}
