//! Hosts that have no credential.

use crate::rig::*;

#[test]
fn an_allowed_host_is_tunnelled_and_plain_http_is_forwarded() {
    let rig = Rig::new(&format!("{DEPLOY}hosts: {{allow: [other.example]}}"));
    rig.write("home/project/origin.pem", &rig.origin.ca);
    let script = "call --cacert origin.pem https://other.example/a -d x
        TOKEN=none call http://other.example/b
        TOKEN=none call -p http://other.example/c";
    assert_eq!(rig.session("", script).finish().words(), ["200"; 3]);
    assert!(rig.origin.seen()[0].header("authorization").starts_with("Bearer garita"));
    assert_eq!(rig.activity()[0]["action"], "CONNECT other.example:443");
}
