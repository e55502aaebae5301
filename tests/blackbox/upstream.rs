//! The connections to hosts: how they are opened and shared, and when a request goes twice.

use crate::rig::*;

/// With the Node server of `http2_origin.cjs` as `api.example`.
fn with_http2_origin(policy: &str, streams_per_connection: usize) -> (Rig, Job) {
    let rig = Rig::idle();
    rig.add_client("http2_origin.cjs");
    rig.with_api_server(&format!("node http2_origin.cjs $PEM $AT {streams_per_connection}"), policy)
}

#[test]
fn a_session_that_holds_every_stream_of_a_connection_stalls_no_other_request() {
    // The host allows two streams, or lowers its limit to the one that is open.
    for held_paths in [&["/hold", "/hold"][..], &["/last"]] {
        let (rig, mut origin) = with_http2_origin(FREE, 2);
        let mut agent = rig.start_agent(SHELL);
        for path in held_paths {
            agent.ask(&format!("call https://api.example{path} >/dev/null & echo"));
            assert_eq!(origin.line().trim(), *path);
        }
        assert_eq!(agent.ask("call https://api.example/"), "200");
        assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    }
}

#[test]
fn the_cancelled_streams_of_one_session_do_not_cut_the_stream_of_another() {
    let (rig, mut origin) = with_http2_origin(FREE, 100);
    rig.add_client("http2_cancels.cjs");
    let holder = rig.start_agent(&format!("{CURL} https://api.example/hold"));
    assert_eq!(origin.line(), "/hold ");
    let canceller = rig.start_agent("exec node http2_cancels.cjs");
    assert_eq!(origin.line(), "closed after cancels");
    canceller.finish().ok();
    assert_eq!(rig.agent("call https://api.example/release").ok(), "200");
    assert_eq!(holder.finish().ok(), "released");
}

#[test]
fn an_idle_http2_connection_passes_to_another_session_unless_a_stream_was_cancelled_on_it() {
    let rig = Rig::new(FREE);
    for _ in 0..2 {
        assert_eq!(rig.agent("call --http2 https://api.example/").ok(), "200");
    }
    assert_eq!(rig.origin.connections(), 1);
    assert_eq!(rig.agent(&format!("{CURL} --http2 https://api.example/stream | head -1")).ok(), "tick");
    wait_until("the stream has ended", || rig.results() == ["200"; 3]);
    assert_eq!(rig.origin.connections(), 1);
    assert_eq!(rig.agent("call --http2 https://api.example/").ok(), "200");
    assert_eq!(rig.origin.connections(), 2);
}

#[test]
fn a_large_reply_widens_the_window_of_its_connection() {
    let (rig, mut origin) = with_http2_origin(FREE, 100);
    let calls = "for path in window large window; do call https://api.example/$path; done";
    assert_eq!(rig.agent(calls).words(), ["200"; 3]);
    assert_eq!([origin.line(), origin.line()], ["/window 256", "/window 16384"]);
}

#[test]
fn a_burst_of_reads_to_a_cold_host_shares_one_connection() {
    let rig = Rig::new(FREE);
    let burst =
        "curl -sS -Z --parallel-max 80 -w '%{http_code} ' -o /dev/null 'https://api.example/[1-80]' 2>/dev/null";
    assert_eq!(rig.agent(burst).words(), ["200"; 80]);
    assert_eq!(rig.origin.connections(), 1);
}

#[test]
fn a_burst_of_reads_all_arrive_at_a_host_that_allows_few_streams() {
    let (rig, _origin) = with_http2_origin(FREE, 2);
    let burst = "curl -sS -Z -w '%{http_code} ' -o /dev/null 'https://api.example/[1-40]' 2>/dev/null";
    assert_eq!(rig.agent(burst).words(), ["200"; 40]);
}

#[test]
fn a_stream_that_the_host_turns_away_is_sent_again_by_whoever_has_its_body() {
    let (rig, mut origin) = with_http2_origin(DEPLOY, 2);
    let job = rig.start_agent("call https://api.example/refuse -d held");
    rig.approve();
    assert_eq!(job.finish().ok(), "200");
    assert_eq!(origin.line(), "/refuse held");

    let (rig, mut origin) = with_http2_origin(FREE, 2);
    assert_eq!(rig.agent("call https://api.example/refuse -d streamed").ok(), "200");
    assert_eq!(origin.line(), "/refuse streamed");
    assert_eq!(rig.results(), ["upstream", "200"]);
    assert_has(text(&rig.activity()[0]["message"]), &["did not act on it"]);
}

#[test]
fn a_host_without_post_quantum_keys_needs_no_second_hello() {
    let server = "stdbuf -oL /usr/bin/openssl s_server -accept 127.0.0.1:$AT -cert $PEM -groups P-384:X25519 -www -msg -naccept 1";
    let (rig, mut origin) = Rig::idle().with_api_server(server, FREE);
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
    let (rig, _origin) = Rig::idle().with_api_server(server, FREE);
    assert_eq!(rig.agent("echo body | curl -sS --http2 -X GET -T - https://api.example/").ok(), "body");
}

#[test]
fn an_upload_that_an_http2_host_does_not_read_waits_at_its_client() {
    const TOTAL: u64 = 200 << 20;
    let (rig, mut origin) = with_http2_origin(FREE, 2);
    rig.add_client("blocked_writer.py");
    let mut job = rig
        .start_agent(&format!("exec 3>&1; python blocked_writer.py {TOTAL} 2>&3 | call -T - https://api.example/deaf"));
    assert_eq!(origin.line(), "/deaf");
    let written_until_blocked: u64 = job.line().parse().unwrap();
    assert!(written_until_blocked < 16 << 20, "{written_until_blocked} bytes were taken");

    assert_eq!(rig.agent("call https://api.example/release").ok(), "200");
    assert_eq!(job.line(), "200");
    assert_eq!(origin.line(), format!("/deaf {TOTAL}"));
    // Checking the passphrase takes 64 MB.
    assert!(peak_megabytes(&rig) < 140);
}

#[test]
fn an_upload_that_outlasts_its_reply_keeps_its_stream_until_its_client_leaves_or_is_revoked() {
    const CANCEL: u8 = 8;
    let (rig, mut origin) = with_http2_origin(DEPLOY, 1);
    let mut agent = rig.start_agent(SHELL);
    for path in ["/begun", "/answered"] {
        agent.ask(&format!("truncate -s 8M large; call -T large https://api.example{path} >/dev/null & echo"));
        rig.approve();
        assert_eq!(origin.line(), path);
        assert_eq!(agent.ask("call https://api.example/other"), "200");
        assert_eq!(origin.line(), "/other ");
        if path == "/begun" {
            agent.ask("pkill -P $!; echo");
        } else {
            rig.sh("garita revoke --all").ok();
        }
        assert_eq!(origin.line(), format!("{path} {CANCEL}"));
    }
}

#[test]
fn a_client_that_reads_only_after_its_upload_hears_why_the_host_was_not_reached() {
    let rig = Rig::idle().with_api_at(free_port(), FREE);
    let upload = "import os, urllib.error, urllib.request as u
try: u.urlopen(u.Request('https://api.example/', bytes(6 << 20), {'Authorization': 'Bearer ' + os.environ['TOKEN']}))
except urllib.error.HTTPError as refusal: print(refusal.headers['garita-error'])";
    rig.write("home/project/upload.py", upload);
    // Garita reads on for half a second, which a busy machine can miss.
    assert_eq!(rig.agent("for try in 1 2 3 4 5; do python upload.py && break; done").ok(), "upstream");
}
