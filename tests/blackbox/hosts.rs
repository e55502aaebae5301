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

#[test]
fn a_read_only_host_is_read_with_no_card_and_under_its_own_name_only() {
    let rig = Rig::new("hosts: {read: [other.example], other: deny}");
    let script = "for host in other.example docs.python.org registry.npmjs.org; do
            call https://$host/; call https://$host/ -d x; call https://$host/ -H 'Host: api.example'
        done";
    assert_eq!(rig.session("", script).finish().words(), ["200", "policy", "bad_request"].repeat(3));
    assert_eq!(rig.origin.requests(), ["GET /"; 3]);
    assert_eq!(rig.cards_raised(), [""; 0]);
}

#[test]
fn a_registrys_reply_passes_compressed_as_it_came_and_over_one_http2_connection() {
    let packed = compressed("br", "'metadata'.repeat(1000)");
    let length = packed.len().to_string();
    let rig = Rig::serving(DEPLOY, move |_| reply(200, &[("content-encoding", "br")], packed.clone()));
    let get = "curl -sS -H 'Accept-Encoding: br' https://registry.npmjs.org/a | wc -c";
    assert_eq!(rig.agent(&format!("{get}; {get}")).words(), [&length, &length]);
    assert!(rig.origin.seen().iter().all(|seen| seen.version == http::Version::HTTP_2));
    assert_eq!(rig.origin.connections(), 1);
}

#[test]
fn a_host_that_is_allowed_later_works_in_a_running_session_for_pinning_clients_and_others() {
    // The policy's extra root is in every bundle, so only the log tells a tunnel from a connection that is read.
    let rig = Rig::new(DEPLOY);
    rig.write("home/project/origin.pem", &rig.origin.ca);
    let pinning = "curl -s -o /dev/null --cacert origin.pem --capath /none https://other.example/; echo $?";
    let mut session = rig.start_agent(SHELL);
    assert_eq!(session.ask(pinning), "60");
    wait_until("the rejection is in the log", || !rig.activity().is_empty());
    assert_has(
        rig.activity()[0].to_string(),
        &["via curl", "rejected Garita's certificate", "other.example in hosts.allow"],
    );

    rig.apply(&format!("{DEPLOY}hosts: {{allow: [other.example]}}"));
    assert_eq!(session.ask(pinning), "0");
    assert_eq!(session.ask("wget -q -O /dev/null --post-data x https://other.example/a; echo $?"), "0");
    let actions: Vec<String> = rig.activity().iter().map(|row| text(&row["action"]).to_owned()).collect();
    assert_eq!(actions[1..], ["CONNECT other.example:443", "POST https://other.example/a"]);
}

#[test]
fn a_client_that_hangs_up_in_its_first_handshake_is_taken_to_reject_the_certificate() {
    let rig = Rig::new("hosts: {read: [api.example, other.example]}");
    let fetch = |host: &str| {
        format!(
            "node --use-bundled-ca -e 'fetch(process.argv[1]).then(r => r.status, e => 0).then(console.log)' https://{host}/"
        )
    };
    let distrusting = "env -i PATH=$PATH";
    let script = format!(
        "{}; {distrusting} {}; {distrusting} {}; true",
        fetch("api.example"),
        fetch("api.example"),
        fetch("other.example")
    );
    assert_eq!(rig.agent(&script).words(), ["200", "0", "0"]);
    let rejections =
        || Vec::from_iter(rig.activity().iter().map(ToString::to_string).filter(|row| row.contains("rejected")));
    wait_until("the rejection is in the log", || !rejections().is_empty());
    assert_eq!(rejections().len(), 1);
    assert_has(&rejections()[0], &["via node", "other.example in hosts.allow"]);
}

#[test]
fn a_client_that_hangs_up_after_the_handshake_rejects_the_certificate_unless_it_only_connects() {
    let rig = Rig::new("hosts: {read: [api.example, other.example]}");
    rig.write("home/project/origin.pem", &rig.origin.ca);
    let script = r#"
        python -c 'import socket, ssl
ssl.create_default_context().wrap_socket(socket.create_connection(("api.example", 443)), server_hostname="api.example").close()'
        echo $?
        wget -q -O /dev/null https://api.example/; echo $?
        wget -q -O /dev/null --ca-directory /none --ca-certificate origin.pem https://other.example/; echo $?
        env -u GIT_SSL_CAINFO git -c http.sslCAInfo=origin.pem -c http.sslCAPath=/none ls-remote https://other.example/a.git; echo $?"#;
    assert_eq!(rig.agent(script).words(), ["0", "0", "5", "128"]);
    let rejections =
        || Vec::from_iter(rig.activity().iter().map(ToString::to_string).filter(|row| row.contains("rejected")));
    wait_until("the rejections are in the log", || rejections().len() >= 2);
    assert_eq!(rejections().len(), 2);
    assert_has(rejections().concat(), &["via wget", "via git-remote-http", "other.example in hosts.allow"]);
}
