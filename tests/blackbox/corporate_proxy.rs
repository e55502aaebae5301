//! Reaching hosts through `upstream.proxy`.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::*;

/// A proxy that wants a login, leads everything to the origin, and gives each request's first line.
fn corporate_proxy(tls_port: u16, plain_port: u16) -> (u16, mpsc::Receiver<String>) {
    let (listener, (told, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    let serve = move |mut client: TcpStream, told: mpsc::Sender<String>| {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        if !head.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode("worker:pass/word"))) {
            return client.write_all(b"HTTP/1.1 407 Login\r\ncontent-length: 0\r\n\r\n");
        }
        if head[0].contains("/error") {
            // As squid's error page does.
            let page = head.join("%0D%0A").replace('/', "%2F");
            return write!(client, "HTTP/1.1 503 No\r\ncontent-length: {}\r\n\r\n{page}", page.len());
        }
        let is_tunnel = head[0].starts_with("CONNECT");
        let mut origin = TcpStream::connect(("127.0.0.1", if is_tunnel { tls_port } else { plain_port }))?;
        told.send(head[0].clone()).unwrap();
        if is_tunnel {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")
        } else {
            write!(origin, "{}\r\n\r\n", head[..2].join("\r\n"))
        }?;
        let (mut from, mut to) = (client.try_clone()?, origin.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(&mut origin, &mut client).map(drop)
    };
    std::thread::spawn(move || {
        listener
            .incoming()
            .flatten()
            .map(|client| (client, told.clone()))
            .for_each(|(client, told)| drop(std::thread::spawn(move || serve(client, told))))
    });
    (port, requests)
}

#[test]
fn a_corporate_proxy_gets_its_login_and_the_policy_does_not_show_it() {
    let rig = Rig::bare(|_| reply(200, &[], ""));
    let (port, requests) = corporate_proxy(rig.origin.port, rig.origin.plain_port);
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
    assert!(!rig.sh("garita policy show").ok().contains("word"));
    rig.apply(&policy("mistaken"));
    assert_has(rig.agent("OUT=/tmp/o call https://api.example/; cat /tmp/o").ok(), &["407", "not sent"]);
}
