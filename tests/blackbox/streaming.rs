//! Server-sent events, WebSockets and gRPC.

use std::sync::{Arc, Mutex, mpsc};

use hyper::body::Frame;

use crate::rig::*;

#[test]
fn each_event_arrives_before_the_next_is_sent() {
    let (next, turns) = mpsc::channel();
    let turns = Arc::new(Mutex::new(turns));
    let rig = Rig::serving(FREE, move |_| {
        let turns = turns.clone();
        chunked(&[("content-type", "text/event-stream")], move |frames| {
            for event in ["data: one\n\n", "data: sk-Re\n\n"] {
                frames.blocking_send(Ok(Frame::data(event.into()))).unwrap();
                turns.lock().unwrap().recv().unwrap();
            }
        })
    });
    for version in ["--http1.1", "--http2"] {
        let mut job = rig.start_agent(&format!("{CURL} {version} https://api.example/"));
        for event in ["data: one", "data: sk-Re"] {
            assert_eq!([job.line(), job.line()], [event, ""]);
            next.send(()).unwrap();
        }
        job.finish().ok();
    }
}

/// A server for this protocol stands for `api.example`.
fn rig_with_server(protocol: &str) -> (Rig, Job) {
    let rig = Rig::idle();
    rig.add_client("sockets.py");
    rig.with_api_server(&format!("python sockets.py {protocol} serve $PEM $AT"), DEPLOY)
}

#[test]
fn a_websocket_is_approved_as_open_ended_and_its_messages_are_scrubbed() {
    let (rig, _server) = rig_with_server("websocket");
    let job = rig.start_agent("python sockets.py websocket call api.example && cat");
    assert_has(text(&rig.approve()["detail"]), &["OPEN-ENDED: a switch to websocket"]);
    wait_until("it has closed", || rig.results() == ["101"]);
    assert_eq!(job.finish().words(), ["Bearer", &mask(), "Bearer", &mask()]);
}

#[test]
fn grpc_streams_both_ways_with_scrubbed_trailers_and_shows_a_refusal() {
    let (rig, _server) = rig_with_server("grpc");
    let job = rig.start_agent("python sockets.py grpc call api.example");
    assert_has(text(&rig.approve()["detail"]), &["OPEN-ENDED: a gRPC call"]);
    assert_eq!(job.finish().ok(), format!("1 Bearer {0} sk\n2 Bearer {0} sk\n[] OK Bearer {0}", mask()));
    let job = rig.start_agent("python sockets.py grpc call api.example");
    rig.deny();
    assert_has(job.finish().failed(), &["PERMISSION_DENIED", "The user denied"]);
}

#[test]
fn what_only_looks_like_grpc_passes_in_neither_direction() {
    let rig = Rig::serving(FREE, |seen| match &*seen.path {
        "/web" => reply(200, &[("content-type", "application/grpc-web"), ("grpc-encoding", "gzip")], "opaque"),
        _ => chunked(&[("content-type", "application/grpc")], |frames| {
            frames.blocking_send(Ok(Frame::data("\0\0\0".into()))).unwrap();
        }),
    });
    let script = format!(
        "call https://api.example/web -H 'grpc-accept-encoding: gzip'; {CURL} https://api.example/cut || echo cut
         call https://api.example/a/b -H 'Content-Type: application/grpc' -d '{{}}'"
    );
    assert_eq!(rig.agent(&script).words(), ["upstream", "cut", "upstream"]);
    assert_eq!(rig.origin.requests(), ["GET /web", "GET /cut"]);
    assert_eq!(rig.origin.seen()[0].header("grpc-accept-encoding"), "");
}
