//! The files that people keep: those with tokens, ssh's configuration, known hosts and keys, and git's hooks.
#![no_main]

#[path = "../../src/ssh_config/filter.rs"]
mod filter;
#[path = "../../src/findings.rs"]
#[expect(dead_code, reason = "only the parser is wanted of the binary's module")]
mod findings;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut end = 0;
    for setting in findings::settings(text) {
        assert_eq!(&text[setting.span.clone()], setting.value);
        assert!(setting.value.contains(setting.token()));
        assert!(
            std::mem::replace(&mut end, setting.span.end) <= setting.span.start,
            "an import cuts them out in order"
        );
    }
    findings::without_credentials(text, true);
    filter::hosts_only(text, "ProxyCommand shim", |pattern| vec![pattern.into()]);
    garita_sshkeys::fuzz::known_hosts_and_keys(text);
    garita_sandbox::fuzz::is_lfs_hook(text.as_bytes());
});
