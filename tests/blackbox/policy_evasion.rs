//! The known ways round a policy.

use crate::rig::*;

const WITH_DENIES: &str = "credentials:\n  deploy: {hosts: [api.example], env: TOKEN, deny: ['* /v1/admin/**']}\nhosts: {deny: [git.example], allow: [other.example]}\napprovals: {hold: 200ms}";

#[test]
fn connect_target_server_name_and_host_must_agree() {
    let rig = Rig::new(WITH_DENIES);
    let output = rig.agent(
        r#"call --http1.1 https://api.example/ -H 'Host: other.example'; call --http2 https://api.example/ -H 'Host: other.example'
           call -k https://api.example/ --connect-to ::other.example:; call -k https://git.example/ --connect-to ::other.example:
           call https://api.example/ --http1.1 --request-target https://other.example/
           TOKEN=none call http://other.example/ -H 'Host: git.example'"#,
    );
    assert_eq!(output.words(), ["bad_request"; 6]);
    assert_eq!(rig.agent("call https://api.example/allowed").ok(), "200");
    assert_eq!(rig.origin.requests(), ["GET /allowed"]);
    assert_eq!(rig.origin.connections(), 1);
}

#[test]
fn no_spelling_of_a_path_or_host_gets_round_a_deny() {
    let rig = Rig::new(WITH_DENIES);
    let paths =
        "/v1/x/../admin/a /v1//admin/a /v1/%61dmin/a /v1/admin%2Fa /v1/ADMIN/a /v1/x/%2e%2e/admin/a '/v1/admin;x/a'";
    let output = rig.agent(&format!(
        "for path in {paths}; do call --path-as-is https://api.example$path; done; call https://API.example./v1/admin/a
         TOKEN=none; call https://api.example/v1/admin/a; call http://api.example/v1/admin/a; call https://git.example./"
    ));
    assert_eq!(output.words(), ["policy"; 11]);
    let raw =
        |line: &str| format!(r#"exec 3<>/dev/tcp/${{GARITA_PROXY/:/\/}}; printf '{line}\r\n\r\n' >&3; head -1 <&3"#);
    for line in [
        r"CONNECT git.example\0.other.example:443 HTTP/1.1",
        "CONNECT git.example%%00:443 HTTP/1.1",
        "CONNECT 0x7f.1:443 HTTP/1.1",
    ] {
        assert_has(rig.agent(&raw(line)).ok(), &["400"]);
    }
    assert_has(rig.agent(&raw("CONNECT api.example:443 HTTP/1.1")).ok(), &["200"]);
    assert_eq!(rig.agent("call https://api.example/allowed").ok(), "200");
    assert_eq!(rig.origin.requests(), ["GET /allowed"]);
    assert_eq!(rig.origin.connections(), 1);
}

#[test]
fn a_path_goes_upstream_as_it_came() {
    let rig = Rig::new(WITH_DENIES);
    assert_eq!(rig.agent("call --path-as-is 'https://api.example/@scope%2Fname//a/../b?x=%2f'").ok(), "200");
    let seen = rig.origin.seen().remove(0);
    assert_eq!(seen.path, "/@scope%2Fname//a/../b");
    assert_eq!(seen.query, "x=%2f");
}

#[test]
fn method_overrides_and_trace_are_refused() {
    let rig = Rig::new(WITH_DENIES);
    let output = rig.agent(
        "u=https://api.example/; for h in X-HTTP-Method-Override X-HTTP-Method X-Method-Override X_HTTP_Method_Override X-Original-URL
         do call $u -H \"$h: DELETE\"; done; call $u?_method=DELETE; call $u -X TRACE; call $u --http1.1 -X delete
         call $u -d a=b -d %5Fmethod=DELETE; call $u -F _method=DELETE; m='-d _method=DELETE'
         call $u $m -H Content-Type:; call $u $m -H 'Content-Encoding: odd'
         call $u $m -H 'Content-Type: application/x-www-form-urlencoded; charset=iso-8859-1'
         truncate -s 33M large; call $u -F a=@large -F _method=DELETE
         (printf '_method=DELETE&x='; cat large) | gzip | call $u --data-binary @- -H 'Content-Encoding: gzip'",
    );
    assert_eq!(output.words(), ["bad_request"; 15]);
    let innocent = "echo 'name = _method_name' >_methods.py; call https://api.example/ -F _methodology=@_methods.py";
    assert_eq!(rig.agent(innocent).ok(), "approval_timeout");
    let before_overlap = (1 << 20) - 256 - "a=&payment".len();
    rig.write("home/project/form", format!("a={}&payment_method={}", "x".repeat(before_overlap), "y".repeat(999)));
    assert_eq!(rig.agent("call https://api.example/ -d @form").ok(), "approval_timeout");
    assert_eq!(rig.agent("call https://api.example/$(printf 'a/%.0s' {1..300})").ok(), "too_large");
}

#[test]
fn a_method_key_in_json_is_refused_at_the_top_level_only() {
    let rig =
        Rig::new("credentials:\n  deploy: {hosts: [api.example], env: TOKEN, approve: session, deny: ['DELETE /**']}");
    let padding = "x".repeat(33 << 20);
    rig.write("home/project/large", format!(r#"{{"a": "{padding}", "_method": "DELETE"}}"#));
    let output = rig.agent(
        r#"u=https://api.example/refused; body='{"a": [1], "_method": "DELETE"}'
           call $u --json "$body"; call $u -d "$body" -H 'Content-Type: application/vnd.api+json'
           call $u --json '{"\u005fmethod": "DELETE"}'; call $u --json @large
           echo "$body" | gzip | call $u --json @- -H 'Content-Encoding: gzip'
           call https://api.example/nested --json '{"a": {"_method": "DELETE"}, "payment_method": "_method"}'"#,
    );
    assert_eq!(output.words(), [&["bad_request"; 5][..], &["200"]].concat());
    assert_eq!(rig.origin.requests(), ["POST /nested"]);

    rig.apply("credentials:\n  deploy: {hosts: [api.example], env: TOKEN, approve: session, ask: ['DELETE /**']}");
    let output = rig.agent(r#"call https://api.example/ --json '{"_method": "DELETE"}'"#);
    assert_eq!(output.ok(), "bad_request", "a rule that asks is not got round either");
}

#[test]
fn a_redirect_is_handed_to_the_client() {
    let rig = Rig::serving(WITH_DENIES, |_| reply(302, &[("location", "https://other.example/")], ""));
    assert_eq!(rig.agent("call https://api.example/").ok(), "302");
    assert_eq!(rig.origin.seen().len(), 1);
}

#[test]
fn only_graphql_that_is_surely_a_query_is_a_read() {
    let rig = Rig::new(WITH_DENIES);
    let read = r#"{"query":"query A { a }","variables":{"x":1}}"#;
    assert_eq!(
        rig.agent(&format!(
            "call https://api.example/graphql --json '{read}'; call https://api.example/graphql --json '[{read}]'"
        ))
        .words(),
        ["200"; 2]
    );
    let writes = [
        r#"/graphql --json '{"query":"query A { a } mutation B { b }","operationName":"A"}'"#.into(),
        r#"/graphql --json '{"query":"{ a }","query":"mutation { b }"}'"#.into(),
        r#"/graphql --json '{"query":"{ a }","Query":"mutation { b }"}'"#.into(),
        r#"/graphql --json '{"query":"{ a }","extensions":{"persistedQuery":{}}}'"#.into(),
        "/graphql?query=mutation%7Bb%7D".into(),
        "/graphql.json?query=mutation%7Bb%7D".into(),
        "'/graphql?query=%7Ba%7D&documentId=1' -X POST".into(),
        format!("/graphql?query=mutation%7Bb%7D --json '{read}'"),
        format!("/graphql -d '{read}'"),
        format!("/v1/delete --json '{read}'"),
        format!("/graphql -X DELETE --json '{read}'"),
        "/r.git/git-upload-pack -H 'Content-Type: application/x-git-upload-pack-request' -d drop=all".into(),
        "/v1/delete -H 'Content-Type: application/x-git-upload-pack-request' -d 0000".into(),
        "/socket --http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket'".into(),
    ];
    let script: String = writes.iter().map(|write: &String| format!("call https://api.example{write}\n")).collect();
    assert_eq!(rig.agent(&script).words(), vec!["approval_timeout"; writes.len()]);
    assert_eq!(rig.origin.seen().len(), 2);
}

#[test]
fn a_graphql_query_for_a_field_that_holds_secrets_asks() {
    let rig = Rig::new(
        "credentials:\n  lab: {service: gitlab, hosts: [git.example], env: TOKEN, approve: session}\napprovals: {hold: 200ms}",
    );
    let script = r#"for f in name 'v: ciVariables { nodes { value } }'; do call https://git.example/api/graphql --json "{\"query\": \"{ project { $f } }\"}"; done"#;
    assert_eq!(rig.agent(script).words(), ["200", "approval_timeout"]);
}

#[test]
fn an_escape_cannot_swallow_the_start_of_a_secret_in_the_path() {
    let rig = Rig::new("credentials:\n  bot: {hosts: [api.example], env: BOT, inject: path}");
    let script = "TOKEN=none; for start in bot % %4; do call https://api.example/$start$BOT/get; done";
    assert_eq!(rig.agent(script).words(), ["200", "misplaced", "misplaced"]);
}

#[test]
fn private_addresses_need_naming_and_garitas_own_ports_are_never_reached() {
    let rig = Rig::new("hosts: {other: allow}");
    let script = "TOKEN=none; for host in 127.0.0.1 localhost '[::ffff:127.0.0.1]' 0.0.0.0; do call --noproxy '' http://$host:$PLAIN/; done";
    assert_eq!(rig.agent(script).words(), ["policy"; 4]);
    let status = rig.status();
    let proxy = text(&status["proxy"]);
    let admin = text(&status["admin"]);
    rig.apply(&format!("hosts: {{allow: ['127.0.0.1:$PLAIN', '{proxy}', '{admin}']}}"));
    let script =
        format!("TOKEN=none; for at in 127.0.0.1:$PLAIN {proxy} {admin}; do call --noproxy '' http://$at/; done");
    assert_eq!(rig.agent(&script).words(), ["200", "policy", "policy"]);
}

#[test]
fn a_host_whose_certificate_does_not_verify_gets_nothing() {
    let policy = "credentials:\n  deploy: {hosts: [api.example, unnamed.example], env: TOKEN}\nupstream:\n  connect_to: {api.example: '127.0.0.1:$PORT', unnamed.example: '127.0.0.1:$PORT'}";
    let rig = Rig::idle();
    rig.start_daemon_under("SSL_CERT_FILE=$ROOT/origin-ca.pem");
    rig.apply(policy);
    rig.set_secret("deploy", SECRET);
    assert_eq!(rig.agent("call https://api.example/").ok(), "upstream", "the daemon's environment gives no roots");
    rig.apply(&format!("{policy}\n  ca_files: [origin-ca.pem]"));
    assert_eq!(rig.agent("call https://unnamed.example/; call https://api.example/").words(), ["upstream", "200"]);
    assert_eq!(rig.origin.seen().len(), 1);
}

#[test]
fn plain_http_to_a_built_in_registry_is_no_way_round_its_denies() {
    let rig = Rig::new("credentials:\n  npm: {service: npm}");
    assert_eq!(rig.agent("TOKEN=own call http://registry.npmjs.org/-/npm/v1/tokens -X POST").ok(), "policy");
}

#[test]
fn a_name_that_resolves_to_a_private_address_is_refused_and_none_is_resolved_unadmitted() {
    let rig = Rig::idle();
    rig.add_client("resolver.py");
    rig.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n");
    rig.write(
        "policy.yaml",
        "hosts: {other: allow, allow: ['named.example:8000'], deny: [denied.example]}\nupstream: {}",
    );
    let script = format!(
        "{CALL}; set -e; ip link set lo up; ip address add 10.1.2.3/32 dev lo; mount --bind $ROOT/resolv.conf /etc/resolv.conf
         python resolver.py 10.1.2.3 >$ROOT/asked & python -m http.server -b 10.1.2.3 8000 >/dev/null 2>&1 &
         trap 'kill $(jobs -p); garita stop >&2' EXIT; until curl -so /dev/null 10.1.2.3:8000 && grep -q up $ROOT/asked; do sleep 0.05; done
         garita $KEY policy apply --yes $ROOT/policy.yaml >&2; eval \"$(garita env)\"
         for host in rebound named denied; do call http://$host.example:8000/; done"
    );
    assert_eq!(
        rig.shell("unshare -Urmn bash -c \"$1\"").args(["bash", &script]).finish().words(),
        ["policy", "200", "policy"]
    );
    assert_eq!(rig.read("asked").split_whitespace().collect::<Vec<_>>(), ["up", "rebound", "named"]);
}
