//! The fields of a JSON reply that a preset names are masked.

use std::sync::{Arc, Barrier};

use hyper::body::Frame;

use crate::rig::*;

const GITLAB: &str = "credentials:\n  lab: {service: gitlab, hosts: [git.example], env: TOKEN}";
const URL: &str = "https://git.example/api/v4/projects/1";
const PROJECT: &str = r#"{"id":1,"runners_token":"GR1348941abc","name":"app"}"#;
const MASKED: &str = r#"{"id":1,"runners_token":"************","name":"app"}"#;

#[test]
fn a_named_field_is_masked_at_equal_length_and_only_where_the_preset_says() {
    let rig = Rig::serving(GITLAB, |_| reply(200, &[("content-type", "application/json")], PROJECT));
    for version in ["--http1.1", "--http2"] {
        let output = rig.agent(&format!("{CURL} {version} -w ' %header{{content-length}}' {URL}"));
        assert_eq!(output.words(), [MASKED, &PROJECT.len().to_string()]);
    }
    assert_eq!(rig.agent(&format!("{CURL} {URL}/repository/files/fixture.json/raw")).ok(), PROJECT);
}

#[test]
fn a_reply_streams_while_its_fields_are_masked() {
    let client_has_read = Arc::new(Barrier::new(2));
    let rig = Rig::serving(GITLAB, {
        let client_has_read = client_has_read.clone();
        move |_| {
            let client_has_read = client_has_read.clone();
            chunked(&[], move |frames| {
                for _ in 0..2 {
                    for byte in format!("{PROJECT}\n").into_bytes() {
                        frames.blocking_send(Ok(Frame::data(vec![byte].into()))).unwrap();
                    }
                    client_has_read.wait();
                }
            })
        }
    });
    let mut job = rig.start_agent(&format!("{CURL} {URL}"));
    for _ in 0..2 {
        assert_eq!(job.line(), MASKED);
        client_has_read.wait();
    }
    job.finish().ok();
}

#[test]
fn a_field_is_masked_in_a_compressed_reply_even_one_that_would_keep_its_bytes() {
    let rig = Rig::serving(GITLAB, |seen| {
        let headers = [("content-encoding", &*seen.query), ("etag", "\"1\""), ("cache-control", "no-transform")];
        reply(200, &headers, compressed(&seen.query, &format!("'{PROJECT}'")))
    });
    let script = format!("for coding in gzip br zstd; do {CURL} --compressed {URL}?$coding; echo; done");
    assert_eq!(rig.agent(&script).words(), [MASKED; 3]);
}

#[test]
fn a_range_does_not_get_round_the_mask() {
    let rig = Rig::serving(GITLAB, |seen| {
        // Apache once took the second header for the first.
        if seen.header("range").is_empty() && seen.header("request-range").is_empty() {
            return reply(200, &[], PROJECT);
        }
        reply(206, &[("content-range", &format!("bytes 25-36/{}", PROJECT.len()))], &PROJECT[25..=36])
    });
    assert_eq!(rig.agent(&format!("{CURL} -r 25-36 {URL}/repository/files/a/raw")).ok(), "GR1348941abc");
    assert_eq!(rig.agent(&format!("{CURL} -r 25-36 {URL}")).ok(), MASKED);
    assert_eq!(rig.agent(&format!("call -H 'Request-Range: bytes=25-36' {URL}")).ok(), "upstream");
}
