//! How SSH reaches its server: through a corporate proxy, through jump hosts, and for the first time.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use crate::rig::sshd::Sshd;
use crate::rig::*;

/// A proxy that leads port 2222 to `sshd_port` and refuses any other. It reports each request's first line.
fn start_proxy(sshd_port: u16) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (report, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let report = report.clone();
            std::thread::spawn(move || serve(client, sshd_port, &report));
        }
    });
    (port, requests)
}

fn serve(mut client: TcpStream, sshd_port: u16, report: &mpsc::Sender<String>) -> io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    report.send(head[0].clone()).unwrap();
    if !head[0].contains(":2222 ") {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
    }
    let mut server = TcpStream::connect(("127.0.0.1", sshd_port))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut from_client = client.try_clone()?;
    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut server, &mut client)?;
    Ok(())
}

#[test]
fn ssh_goes_through_the_corporate_proxy_and_its_refusal_names_the_way_round() {
    let rig = Rig::new("");
    let server = Sshd::start(&rig, "box", "");
    let user = &server.user;
    let (proxy_port, requests) = start_proxy(server.port);
    rig.apply(&format!("upstream: {{proxy: 'http://127.0.0.1:{proxy_port}'}}\n"));
    let accounts = format!("--ssh {user}@box.example:2222 --ssh {user}@box.example --ssh {}", server.account());
    rig.sh(&format!("garita $KEY add box {accounts} --approve session --generate >$ROOT/authorized_keys")).ok();
    rig.write("known", format!("* {}", rig.read("box-ecdsa.pub")));
    rig.sh("garita $KEY ssh-trust $ROOT/known").ok();

    assert_eq!(rig.agent(&format!("ssh -n -p 2222 {user}@box.example echo through")).ok(), "through");
    let refused = rig.agent(&format!("ssh -n {user}@box.example true"));
    assert_has(refused.failed(), &["it answered 403", "upstream.direct"]);
    // A server on this machine needs no proxy.
    assert_eq!(rig.agent(&format!("ssh -n -p {} {user}@127.0.0.1 echo direct", server.port)).ok(), "direct");
    let expected = ["CONNECT box.example:2222 HTTP/1.1", "CONNECT box.example:22 HTTP/1.1"];
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), expected);
}

#[test]
fn commands_that_meet_a_new_host_together_raise_one_card_for_its_key() {
    let (rig, server) = Rig::new("").with_sshd("session");
    rig.sh(&format!("garita $KEY ssh-trust --forget 127.0.0.1:{}", server.port)).ok();
    let job = rig.start_agent("for number in 1 2 3 4; do ssh -n box echo ran & done; wait");
    wait_until("each has been shown the key", || rig.read("box.log").matches("[preauth]").count() >= 4);
    rig.approve();
    assert_eq!(job.finish().words(), ["ran"; 4]);
    assert_eq!(rig.cards_raised().len(), 1);
}

#[test]
fn a_chain_of_jump_hosts_has_a_limit() {
    let (rig, server) = Rig::new("").with_sshd("session");
    let mut config = server.alias("hop0");
    for hop in 1..=17 {
        config += &format!("{}  ProxyJump hop{}\n", server.alias(&format!("hop{hop}")), hop - 1);
    }
    rig.write("home/.ssh/config", config);
    let through = |count| rig.agent(&format!("ssh -n hop{count} true"));
    through(2).ok();
    assert_has(through(17).failed(), &["at most 16 jump hosts"]);
}
