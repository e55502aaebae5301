//! A relay that lies, and asks for more than it may have.

use garita_policy::{Code, Refusal, ReportedId, ReportedOpener, ReportedProcess, ReportedSession};
use garita_relay::{Arrival, Opener, Opening, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::rig::terminal::Terminal;
use crate::rig::*;

/// The test itself is the relay.
struct HostileRelay {
    opener: Opener,
    runtime: Runtime,
    _attach: Job,
}

impl HostileRelay {
    fn attached_to(rig: &Rig) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        rig.write("bridge", format!("exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&3 & exec cat >&3"));
        let attach = rig.shell("exec garita $KEY attach --with deploy -- bash $ROOT/bridge").start();
        let opener = runtime.block_on(async {
            let (mut tcp, _) = listener.accept().await.unwrap();
            tcp.set_nodelay(true).unwrap();
            tcp.write_all(garita_relay::greeting().as_bytes()).await.unwrap();
            let (opener, link) = garita_relay::connect(tcp).await.unwrap();
            tokio::spawn(link);
            opener
        });
        Self { opener, runtime, _attach: attach }
    }

    /// It claims to be confined, and to have a credential that was not lent.
    fn start_session(&self, number: u8) -> Result<Stream, Refusal> {
        let report = ReportedSession {
            id: ReportedId([number; 16]),
            ancestors: Vec::new(),
            root: ReportedProcess { pid: std::process::id(), path: format!("/bin/bash\x1b[2J\n{}", "x".repeat(5000)) },
            project: Some("shop\r".repeat(500)),
            confined: true,
            scope: Some(vec!["deploy".parse().unwrap(), "unlent".parse().unwrap()]),
            logins: Some(vec!["claude".into()]),
            has_short_bundle: false,
        };
        self.runtime.block_on(async {
            let mut stream = self.opener.open(&Opening::Session(report)).await.unwrap();
            let answer: Result<(), Refusal> = garita_relay::receive(&mut stream).await.unwrap();
            answer.map(|()| stream)
        })
    }

    fn post(&self, session: u8, host: &str) -> Stream {
        self.send(session, &format!("POST http://{host}/ HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"))
    }

    fn ask_for_credential(&self, session: u8, why: &str) {
        let body = serde_json::json!({"name": "pay", "hosts": [], "why": why}).to_string();
        let head = format!("POST {} HTTP/1.1\r\nConnection: close", garita_proxy::own::CREDENTIAL_REQUEST);
        let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        assert_has(self.reply(self.send(session, &request)), &["200 OK"]);
    }

    fn send(&self, session: u8, request: &str) -> Stream {
        let session = ReportedId([session; 16]);
        let opening = Opening::Connection { session, opener: ReportedOpener::default(), arrival: Arrival::ProxyPort };
        self.runtime.block_on(async {
            let mut stream = self.opener.open(&opening).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            stream
        })
    }

    fn reply(&self, mut stream: Stream) -> String {
        let mut reply = String::new();
        self.runtime.block_on(stream.read_to_string(&mut reply)).unwrap();
        reply
    }
}

#[test]
fn what_a_relay_reports_earns_it_nothing_and_its_sessions_share_one_allowance() {
    let rig = Rig::new(&format!("{DEPLOY}  unlent: {{hosts: [git.example]}}\napprovals: {{hold: 10m}}\n"));
    let relay = HostileRelay::attached_to(&rig);
    let mut sessions: Vec<Stream> = (0..64).map(|number| relay.start_session(number).unwrap()).collect();
    assert_eq!(relay.start_session(64).err().unwrap().code, Code::RateLimited);
    assert_eq!(relay.reply(relay.post(200, "other.example")), "");

    let _waiting: Vec<Stream> = (0..32).map(|session| relay.post(session, "other.example")).collect();
    wait_until("each has its card", || rig.cards().len() == 32);
    assert_has(relay.reply(relay.post(32, "other.example")), &["rate_limited"]);
    let card = rig.cards().remove(0);
    assert_eq!(card["opens"], serde_json::json!(["deploy"]));
    assert_eq!(card["confined"], false);
    assert_eq!(card["signature"], "unsigned");
    for shown in [text(&card["caller"]), text(&card["session_name"])] {
        assert!(shown.len() < 500 && !shown.contains(['\x1b', '\n', '\r']), "{shown}");
    }
    assert_has(rig.sh("garita pending").ok(), &["NOT VERIFIED"]);
    assert!(rig.rows("garita sessions --json").iter().all(|session| session["fingerprint"].is_null()));

    // A local session still gets its card.
    let _local = rig.session("", "call https://api.example/").start();
    wait_until("the local card is there", || rig.cards().len() == 33);

    sessions.clear();
    wait_until("the far sessions have ended", || rig.rows("garita sessions --json").len() == 1);
    let refusal = (65..=255)
        .find_map(|number| relay.start_session(number).err().filter(|refusal| refusal.message.contains("too many")));
    assert_eq!(refusal.unwrap().code, Code::RateLimited);
    assert_eq!(rig.origin.requests(), [""; 0]);
}

#[test]
fn a_denial_and_a_revocation_outlast_the_sessions_stream_and_only_an_approved_session_is_heard() {
    let rig = Rig::new(&format!("{DEPLOY}hosts: {{other: allow}}\n"));
    let relay = HostileRelay::attached_to(&rig);
    let mut denied = relay.start_session(1).unwrap();
    let waiting = relay.post(1, "other.example");
    // The daemon rings for the card.
    relay.runtime.block_on(garita_relay::receive::<()>(&mut denied)).unwrap();
    rig.deny();
    assert_has(relay.reply(waiting), &["denied"]);
    drop(denied);
    let _denied = wait_for("it can be reported again", || relay.start_session(1).ok());
    assert_has(relay.reply(relay.post(1, "other.example")), &["denied"]);

    let approved = relay.start_session(2).unwrap();
    let waiting = relay.post(2, "other.example");
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    terminal.shows("NOT VERIFIED");
    let card = rig.approve();
    assert_has(relay.reply(waiting), &["200 OK"]);
    relay.ask_for_credential(1, "words-of-the-denied");
    relay.ask_for_credential(2, "words-of-the-approved");
    assert!(!terminal.shows("words-of-the-approved").contains("words-of-the-denied"));

    drop(approved);
    wait_until("it has ended", || rig.rows("garita sessions --json").len() == 1);
    rig.sh(&format!("garita revoke {}", text(&card["session"]))).ok();
    let _revoked = relay.start_session(2).unwrap();
    assert_has(relay.reply(relay.post(2, "other.example")), &["revoked"]);
}
