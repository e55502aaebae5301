//! Hosts that cut a reply, stall, or close their connection.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use hyper::body::Frame;

use crate::rig::*;

#[test]
fn a_reply_that_is_cut_never_looks_whole() {
    let rig = Rig::serving(FREE, |seen| {
        let headers: &[_] = if seen.path == "/sized" { &[("content-length", "100")] } else { &[] };
        if seen.path == "/gzip" {
            return reply(200, &[("content-encoding", "gzip")], compressed("gzip", "'whole text'")[..20].to_vec());
        }
        chunked(headers, |frames| {
            frames.blocking_send(Ok(Frame::data("part".into()))).unwrap();
            std::thread::sleep(Duration::from_millis(50));
            frames.blocking_send(Err(std::io::ErrorKind::ConnectionReset.into())).unwrap();
        })
    });
    let script = "for v in --http1.1 --http2; do for p in sized open gzip; do curl -so /dev/null $v https://api.example/$p && echo whole || echo cut; done; done";
    assert_eq!(rig.agent(script).words(), ["cut"; 6]);
    assert_eq!(rig.results(), ["upstream"; 6]);
}

#[test]
fn a_stalled_origin_holds_up_nobody_else_and_is_dropped_with_its_client() {
    let rig = Rig::serving(FREE, |seen| {
        if seen.path == "/stall" {
            loop {
                std::thread::park();
            }
        }
        reply(200, &[], "")
    });
    let mut agent = rig.start_agent(SHELL);
    for (version, arrived) in [("--http1.1", 1), ("--http2", 3)] {
        agent.ask(&format!("call {version} https://api.example/stall >/dev/null & echo"));
        wait_until("it stalls", || rig.origin.seen().len() == arrived);
        assert_eq!(agent.ask(&format!("call {version} https://api.example/; pkill -P $!")), "200");
    }
    assert_eq!(rig.results(), ["unknown", "200", "unknown", "200"]);
}

/// An origin that answers each connection's first request, and closes the connection when the second comes. Gives its
/// port, and each request as `METHOD /path`.
fn start_closing_origin(rig: &Rig) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut tls = (*rig.origin.tls).clone();
    tls.alpn_protocols.clear();
    let tls = Arc::new(tls);
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for tcp in listener.incoming().flatten() {
            let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), tcp);
            for answer in ["HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n", ""] {
                let mut request = [0; 4096];
                let Ok(1..) = stream.read(&mut request) else { break };
                sender.send(String::from_utf8_lossy(&request).split(" HTTP").next().unwrap().to_owned()).unwrap();
                let _ = stream.write_all(answer.as_bytes());
            }
        }
    });
    (port, requests)
}

#[test]
fn on_a_connection_that_closes_as_it_is_reused_a_read_is_repeated_and_a_write_is_not() {
    let rig = Rig::idle();
    let (port, requests) = start_closing_origin(&rig);
    let rig = rig.with_api_at(port, FREE);
    let output = rig.agent("c='call --http1.1 https://api.example'; $c/a; $c/b; $c/c -X POST; $c/last");
    assert_eq!(output.words(), ["200", "200", "upstream", "200"]);
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), ["GET /a", "GET /b", "GET /b", "POST /c", "GET /last"]);
}

/// The origin reads each body before it answers, since curl 7.88 can hang on a reply that overtakes its upload.
#[test]
fn an_origin_that_sends_goaway_during_or_between_requests_loses_none_and_gets_none_twice() {
    let server = "node -e \"const pem = require('fs').readFileSync('$PEM');
         require('http2').createSecureServer({key: pem, cert: pem}, (request, reply) => {
           const session = request.stream.session;
           if (request.url.startsWith('/during')) session.close();
           request.resume().on('end', () => { console.log(request.url); reply.end(() => session.goaway()); });
         }).listen($AT, '127.0.0.1', () => console.log('up'))\"";
    let (rig, mut origin) = Rig::idle().with_api_server(server, FREE);
    let mut paths: Vec<String> = (0..10).flat_map(|n| [format!("/during/{n}"), format!("/between/{n}")]).collect();
    // A repeat of the request before it would show in its place.
    paths.push("/last".into());
    let script = format!("for path in {}; do call https://api.example$path -d x; done", paths.join(" "));
    assert_eq!(rig.agent(&script).words(), vec!["200"; paths.len()]);
    for path in paths {
        assert_eq!(origin.line(), path);
    }
}
