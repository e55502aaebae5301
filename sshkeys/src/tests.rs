use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use garita_policy::Target;
use russh::keys::ssh_key::certificate::{Builder, CertType};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{Algorithm, PrivateKey, PublicKeyOrCertificate};

use crate::{Distrust, Pins, check_known_hosts, merge_known_hosts};

const SERVER: u8 = 1;
const OTHER: u8 = 2;
const AUTHORITY: u8 = 3;
const FAR_FUTURE: u64 = 1 << 35;

fn key(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

/// Spells out the keys that a row of a table names.
fn with_keys(file: &str) -> String {
    let public = |seed| key(seed).public_key().to_string();
    file.replace("SERVER", &public(SERVER)).replace("OTHER", &public(OTHER)).replace("AUTHORITY", &public(AUTHORITY))
}

fn target(text: &str) -> Target {
    Target::parse(text, 22).unwrap()
}

fn pins(file: &str, host: &str) -> Pins {
    Pins::of(&check_known_hosts(&with_keys(file)).unwrap(), &target(host))
}

fn plain_key() -> PublicKeyOrCertificate {
    PublicKeyOrCertificate::PublicKey { key: key(SERVER).public_key().clone(), hash_alg: None }
}

fn certificate(kind: CertType, principal: &str, valid_before: u64) -> PublicKeyOrCertificate {
    let server_key = key(SERVER).public_key().key_data().clone();
    let mut builder = Builder::new([0; 16], server_key, 0, valid_before).unwrap();
    builder.cert_type(kind).unwrap();
    builder.valid_principal(principal).unwrap();
    PublicKeyOrCertificate::Certificate(builder.sign(&key(AUTHORITY)).unwrap())
}

fn outcome(file: &str, host: &str, offered: &PublicKeyOrCertificate) -> &'static str {
    match pins(file, host).check(offered) {
        Ok(()) => "accepted",
        Err(Distrust::Unknown(_)) => "unknown",
        Err(Distrust::Changed(_)) => "changed",
        Err(Distrust::Unvouched) => "unvouched",
        Err(Distrust::Revoked) => "revoked",
    }
}

fn hashed(name: &str) -> String {
    let salt = [7; 20];
    let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes());
    format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

#[test]
fn a_plain_key_is_matched_by_its_hosts_name() {
    let hashed_line = format!("{} SERVER", hashed("a.test"));
    let rows = [
        ("", "unknown"),
        ("a.test SERVER", "accepted"),
        ("A.Test SERVER", "accepted"),
        ("b.test,a.test SERVER", "accepted"),
        ("b.test SERVER", "unknown"),
        ("a.test.b.test SERVER", "unknown"),
        ("*.test SERVER", "accepted"),
        ("?.test SERVER", "accepted"),
        ("[ab].tes? SERVER", "unknown"),
        ("*.test,!a.test SERVER", "unknown"),
        ("!b.test SERVER", "unknown"),
        (&hashed_line, "accepted"),
        ("[a.test]:2222 SERVER", "unknown"),
        ("a.test OTHER", "changed"),
        ("a.test OTHER\na.test SERVER", "accepted"),
        ("a.test SERVER\n@revoked * SERVER", "revoked"),
        ("a.test SERVER\n@revoked * OTHER", "accepted"),
        ("@cert-authority a.test SERVER", "unvouched"),
    ];
    for (file, expected) in rows {
        assert_eq!(outcome(file, "a.test", &plain_key()), expected, "{file}");
    }
}

#[test]
fn a_host_that_is_new_under_its_port_is_looked_up_under_its_bare_name() {
    let hashed_line = format!("{} SERVER", hashed("a.test"));
    let rows = [
        ("[a.test]:2222 SERVER", "accepted"),
        ("[*.test]:2222 SERVER", "accepted"),
        ("[a.test]:2223 SERVER", "unknown"),
        ("a.test SERVER", "accepted"),
        (&hashed_line, "accepted"),
        ("a.test OTHER", "unknown"),
        ("a.test OTHER\n[a.test]:2222 SERVER", "accepted"),
        ("a.test SERVER\n[a.test]:2222 OTHER", "changed"),
        ("a.test SERVER\n@revoked a.test SERVER", "revoked"),
        ("a.test SERVER\n@revoked [a.test]:2222 SERVER", "revoked"),
        ("@cert-authority a.test AUTHORITY", "unknown"),
    ];
    for (file, expected) in rows {
        assert_eq!(outcome(file, "a.test:2222", &plain_key()), expected, "{file}");
    }
    assert!(pins("a.test SERVER", "a.test:2222").has_key_of(&Algorithm::Ed25519));
    assert!(pins("@cert-authority a.test AUTHORITY", "a.test:2222").has_authority());
}

#[test]
fn a_certificate_needs_a_pinned_authority_and_must_be_for_this_host_now() {
    let good = certificate(CertType::Host, "a.test", FAR_FUTURE);
    let trusted = "@cert-authority *.test AUTHORITY";
    let rows = [
        (trusted, "a.test", &good, "accepted"),
        (trusted, "a.test:2222", &good, "accepted"),
        (trusted, "b.test", &good, "unvouched"),
        (trusted, "a.test", &certificate(CertType::User, "a.test", FAR_FUTURE), "unvouched"),
        (trusted, "a.test", &certificate(CertType::Host, "a.test", 1), "unvouched"),
        ("@cert-authority *.test OTHER", "a.test", &good, "unvouched"),
        ("a.test AUTHORITY", "a.test", &good, "changed"),
        ("a.test SERVER", "a.test", &good, "accepted"),
        ("@cert-authority * AUTHORITY\n@revoked * AUTHORITY", "a.test", &good, "revoked"),
        ("@cert-authority * AUTHORITY\n@revoked * SERVER", "a.test", &good, "revoked"),
    ];
    for (row, (file, host, offered, expected)) in rows.into_iter().enumerate() {
        assert_eq!(outcome(file, host, offered), expected, "row {row}");
    }
}

#[test]
fn a_file_as_people_save_it_is_stored_clean() {
    let rows = [
        ("\u{feff}a.test SERVER\r\n", "a.test SERVER\n"),
        ("# mine\n\n  a.test\t SERVER me@laptop\n", "a.test SERVER\n"),
        ("@Revoked * SERVER why", "@revoked * SERVER\n"),
        ("old.test ssh-dss AAAA\na.test SERVER", "a.test SERVER\n"),
    ];
    for (file, stored) in rows {
        assert_eq!(check_known_hosts(&with_keys(file)).unwrap(), with_keys(stored), "{file}");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for bad in ["a.test", "a.test ssh-ed25519 AAAA", "@trusted a.test SERVER"] {
        let file = with_keys(&format!("# mine\na.test SERVER\n{bad}\n"));
        assert_eq!(check_known_hosts(&file).unwrap_err().line, 3, "{bad}");
    }
}

#[test]
fn merging_forgets_only_one_hosts_plain_keys_and_adds_nothing_twice() {
    let known = with_keys("a.test OTHER\n@revoked a.test OTHER\nb.test OTHER\n");
    let new = with_keys("b.test OTHER\na.test SERVER\na.test SERVER\n");
    let merged = merge_known_hosts(&known, &new, Some(&target("a.test")));
    assert_eq!(merged.text, with_keys("@revoked a.test OTHER\nb.test OTHER\na.test SERVER\n"));
    assert_eq!(merged.added, 1);
    assert_eq!(merged.forgotten, 1);
}
