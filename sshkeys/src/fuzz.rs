//! A way in for the fuzzers. The binary is built without it.

use garita_policy::Target;

use crate::{Pins, check_known_hosts, import_key};

pub fn known_hosts_and_keys(text: &str) {
    if let Ok(entries) = check_known_hosts(text) {
        assert_eq!(check_known_hosts(&entries).ok().as_ref(), Some(&entries), "the stored form reads as itself");
        Pins::of(&entries, &Target::parse("a.example", 2222).expect("it is a host"));
    }
    // A key in OpenSSH's form says how long its passphrase takes to check, so it is tried without one.
    let _ = import_key(text.as_bytes(), text.contains("DEK-Info").then_some(b"passphrase"));
}
