//! The prompt for the passphrase shows nothing that is typed, and leaves the terminal as it found it.

use crate::rig::*;

/// Types the keys at the prompt of `garita unlock`, and returns what became of the terminal.
fn type_at_prompt(keys: &str) -> String {
    let rig = Rig::new(DEPLOY);
    rig.add_client("hidden_prompt.py");
    let output = rig.shell("python hidden_prompt.py \"$1\" garita unlock").args(["bash", keys]).finish();
    output.ok().to_owned()
}

#[test]
fn the_echo_is_off_before_the_prompt_appears() {
    let report = type_at_prompt(&format!("a slip\x15{PASSPHRASE}x\x7f\r"));
    assert_has(&report, &["at the start: echo on", "before the prompt: echo off", "status: 0", "at the end: echo on"]);
    assert!(report.ends_with("screen: Passphrase: Unlocked."), "{report}");
}

#[test]
fn ctrl_c_at_the_prompt_ends_the_command_and_turns_the_echo_back_on() {
    let report = type_at_prompt("half of it\x03");
    assert_has(report, &["before the prompt: echo off", "status: -2", "at the end: echo on"]);
}
