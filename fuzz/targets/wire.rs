//! What the policy and git crates read from an agent: git's packets and objects, hosts, paths, and text for a card.
#![no_main]

use garita_git as git;
use garita_policy::{HttpAction, Target, text};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    git::is_fetch(bytes);
    git::Object::parse(bytes);
    if let git::Push::Commands(commands) = git::read_push(bytes) {
        assert!(commands.length <= bytes.len());
    }
    let Ok(input) = str::from_utf8(bytes) else { return };
    assert!(!text::visible(&text::clipped(input, 16)).contains(['\x1b', '\r', '\u{202e}']));
    if let Ok(target) = Target::parse(input, 443) {
        assert_eq!(Target::parse(&target.authority(443), 443), Ok(target), "a host has one spelling");
    }
    let action = HttpAction::new("GET", &format!("https://a.example/{input}")).expect("any path will do");
    action.surely_ends_with("/x");
});
