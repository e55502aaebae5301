//! Lengths, ranges, large bodies, and requests whose framing is ambiguous.

use bytes::Bytes;
use hyper::body::Frame;
use sha2::{Digest, Sha256};

use crate::rig::*;

#[test]
fn ambiguous_framing_and_oversized_heads_are_refused() {
    let rig = Rig::new("credentials:\n  deploy: {hosts: [api.example], env: TOKEN}\nhosts: {other: allow}");
    rig.add_client("rude.py");
    let send =
        |request: &str| rig.session("$KEY", "python rude.py raw").input(&request.replace('\n', "\r\n")).ok().to_owned();
    for headers in [
        "Content-Length: 5\nContent-Length: 6",
        "Content-Length: +5",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding : chunked",
        "Content-Length: 3\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\nContent-Length: 3",
        "Host: other.example",
        "X: a\n folded",
    ] {
        assert_eq!(send(&format!("POST / HTTP/1.1\nHost: api.example\n{headers}\n\n0\n\n")), "400", "{headers}");
    }
    assert_eq!(send(&format!("GET / HTTP/1.1\nX: {}\n\n", "a".repeat(257 << 10))), "431");
    assert_eq!(send(&format!("GET /long HTTP/1.1\nX: {}\n\n", "a".repeat(250 << 10))), "200");
    assert_eq!(rig.origin.requests(), ["GET /long"]);
}

#[test]
fn a_request_with_both_framings_is_refused_behind_others_and_one_in_a_body_is_not() {
    let rig = Rig::new(&format!("{DEPLOY}hosts: {{other: allow}}"));
    rig.add_client("rude.py");
    let both = "POST /both HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n";
    let length = both.len();
    let sized = format!("POST /sized HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{both}");
    let chunked =
        format!("POST /chunked HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{both}\r\n0\r\n\r\n");
    let output = rig.session("$KEY", "python rude.py many").input(&format!("{sized}{chunked}{both}"));
    assert_eq!(output.words(), ["200", "200", "400"]);
    assert_eq!(rig.origin.requests(), ["POST /sized", "POST /chunked"]);
    assert_has(text(&rig.activity()[2]["message"]), &["framing is ambiguous"]);
}

#[test]
fn lengths_ranges_and_expect_pass_as_they_are() {
    let rig = Rig::serving(DEPLOY, |seen| match seen.header("range") {
        "" => reply(200, &[("content-length", "10")], "0123456789"),
        _ => reply(206, &[("content-range", "bytes 2-4/10")], "234"),
    });
    assert_has(
        rig.agent(&format!("{CURL} -i --compressed -r 2-4 https://api.example/")).ok(),
        &["206", "bytes 2-4/10", "content-length: 3", "234"],
    );
    assert_eq!(rig.origin.seen()[0].header("accept-encoding"), "identity");
    assert_has(rig.agent(&format!("{CURL} -I --http1.1 https://api.example/")).ok(), &["content-length: 10"]);

    let upload = "call --http1.1 -H 'Expect: 100-continue' --expect100-timeout 100 -T large";
    let job = rig.start_agent(&format!("head -c 3000000 /dev/urandom >large; sha256sum large; {upload} https://api.example/; {upload} https://other.example/"));
    let card = rig.approve();
    let output = job.finish();
    let seen = rig.origin.seen().pop().unwrap();
    assert_eq!(output.words(), [&*hex::encode(Sha256::digest(&seen.body)), "large", "200", "wrong_host"]);
    assert_eq!(seen.header("content-length"), "3000000");
    assert_eq!(seen.header("transfer-encoding"), "");
    assert_has(text(&card["detail"]), &["Body NOT SHOWN: 3000 kB", &output.words()[0][..16]]);
}

#[test]
fn a_reply_and_a_held_body_larger_than_its_memory_pass_through_the_daemon() {
    let rig = Rig::serving(DEPLOY, |_| {
        chunked(&[], |frames| {
            let block = Bytes::from(vec![b'x'; 1 << 20]);
            for _ in 0..300 {
                frames.blocking_send(Ok(Frame::data(block.clone()))).unwrap();
            }
        })
    });
    let mut job = rig.start_agent(&format!(
        "{CURL} https://api.example/ | wc -c; truncate -s 150M large; call -T large https://api.example/"
    ));
    assert_eq!(job.line(), (300 << 20).to_string());
    rig.deny();
    job.finish().ok();
    // Checking the passphrase takes 64 MB.
    assert!(peak_megabytes(&rig) < 140);
}
