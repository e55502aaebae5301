//! Replies for the origin's handlers to give.

use std::io;
use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc::{self, Sender};

use super::TOOLS;
use super::origin::{Body, Seen};

const MAX_ECHOED_BYTES: usize = 4096;

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    response.body(Full::new(body.into()).map_err(io::Error::other).boxed_unsync()).unwrap()
}

/// A reply whose frames `write` sends, from a thread of its own.
pub fn chunked(
    headers: &[(&str, &str)],
    write: impl FnOnce(Sender<io::Result<Frame<Bytes>>>) + Send + 'static,
) -> Response<Body> {
    let (sender, mut receiver) = mpsc::channel(1);
    std::thread::spawn(move || write(sender));
    let frames = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let mut response = reply(200, headers, "");
    *response.body_mut() = StreamBody::new(frames).boxed_unsync();
    response
}

/// Answers with the request, as a careless server might. The reply to `/stream` never ends.
pub fn echo(seen: &Seen) -> Response<Body> {
    if seen.path == "/stream" {
        return chunked(&[], |frames| {
            while frames.blocking_send(Ok(Frame::data("tick\n".into()))).is_ok() {
                std::thread::sleep(Duration::from_millis(50));
            }
        });
    }
    let body = String::from_utf8_lossy(&seen.body[..seen.body.len().min(MAX_ECHOED_BYTES)]);
    let request = format!("{} {}?{}\n{:?}\n{body}\n", seen.method, seen.path, seen.query, seen.headers);
    reply(200, &[("x-echo", seen.header("authorization"))], request)
}

/// The value of a JavaScript expression, compressed by Node, whose encoders share no code with Garita's decoders.
pub fn compressed(coding: &str, expression: &str) -> Vec<u8> {
    let function = match coding {
        "gzip" => "gzipSync",
        "deflate" => "deflateSync",
        "br" => "brotliCompressSync",
        "zstd" => "zstdCompressSync",
        _ => panic!("Node has no encoder for {coding}"),
    };
    let script = format!("process.stdout.write(require('zlib').{function}({expression}))");
    Command::new(format!("{TOOLS}/bin/node")).args(["-e", &script]).output().unwrap().stdout
}
