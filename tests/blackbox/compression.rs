//! Compressed replies: when they are decoded, and that no secret passes inside one.

use hyper::body::Frame;
use sha2::{Digest, Sha256};

use crate::rig::*;

#[test]
fn a_compressed_reply_is_decoded_and_scrubbed_in_each_coding() {
    let rig = Rig::serving(FREE, |seen| {
        let coding = seen.path.trim_start_matches('/');
        let text = format!("'a'.repeat(200000) + '{SECRET}'");
        match coding {
            "twice" => reply(
                200,
                &[("content-encoding", "gzip")],
                [compressed("gzip", "'a'"), compressed("gzip", &text)].concat(),
            ),
            "odd" => reply(200, &[("content-encoding", "xz")], SECRET),
            _ => reply(200, &[("content-encoding", coding)], compressed(coding, &text)),
        }
    });
    let script = format!(
        "for c in gzip deflate br zstd twice; do for ask in --compressed ''; do {CURL} $ask https://api.example/$c | tail -c {}; echo; done; done",
        SECRET.len() + 1
    );
    assert_eq!(rig.agent(&script).words(), vec![format!("a{}", mask()); 10]);
    assert_eq!(rig.agent("call https://api.example/odd -H 'Accept-Encoding: xz, deflate, gzip'").ok(), "upstream");
    assert_eq!(rig.origin.seen().pop().unwrap().header("accept-encoding"), "gzip");
}

#[test]
fn a_stored_compressed_object_keeps_its_bytes_unless_it_holds_the_secret() {
    let clean = compressed("gzip", "'stored'");
    let digest = hex::encode(Sha256::digest(&clean));
    let rig = Rig::serving(FREE, move |seen| {
        let body = if seen.path == "/clean" { clean.clone() } else { compressed("gzip", &format!("'{SECRET}'")) };
        let range = format!("bytes 0-{}/{}", body.len() - 1, body.len());
        match seen.header("range") {
            "" => reply(200, &[("content-encoding", "gzip"), ("etag", "\"1\"")], body),
            _ => reply(206, &[("content-encoding", "gzip"), ("content-range", &range)], body),
        }
    });
    assert_eq!(rig.agent(&format!("{CURL} https://api.example/clean | sha256sum")).words()[0], digest);
    for range in ["", "-r 0-"] {
        let script = format!("{CURL} {range} https://api.example/secret -o out; echo $(($? > 0)) $(cat out | wc -c)");
        assert_eq!(rig.agent(&script).ok(), "1 0", "curl fails, and has got no byte");
    }
}

#[test]
fn compressed_bytes_that_a_digest_covers_are_not_decoded() {
    let coded = compressed("gzip", "'stored'");
    let digest = hex::encode(Sha256::digest(&coded));
    let rig = Rig::serving(FREE, move |seen| {
        reply(200, &[("content-encoding", "gzip"), (&seen.path[1..], "no-transform")], coded.clone())
    });
    let script = format!(
        "for h in x-goog-hash repr-digest cache-control; do {CURL} -H 'Accept-Encoding: gzip' https://api.example/$h | sha256sum; done"
    );
    assert_eq!(rig.agent(&script).words(), [&digest, "-"].repeat(3));
}

#[test]
fn a_stream_is_decoded_as_it_comes_though_it_says_no_transform() {
    let coded = compressed("zstd", "'first line'");
    let rig = Rig::serving(FREE, move |_| {
        let coded = coded.clone();
        chunked(&[("content-encoding", "zstd"), ("cache-control", "no-transform")], move |frames| {
            frames.blocking_send(Ok(Frame::data(coded.into()))).unwrap();
        })
    });
    assert_eq!(rig.agent(&format!("{CURL} -H 'Accept-Encoding: zstd' https://api.example/")).ok(), "first line");
}

#[test]
fn no_part_of_a_stored_zstd_block_leaves_before_all_of_it_is_checked() {
    let block =
        |start: &str| compressed("zstd", &format!("'{start}' + require('crypto').randomBytes(40000).toString('hex')"));
    let clean = block("harmless");
    let clean_length = clean.len().to_string();
    let with_secret = block(SECRET);
    let rig = Rig::serving(FREE, move |seen| {
        let coded = if seen.path == "/clean" { clean.clone() } else { with_secret.clone() };
        chunked(&[("content-encoding", "zstd"), ("etag", "\"1\"")], move |frames| {
            for piece in coded.chunks(4000) {
                // This fails once the reply has been cut.
                let _ = frames.blocking_send(Ok(Frame::data(piece.to_vec().into())));
            }
        })
    });
    let script = format!("for path in clean secret; do {CURL} https://api.example/$path | wc -c; done");
    assert_eq!(rig.agent(&script).words(), [&clean_length, "0"]);
}
