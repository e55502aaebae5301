//! Reaching hosts through `upstream.proxy`.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::*;

/// A proxy that wants a login, and leads everything to the origin.
#[derive(Clone)]
struct CorporateProxy {
    tls_port: u16,
    plain_port: u16,
    request_lines: mpsc::Sender<String>,
}

impl CorporateProxy {
    /// Gives its port, and the first line of each request that it passes on.
    fn start(origin: &Origin) -> (u16, mpsc::Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (request_lines, receiver) = mpsc::channel();
        let proxy = Self { tls_port: origin.port, plain_port: origin.plain_port, request_lines };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let proxy = proxy.clone();
                std::thread::spawn(move || proxy.serve(client));
            }
        });
        (port, receiver)
    }

    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        if !head.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode("worker:pass/word"))) {
            return client.write_all(b"HTTP/1.1 407 Login\r\ncontent-length: 0\r\n\r\n");
        }
        if head[0].contains("/error") {
            // squid's error page repeats the request like this.
            let page = head.join("%0D%0A").replace('/', "%2F");
            return write!(client, "HTTP/1.1 503 No\r\ncontent-length: {}\r\n\r\n{page}", page.len());
        }
        self.request_lines.send(head[0].clone()).unwrap();
        let is_tunnel = head[0].starts_with("CONNECT");
        let mut origin = TcpStream::connect(("127.0.0.1", if is_tunnel { self.tls_port } else { self.plain_port }))?;
        if is_tunnel {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        } else {
            write!(origin, "{}\r\n\r\n", head[..2].join("\r\n"))?;
        }
        let mut from_client = client.try_clone()?;
        let mut to_origin = origin.try_clone()?;
        std::thread::spawn(move || io::copy(&mut from_client, &mut to_origin));
        io::copy(&mut origin, &mut client)?;
        Ok(())
    }
}

#[test]
fn a_corporate_proxy_gets_its_login_and_the_policy_does_not_show_it() {
    let rig = Rig::idle();
    let (port, requests) = CorporateProxy::start(&rig.origin);
    let policy = |password: &str| {
        format!(
            "{DEPLOY}hosts: {{allow: [other.example]}}\nupstream: {{ca_files: [origin-ca.pem], proxy: 'http://worker:{password}@127.0.0.1:{port}'}}"
        )
    };
    let rig = rig.with_policy(&policy("pass%2Fword"));
    assert_has(rig.agent("curl -sS http://other.example/error").ok(), &["proxy-authorization: Basic **********"]);
    assert_eq!(
        rig.agent("call https://api.example/; TOKEN=none; call https://other.example/; call http://other.example/x")
            .words(),
        ["200"; 3]
    );
    let expected = [
        "CONNECT api.example:443 HTTP/1.1",
        "CONNECT other.example:443 HTTP/1.1",
        "GET http://other.example/x HTTP/1.1",
    ];
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), expected);
    let shown = rig.sh("garita policy show");
    assert_has(shown.ok(), &[&format!("127.0.0.1:{port}")]);
    assert!(!shown.ok().contains("word"));
    rig.apply(&policy("mistaken"));
    assert_has(rig.agent("OUT=/tmp/o call https://api.example/; cat /tmp/o").ok(), &["407", "not sent"]);
}
