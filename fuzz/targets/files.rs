//! The files that people keep: those with tokens, ssh's configuration, known hosts and keys, and git's hooks.
#![no_main]

#[path = "../../src/ssh_config/filter.rs"]
mod filter;
#[path = "../../src/findings/mod.rs"]
#[expect(dead_code, unused_imports, reason = "only the parser is wanted of the binary's module")]
mod findings;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut spans: Vec<_> =
        findings::tokens(text).into_iter().flat_map(|token| token.places).map(|place| place.span).collect();
    spans.sort_by_key(|span| span.start);
    assert!(spans.iter().all(|span| text.get(span.clone()).is_some()));
    assert!(spans.is_sorted_by(|one, next| one.end <= next.start), "an import cuts them out in order");
    findings::without_credentials(text, true);
    filter::filter(text, "ProxyCommand shim", |pattern| vec![pattern.into()]);
    garita_sshkeys::fuzz::known_hosts_and_keys(text);
    garita_review::is_lfs_hook(text.as_bytes());
});
