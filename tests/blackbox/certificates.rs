//! Garita's certificates, as strict clients judge them.

use crate::rig::*;

#[test]
fn strict_clients_accept_long_names_and_addresses() {
    let long = "a-name-that-is-far-too-long-for-a-common-name-field.and-goes-on-and-on.example";
    let rig = Rig::new(&format!(
        "credentials:\n  deploy: {{hosts: [{long}, '127.0.0.1:$PORT', '*.ci.example'], env: TOKEN}}"
    ));
    let python = "import ssl, sys, urllib.request
assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1]).status)";
    let script = format!(
        "for host in {long} 127.0.0.1:$PORT a.ci.example; do
             call https://$host/
             python -c '{python}' https://$host/
         done"
    );
    assert_eq!(rig.agent(&script).words(), ["200"; 6]);
    assert_eq!(rig.activity().len(), 6);
}

#[test]
fn a_client_whose_clock_is_off_by_a_day_still_connects() {
    let rig = Rig::new(DEPLOY);
    let script = "for offset in -1d +1d; do
        faketime -f $offset curl -sS -o /dev/null -w '%{http_code} ' https://api.example/
    done";
    assert_eq!(rig.agent(script).words(), ["200", "200"]);
}

#[test]
fn the_bundle_has_public_roots_only_where_a_client_can_meet_a_public_host() {
    let rig = Rig::new(DEPLOY);
    let count = |output: Output| output.ok().parse::<usize>().unwrap();
    let system = count(rig.sh("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"));
    let added = garita_certs::added_roots().len();
    let in_bundle = "grep -c BEGIN $SSL_CERT_FILE";
    // Each has Garita's own certificate, and the policy's one extra root.
    assert_eq!(count(rig.agent(in_bundle)), added + 2);
    assert_eq!(count(rig.agent("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt")), added + 2);
    assert_eq!(count(rig.session("$KEY --unconfined", in_bundle).finish()), system + 2);
    rig.apply("hosts: {allow: [other.example]}");
    assert_eq!(count(rig.agent(in_bundle)), system + 2);
}

#[test]
fn the_short_bundle_keeps_a_root_that_the_machines_owner_added() {
    let rig = Rig::idle();
    let script = "mount -t tmpfs none /usr/local/share/ca-certificates
        cp $ROOT/origin-ca.pem /usr/local/share/ca-certificates/mkcert.crt
        cat /etc/ssl/certs/ca-certificates.crt $ROOT/origin-ca.pem >$ROOT/system.pem
        mount --bind $ROOT/system.pem /etc/ssl/certs/ca-certificates.crt
        garita $KEY init >&2
        garita $KEY run -- bash -c 'cat $SSL_CERT_FILE'";
    let bundle = rig.sh_with_own_mounts(script).ok().to_owned();
    assert_eq!(bundle.matches("BEGIN").count(), garita_certs::added_roots().len() + 2);
    assert_has(bundle, &[rig.origin.ca.trim()]);
}

/// The origin's root is made one of the system's, and `make_known` says in what further way.
fn curl_through_a_tunnel(make_known: &str) -> Output {
    let rig = Rig::idle();
    let port = rig.origin.port;
    rig.write(
        "policy.yaml",
        format!("hosts: {{allow: [other.example]}}\nupstream: {{connect_to: {{other.example: '127.0.0.1:{port}'}}}}"),
    );
    rig.sh_with_own_mounts(&format!(
        r#"cp -r /usr/share/ca-certificates/mozilla $ROOT/shipped
        cp -rL /etc/ssl/certs $ROOT/certs
        cat $ROOT/origin-ca.pem >>$ROOT/certs/ca-certificates.crt
        {make_known}
        mount --bind $ROOT/shipped /usr/share/ca-certificates/mozilla
        mount --bind $ROOT/certs /etc/ssl/certs
        garita $KEY init >&2
        garita $KEY policy apply --yes $ROOT/policy.yaml >&2
        PATH=$ROOT/bin:/usr/bin garita $KEY run -- bash -c '
            curl -sv -o /dev/null -w "status %{{http_code}}" https://other.example/ 2>&1 | grep -E "CAfile|status"
            CURL_CA_BUNDLE=$ROOT/own.pem curl https://other.example/ 2>&1 | grep -o own.pem'"#
    ))
}

#[test]
fn curl_finds_the_root_of_a_tunnelled_host_without_the_whole_bundle() {
    let shipped = "cp $ROOT/origin-ca.pem $ROOT/shipped/origin.crt";
    let hashed = "cp $ROOT/origin-ca.pem $ROOT/certs/$(openssl x509 -hash -noout -in $ROOT/origin-ca.pem).0";
    let appended_by_hand = "";
    for make_known in [&format!("{shipped}; {hashed}"), appended_by_hand] {
        assert_has(curl_through_a_tunnel(make_known).ok(), &["ca-short.pem", "status 200", "own.pem"]);
    }
    assert_has(curl_through_a_tunnel(shipped).ok(), &["status 000"]);
}
