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
fn the_bundle_holds_the_systems_roots_beside_ours() {
    let rig = Rig::new(DEPLOY);
    let count = |output: Output| output.ok().parse::<usize>().unwrap();
    let system = count(rig.sh("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt"));
    assert_eq!(count(rig.agent("grep -c BEGIN $SSL_CERT_FILE")), system + 2, "ours, and the policy's one extra root");
}
