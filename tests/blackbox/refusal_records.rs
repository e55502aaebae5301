//! Every refusal is in the log, and nobody is asked about what would be refused anyway.

use crate::rig::*;

/// Sends a placeholder to the wrong host 20 times, and hangs up on each without reading its answer.
const IMPATIENT: &str = r#"
import os, socket, ssl, time
host, port = os.environ["GARITA_PROXY"].split(":")
context = ssl.create_default_context()
for number in range(20):
    tcp = socket.create_connection((host, int(port)))
    tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    tcp.sendall(b"CONNECT other.example:443 HTTP/1.1\r\n\r\n")
    tcp.recv(999)
    tls = context.wrap_socket(tcp, server_hostname="other.example")
    tls.sendall(f"GET /{number} HTTP/1.1\r\nHost: other.example\r\nAuthorization: Bearer {os.environ['TOKEN']}\r\n\r\n".encode())
    time.sleep(0.03)
    tls.close()
"#;

#[test]
fn after_a_flood_a_refused_request_is_recorded_even_if_its_client_leaves_at_once() {
    let rig = Rig::new("credentials: {deploy: {hosts: api.example, env: TOKEN, deny: ['* /no/**']}}\n");
    rig.write("home/project/impatient.py", IMPATIENT);
    let count = |code: &str| rig.results().iter().filter(|result| *result == code).count();
    let mut agent = rig.start_agent(SHELL);
    agent.send(&format!("{CURL} -Z 'https://api.example/no/[1-100000]' >/dev/null 2>&1 </dev/null &\n"));
    wait_until("refusals are being slowed", || count("policy") > 300);
    assert_eq!(agent.ask("python3 impatient.py; echo $?"), "0");
    wait_until("each has its record", || count("wrong_host") == 20);
}

#[test]
fn an_address_that_would_be_refused_raises_no_card() {
    let rig = Rig::new("");
    let admin = text(&rig.status()["admin"]).to_owned();
    let port = admin.rsplit(':').next().unwrap();
    rig.apply(&format!("credentials: {{deploy: {{hosts: ['{admin}', 'localhost:{port}'], env: TOKEN}}}}\n"));
    let script = format!(
        "call --noproxy '' -d x https://{admin}/
        call --noproxy '' -d x https://localhost:{port}/
        TOKEN=none
        call --noproxy '' http://127.0.0.2:$PLAIN/
        call --noproxy '' http://app.localhost:$PLAIN/"
    );
    assert_eq!(rig.agent(&script).words(), ["policy"; 4]);
    assert_eq!(rig.cards_raised(), [""; 0]);

    let job = rig.start_agent("TOKEN=none call https://other.example/");
    rig.approve();
    assert_eq!(job.finish().ok(), "200");
    assert_eq!(rig.cards_raised().len(), 1);
}

#[test]
fn a_record_holds_the_parts_of_its_action_with_no_secret_in_them() {
    let rig = Rig::new(FREE);
    rig.set_secret("deploy", "found-elsewhere");
    rig.agent("call -d x 'https://api.example/a/found-elsewhere?b=c'; call https://other.example/found-elsewhere").ok();
    let rows = rig.activity();
    let expected = serde_json::json!({
        "kind": "https", "host": "api.example", "port": 443, "method": "POST", "path": "/a/***************",
    });
    assert_eq!(rows[0]["parts"], expected);
    assert_eq!(rows[1]["result"], "wrong_host");
    assert_eq!(rows[1]["parts"]["path"], "/***************");
}
