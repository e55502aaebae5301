//! The connections to hosts: how they are opened and shared, and when a request goes twice.

use crate::rig::*;

fn with_origin(policy: &str, command: &str) -> (Rig, Job) {
    let rig = Rig::bare(echo);
    rig.add_client("http2_origin.cjs");
    rig.with_api_server(command, policy)
}

#[test]
fn a_session_that_holds_every_stream_of_a_connection_stalls_no_other() {
    let (rig, mut origin) = with_origin(FREE, "node http2_origin.cjs $PEM $AT");
    let _holders = [(); 2].map(|()| (rig.start_agent("call https://api.example/hold"), origin.line()));
    assert_eq!(rig.agent("call -m 20 https://api.example/").ok(), "200");

    let (rig, mut origin) = with_origin(FREE, "node http2_origin.cjs $PEM $AT");
    let _holder = (rig.start_agent("call https://api.example/last"), origin.line());
    assert_eq!(rig.agent("call -m 20 https://api.example/").ok(), "200");
}

#[test]
fn only_some_replies_at_a_time_may_leave_much_in_memory() {
    let (rig, mut origin) = with_origin(FREE, "env STREAMS=250 node http2_origin.cjs $PEM $AT");
    let _job = rig.start_agent("for i in $(seq 60); do call https://api.example/window & done; wait");
    let windows = Vec::from_iter((0..60).map(|_| origin.line()));
    let count = |window: &str| windows.iter().filter(|line| *line == window).count();
    assert_eq!((count("/window 16"), count("/window 1")), (48, 12));
}

#[test]
fn a_stream_that_the_host_turns_away_is_sent_again_by_whoever_has_its_body() {
    let (rig, mut origin) = with_origin(DEPLOY, "node http2_origin.cjs $PEM $AT");
    let job = rig.start_agent("call https://api.example/refuse -d held");
    rig.approve();
    assert_eq!((job.finish().ok(), &*origin.line()), ("200", "/refuse held"));

    let (rig, mut origin) = with_origin(FREE, "node http2_origin.cjs $PEM $AT");
    assert_eq!(rig.agent("call https://api.example/refuse -d streamed").ok(), "200");
    assert_eq!(origin.line(), "/refuse streamed");
    assert_eq!(rig.results(), ["upstream", "200"]);
    assert_has(text(&rig.activity()[0]["message"]), &["did not act on it"]);
}

#[test]
fn a_host_without_post_quantum_keys_needs_no_second_hello() {
    let server = "stdbuf -oL /usr/bin/openssl s_server -accept 127.0.0.1:$AT -cert $PEM -groups P-384:X25519 -www -msg -naccept 1";
    let (rig, mut origin) = with_origin(FREE, server);
    while origin.line() != "ACCEPT" {}
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    assert_eq!(origin.finish().stdout.matches("ClientHello").count(), 1);
}

#[test]
fn a_reply_that_fails_at_once_does_not_make_curl_repeat_its_write() {
    let rig = Rig::serving(FREE, |seen| match seen.method.as_str() {
        "POST" => reply(200, &[("content-encoding", "gzip")], "this is no gzip"),
        _ => reply(200, &[], ""),
    });
    rig.agent(r#"u=https://api.example; curl -s --http1.1 $u/first --next --http1.1 -u ":$TOKEN" -d x $u/write"#)
        .failed();
    assert_eq!(rig.origin.requests(), ["GET /first", "POST /write"]);
}

#[test]
fn a_get_keeps_a_body_of_unknown_length_on_its_way_to_an_http1_host() {
    let server = "node -e \"const pem = require('fs').readFileSync('$PEM');
        require('https').createServer({key: pem, cert: pem}, (request, reply) => request.pipe(reply)).listen($AT, '127.0.0.1', () => console.log('up'))\"";
    let (rig, _origin) = with_origin(FREE, server);
    assert_eq!(rig.agent("echo body | curl -sS --http2 -X GET -T - https://api.example/").ok(), "body");
}

#[test]
fn an_upload_that_an_http2_host_does_not_read_waits_at_its_client() {
    let (rig, mut origin) = with_origin(FREE, "node http2_origin.cjs $PEM $AT");
    let _job = rig.start_agent("head -c 300M /dev/zero | call -T - https://api.example/deaf; touch ended");
    assert_eq!(origin.line(), "/deaf");
    // Checking the passphrase takes 64 of these.
    assert!(peak_megabytes(&rig) < 140 && !rig.has("home/project/ended"));
}

#[test]
fn an_upload_that_outlasts_its_reply_keeps_its_stream_until_its_client_leaves_or_is_revoked() {
    const CANCEL: u8 = 8;
    let (rig, mut origin) = with_origin(DEPLOY, "env STREAMS=1 node http2_origin.cjs $PEM $AT");
    let mut agent = rig.start_agent(SHELL);
    for path in ["/begun", "/answered"] {
        agent.ask(&format!("truncate -s 8M large; call -T large https://api.example{path} >/dev/null & echo"));
        rig.approve();
        assert_eq!(origin.line(), path);
        assert_eq!((rig.agent("call https://api.example/other").ok(), &*origin.line()), ("200", "/other "));
        match path {
            "/begun" => drop(agent.ask("pkill -P $!; echo")),
            _ => assert_has(rig.sh("garita revoke --all").ok(), &["evoked"]),
        }
        assert_eq!(origin.line(), format!("{path} {CANCEL}"));
    }
}

#[test]
fn a_client_that_reads_only_after_its_upload_hears_why_the_host_was_not_reached() {
    let rig = Rig::bare(echo).with_api_at(free_port(), FREE);
    let upload = "import os, urllib.error, urllib.request as u
try: u.urlopen(u.Request('https://api.example/', bytes(6 << 20), {'Authorization': 'Bearer ' + os.environ['TOKEN']}))
except urllib.error.HTTPError as refusal: print(refusal.headers['garita-error'])";
    rig.write("home/project/upload.py", upload);
    // Garita reads on for half a second, which a busy machine can miss.
    assert_eq!(rig.agent("for try in 1 2 3 4 5; do python upload.py && break; done").ok(), "upstream");
}
