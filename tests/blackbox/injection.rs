//! The secret goes out in its declared place, and never comes back.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Version};
use hyper::body::Frame;

use crate::rig::*;

const ENCODED: &str = "sk-Real%2FSecret%2B0123456789abcdefXYZ";

#[test]
fn the_two_commands_of_the_readme_are_all_that_curl_needs() {
    let rig = Rig::bare(|seen| {
        reply(if seen.header("authorization") == format!("Bearer {SECRET}") { 200 } else { 401 }, &[], "")
    });
    rig.shell("garita $KEY add deploy --host api.example --env TOKEN").input(&format!("{SECRET}\r\n")).ok();
    rig.apply(rig.sh("garita policy show").ok());
    assert_eq!(rig.agent("call https://api.example/v1").ok(), "200");
}

#[test]
fn each_place_gets_the_secret_over_both_versions_and_nothing_echoes_it() {
    let rig = Rig::new(
        "credentials:
  a: {hosts: [api.example], env: A}
  b: {hosts: [api.example], env: B, inject: 'basic:robot'}
  c: {hosts: [api.example], env: C, inject: 'header:X-Api-Key'}
  d: {hosts: [api.example], env: D, inject: 'query:key'}
  e: {hosts: [api.example], env: E, inject: path}",
    );
    let output = rig.agent(
        r#"env; for v in --http1.1 --http2; do c="curl -sSi $v https://api.example"
           $c/a -H "Authorization: Bearer $A"; $c/a -u "me:$A"; $c/b -u "x:$B"; $c/c -H "X-Api-Key: $C"
           $c"/d?x=1&key=$D"; $c/bot$E/e; done"#,
    );
    let basic = |user: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{SECRET}")));
    let seen = rig.origin.seen();
    for (seen, version) in seen.chunks(6).zip([Version::HTTP_11, Version::HTTP_2]) {
        assert!(seen.iter().all(|seen| seen.version == version));
        let authorizations: Vec<_> = seen[..3].iter().map(|seen| seen.header("authorization")).collect();
        assert_eq!(authorizations, [format!("Bearer {SECRET}"), basic("me"), basic("robot")]);
        assert_eq!(seen[3].header("x-api-key"), SECRET);
        assert_eq!(seen[4].query, format!("x=1&key={ENCODED}"));
        assert_eq!(seen[5].path, format!("/bot{ENCODED}/e"));
    }
    assert_eq!(seen.len(), 12);
    assert_eq!(rig.origin.connections(), 2, "twelve clients share one connection for each version");
    for form in [SECRET, ENCODED, &basic("me")[12..40], &basic("robot")[16..40]] {
        assert!(!output.ok().contains(form), "{form} came back");
    }
    assert_has(output.ok(), &[&format!("x-echo: Bearer {}", mask())]);
    // The session's folder may be removed while grep reads it, which would make grep fail.
    let grep =
        format!("grep -rlF -e '{SECRET}' -e api.example ~/.local/share/garita $ROOT/daemon.log $ROOT/policy.yaml");
    assert_eq!(
        rig.sh(&format!("{grep} || true")).words(),
        [rig.root.join("policy.yaml").to_str().unwrap()],
        "only the test's own file has either"
    );
}

#[test]
fn a_placeholder_out_of_place_is_refused_and_one_in_a_body_is_left_alone() {
    let rig = Rig::new(
        "credentials:\n  deploy: {hosts: [api.example], env: TOKEN, approve: session}\n  b: {hosts: api.example, env: B}",
    );
    let output = rig.agent(
        r#"call https://other.example/; call http://api.example/; call https://api.example:8443/
           call https://api.example/ -H "X-Debug: $TOKEN"; call "https://api.example/?q=$TOKEN"
           call "https://api.example/?q=%67${TOKEN#g}"; call https://api.example/ -H "Authorization: Bearer $B"
           TOKEN="$TOKEN,x" call https://api.example/; call https://api.example/ -d "env=$TOKEN""#,
    );
    let misplaced = ["misplaced"; 5];
    assert_eq!(output.words(), [&["wrong_host"; 3][..], &misplaced, &["200"]].concat());
    let [seen] = &rig.origin.seen()[..] else { panic!("more than one request arrived") };
    assert!(seen.text().starts_with("env=garita"));
}

#[test]
fn a_token_of_the_agents_own_is_left_alone() {
    let rig = Rig::new(DEPLOY);
    assert_eq!(rig.agent("TOKEN=mine call https://api.example/").ok(), "200");
    assert_eq!(rig.origin.seen()[0].header("authorization"), "Bearer mine");
}

#[test]
fn a_secret_is_masked_across_chunks_and_in_trailers() {
    let rig = Rig::serving(DEPLOY, |_| {
        chunked(&[("trailer", "x-key")], |frames| {
            for byte in format!("<{SECRET}>").into_bytes() {
                frames.blocking_send(Ok(Frame::data(vec![byte].into()))).unwrap();
            }
            let trailers = HeaderMap::from_iter([("x-key".parse().unwrap(), SECRET.parse().unwrap())]);
            frames.blocking_send(Ok(Frame::trailers(trailers))).unwrap();
        })
    });
    let mask = mask();
    for version in ["--http1.1", "--http2"] {
        let output = rig
            .agent(&format!("curl -sS {version} -D /tmp/head -H 'TE: trailers' https://api.example/; cat /tmp/head"));
        assert_has(output.ok(), &[&format!("<{mask}>"), &format!("x-key: {mask}")]);
    }
}

#[test]
fn a_rotated_secret_takes_over_and_the_old_one_is_still_masked() {
    let rig = Rig::serving(DEPLOY, |_| reply(200, &[], SECRET));
    rig.set_secret("deploy", "the-new-secret-0123456789");
    assert_eq!(rig.agent("OUT=/tmp/o call https://api.example/; cat /tmp/o").words(), ["200", &mask()]);
    assert_eq!(rig.origin.seen()[0].header("authorization"), "Bearer the-new-secret-0123456789");
}

#[test]
fn a_stored_secret_is_taken_out_of_the_environment_and_kept_off_cards_and_the_log() {
    let rig = Rig::new(DEPLOY);
    for arguments in ["$KEY", "$KEY --unconfined"] {
        let output = rig.session(arguments, "env").env("INNOCENT", format!("x{SECRET}")).finish();
        assert!(!output.ok().contains(SECRET));
        assert_has(&output.stderr, &["INNOCENT"]);
    }
    let job = rig.start_agent(&format!("call https://api.example/{SECRET} -d 'note={SECRET}'"));
    let card = rig.deny().to_string();
    assert_has(&card, &[&format!("api.example/{}", mask()), "note: "]);
    assert!(!card.contains(SECRET));
    job.finish();
    let log = rig.sh("garita $KEY audit activity --json; garita $KEY audit sessions --json");
    assert_has(log.ok(), &[&format!("api.example/{}", mask())]);
    assert!(!log.ok().contains(SECRET));
}
