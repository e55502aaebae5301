//! Backing up and restoring, and opening what earlier releases stored.

use crate::rig::*;

#[test]
fn a_corrupt_vault_says_so_and_a_backup_brings_it_back_without_losing_the_log() {
    let rig = Rig::new(DEPLOY);
    rig.agent("call https://api.example/before").ok();
    rig.sh("garita $KEY backup $ROOT/backup").ok();
    let plain_lines = |file: &str| rig.sh(&format!("grep -acE 'SQLite|secret/deploy|garita-audit' {file}")).stdout;
    assert_eq!(plain_lines("$ROOT/backup"), "0\n");
    assert_ne!(plain_lines("~/.local/share/garita/vault.db").trim().parse::<u32>().unwrap(), 0);
    rig.agent("call https://api.example/after").ok();
    assert_has(rig.sh("garita $KEY restore $ROOT/backup").failed(), &["garita stop"]);

    rig.sh("garita stop").ok();
    rig.sh("dd if=/dev/zero of=~/.local/share/garita/vault.db bs=4096 seek=1 count=2 conv=notrunc").ok();
    assert_has(rig.sh("garita $KEY unlock").failed(), &["damaged", "garita restore"]);
    rig.sh("head -c -1 $ROOT/backup >$ROOT/cut").ok();
    assert_has(rig.sh("garita $KEY restore $ROOT/cut").failed(), &["nothing was changed"]);
    rig.write("wrong", "not the passphrase");
    assert_has(rig.sh("garita --passphrase-file $ROOT/wrong restore $ROOT/backup").failed(), &["wrong passphrase"]);

    rig.sh("garita $KEY restore $ROOT/backup").ok();
    assert_eq!(rig.agent("call https://api.example/restored").ok(), "200");
    assert_eq!(rig.activity().len(), 3);

    let on_another_machine = rig.sh("export GARITA_HOME=$ROOT/new
        garita $KEY restore $ROOT/backup >&2
        garita $KEY audit activity
        garita stop >&2
        garita audit verify >&2");
    assert_has(on_another_machine.ok(), &["/before"]);
    assert!(!on_another_machine.stderr.contains("WARNING"));
}

#[test]
fn the_frozen_vault_log_and_backup_of_format_1_open_whole() {
    let rig = Rig::idle();
    for file in ["vault.db", "audit/0000000000000001.log", "backup", "head"] {
        let content = std::fs::read(source("tests/fixtures/format-1").join(file)).unwrap();
        rig.write(&format!("frozen/{file}"), content);
    }
    let use_in_place = "export GARITA_HOME=$ROOT/frozen";
    let restore = "export GARITA_HOME=$ROOT/restored; garita $KEY restore $ROOT/frozen/backup";
    for prepare in [use_in_place, restore] {
        let output = rig.sh(&format!(
            "set -e
             {prepare}
             trap 'garita stop' EXIT
             garita $KEY audit activity
             garita list
             garita audit verify --expect $(cat $ROOT/frozen/head)"
        ));
        assert_has(
            output.ok(),
            &["wrong_host  GET https://other.example/", "deploy  TOKEN     writes   set", "holds the expected head"],
        );
        assert!(!output.stderr.contains("WARNING"));
    }

    rig.add_client("verify_log.py");
    let independent_head = rig.sh("python verify_log.py $ROOT/frozen/audit");
    assert_eq!(independent_head.ok(), rig.sh("GARITA_HOME=$ROOT/frozen garita audit head").ok());
}
