//! The export of the log to an OpenTelemetry collector. What arrives is decoded with OTLP's official definitions.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::rig::postgres::{PSQL, Postgres};
use crate::rig::*;

const COLLECTOR_KEY: &str = "collector-key-0123456789abcdef";
const POLICY: &str = "\
credentials:
  deploy: {hosts: [api.example], env: TOKEN, approve: session, ask: ['POST /graphql']}
  collector: {hosts: [auth.example], inject: 'header:x-team-key', env: COLLECTOR, approve: session}
";
const EXPORT: &str = "export: {otlp: 'https://auth.example/otlp/', credential: collector}";

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Working,
    Down,
    /// It answers nothing until its mood changes.
    Stalled,
    /// It takes requests of up to this many bytes.
    Small(usize),
    Rejecting,
    /// Something else answers in its place.
    SignInPage,
}

#[derive(Clone, Default)]
struct Collector {
    mood: Arc<Mutex<Mood>>,
    accepted: Arc<Mutex<Vec<Bytes>>>,
}

impl Collector {
    fn rig(&self) -> Rig {
        let collector = self.clone();
        let rig = Rig::serving(POLICY, move |seen| {
            if seen.path.ends_with("/v1/logs") { collector.answer(seen) } else { reply(200, &[], "reply-words") }
        });
        rig.set_secret("collector", COLLECTOR_KEY);
        rig.add_client("otlp_logs.py");
        rig
    }

    fn answer(&self, seen: &Seen) -> http::Response<Body> {
        let protobuf = [("content-type", "application/x-protobuf")];
        let mood = *self.mood.lock().unwrap();
        match mood {
            _ if seen.header("content-type") != protobuf[0].1 => reply(415, &[], ""),
            Mood::Down => reply(503, &[("retry-after", "1")], seen.header("x-team-key").to_owned()),
            Mood::Stalled => {
                let mood = self.mood.clone();
                chunked(&protobuf, move |frames| {
                    wait_until("it is woken", || *mood.lock().unwrap() != Mood::Stalled);
                    let _ = frames.blocking_send(Err(std::io::Error::other("it has crashed")));
                })
            }
            Mood::Small(limit) if seen.body.len() > limit => reply(413, &[], ""),
            // `partial_success {rejected_log_records: 2}`
            Mood::Rejecting => reply(200, &protobuf, &b"\x0a\x02\x08\x02"[..]),
            Mood::SignInPage => reply(200, &[("content-type", "text/html"), ("retry-after", "1")], "<h1>Sign in</h1>"),
            Mood::Working | Mood::Small(_) => {
                self.accepted.lock().unwrap().push(seen.body.clone());
                reply(200, &protobuf, "")
            }
        }
    }

    fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    /// Waits until the export has caught up, and gives every record that has been accepted.
    fn records(&self, rig: &Rig) -> Vec<Value> {
        wait_until("the export is up to date", || rig.status()["export"]["behind"] == 0);
        for (number, request) in self.accepted.lock().unwrap().iter().enumerate() {
            rig.write(&format!("requests/{number:05}"), request);
        }
        rig.rows("python otlp_logs.py $ROOT/requests")
    }
}

fn find<'a>(records: &'a [Value], event: &str, body: &str) -> &'a Value {
    let found = records.iter().find(|record| record["event"] == event && text(&record["body"]).contains(body));
    found.unwrap_or_else(|| panic!("no {event} with {body} is among {records:#?}"))
}

#[track_caller]
fn assert_fields(record: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&record[key], value, "{key} of {record}");
    }
}

fn wait_for_problem(rig: &Rig, problem: &str) {
    wait_until(problem, || rig.sh("garita status").ok().contains(problem));
}

#[test]
fn every_record_and_the_signed_head_reach_the_collector_with_no_body_and_no_secret() {
    let collector = Collector::default();
    let rig = collector.rig();
    let placeholder = rig.agent("echo $COLLECTOR").ok().to_owned();
    let forge = format!("curl -s -H 'x-team-key: {placeholder}' -d x https://auth.example/forged");
    assert_eq!(rig.agent(&forge).ok(), "reply-words");
    // The log cannot mask this, since it is stored only afterwards.
    rig.agent("call https://api.example/later-secret-0123456789").ok();
    rig.set_secret("deploy", "later-secret-0123456789");
    assert!(rig.status()["export"].is_null());

    rig.apply(&format!("{POLICY}audit: {{{EXPORT}}}\n"));
    assert_has(rig.agent(&format!("echo \"[$COLLECTOR]\"; {forge}")).ok(), &["[]", "only for exporting"]);
    let job = rig.start_agent(
        r#"call 'https://api.example/a?page=2&access_token=abc'
           call https://api.example/graphql --json '{"query": "mutation { pay(to: \"body-words\") }"}'
           call https://other.example/b"#,
    );
    let card = rig.approve();
    job.finish().ok();

    let records = collector.records(&rig);
    let read = json!({
        "service.name": "garita", "session.id": card["session"], "http.request.method": "GET", "url.scheme": "https",
        "url.full": "https://api.example/a?page=2&access_token=***", "url.path": "/a", "server.address": "api.example",
        "server.port": 443, "garita.credential": "deploy", "garita.access": "read", "severity": "INFO",
    });
    assert_fields(find(&records, "garita.request", "/a?"), read.clone());
    assert_fields(find(&records, "garita.response", "/a?"), read);
    assert_fields(find(&records, "garita.response", "/a?"), json!({"http.response.status_code": 200}));
    assert_fields(
        find(&records, "garita.request", "/graphql"),
        json!({"garita.deed": "pay", "garita.card": card["id"]}),
    );
    assert_fields(find(&records, "garita.refusal", "/b"), json!({"error.type": "wrong_host", "severity": "WARN"}));
    assert_fields(find(&records, "garita.approved", "/graphql"), json!({"server.address": "api.example"}));
    assert_eq!(records[0]["host.name"], rig.sh("uname -n").ok());
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(records.iter().all(|record| now.abs_diff(record["seconds"].as_u64().unwrap()) < 3600));

    let exported: Vec<u64> = records.iter().filter_map(|record| record["garita.record"].as_u64()).collect();
    assert!(exported.is_sorted_by(|one, next| one < next), "each comes once, in order: {exported:?}");
    let logged = rig.rows("garita $KEY audit activity --json; garita $KEY audit sessions --json");
    assert!(logged.iter().all(|row| exported.contains(&row["record"].as_u64().unwrap())));
    let head = &records.iter().rfind(|record| record["event"] == "garita.head").unwrap()["garita.head"];
    assert_eq!(head, rig.sh("garita audit head").ok());

    let everything = format!("{records:?}");
    let body_hash = logged.iter().find_map(|row| row["body_sha256"].as_str()).unwrap();
    assert_has(format!("{logged:?}"), &["later-secret"]);
    for private in [SECRET, COLLECTOR_KEY, "later-secret", "body-words", "reply-words", body_hash] {
        assert!(!everything.contains(private), "{private}");
    }
    let posts: Vec<Seen> = rig.origin.seen().into_iter().filter(|seen| seen.path == "/otlp/v1/logs").collect();
    assert!(!posts.is_empty() && posts.iter().all(|seen| seen.header("x-team-key") == COLLECTOR_KEY));
    assert_has(rig.sh("garita status").ok(), &["export https://auth.example/otlp/v1/logs, up to date"]);
    rig.sh("garita lock").ok();
    assert_has(rig.sh("garita status").ok(), &["behind, until the vault is unlocked"]);
}

#[test]
fn a_failing_collector_delays_no_request_and_loses_nothing_through_a_crash_and_pruning() {
    let collector = Collector::default();
    let rig = collector.rig();
    rig.apply(&format!("{POLICY}audit: {{keep: 1s, {EXPORT}}}\n"));
    rig.agent("call https://api.example/0").ok();
    collector.records(&rig);

    collector.set(Mood::Stalled);
    let posts = || rig.origin.requests().iter().filter(|request| request.ends_with("/v1/logs")).count();
    let before = posts();
    rig.agent("call https://api.example/1").ok();
    wait_until("the collector holds a request", || posts() > before);
    assert_eq!(rig.agent("call https://api.example/2").ok(), "200");
    collector.set(Mood::Down);
    wait_for_problem(&rig, "behind: the collector answered 503");
    assert!(!rig.read("daemon.log").contains(COLLECTOR_KEY));

    rig.sh(&format!("kill -9 {}", rig.status()["pid"])).ok();
    wait_until("it is gone", || rig.status()["state"] == "stopped");
    collector.set(Mood::SignInPage);
    rig.start_daemon();
    rig.agent("for number in $(seq 3 9); do call https://api.example/$number; done").ok();
    wait_for_problem(&rig, "the answer is not a collector's");
    assert!(rig.status()["export"]["behind"].as_u64().unwrap() > 18);

    collector.set(Mood::Small(4000));
    let records = collector.records(&rig);
    let paths_of = |event: &str| -> Vec<&str> {
        records.iter().filter(|record| record["event"] == event).map(|record| text(&record["url.path"])).collect()
    };
    let expected: Vec<String> = (0..=9).map(|number| format!("/{number}")).collect();
    assert_eq!(paths_of("garita.request"), expected);
    assert_eq!(paths_of("garita.response"), expected);
    let uids: Vec<&str> = records.iter().filter_map(|record| record["log.record.uid"].as_str()).collect();
    assert_eq!(BTreeSet::from_iter(&uids).len(), uids.len());
    wait_until("what has been exported is pruned", || rig.activity().is_empty());

    collector.set(Mood::Rejecting);
    rig.agent("true").ok();
    wait_for_problem(&rig, "the collector has rejected");
}

#[test]
fn the_collectors_head_shows_a_rolled_back_log_and_the_export_goes_on() {
    let collector = Collector::default();
    let rig = collector.rig();
    // A collector on this machine needs neither TLS nor a credential.
    rig.apply(&format!("{POLICY}audit: {{export: {{otlp: 'http://127.0.0.1:$PLAIN'}}}}\n"));
    rig.sh("garita stop; cp -a ~/.local/share/garita $ROOT/earlier").ok();
    rig.start_daemon();
    rig.agent("call https://api.example/to-be-hidden").ok();
    let records = collector.records(&rig);
    let head = text(&records.iter().rfind(|record| record["event"] == "garita.head").unwrap()["garita.head"]);
    rig.sh(&format!("garita audit verify --expect {head}")).ok();

    rig.sh("garita stop; rm -r ~/.local/share/garita; cp -a $ROOT/earlier ~/.local/share/garita; garita audit verify")
        .ok();
    assert_has(&rig.sh(&format!("garita audit verify --expect {head}")).stdout, &["NOT whole"]);

    // Here the vault says that more has been exported than the new log has.
    rig.start_daemon();
    collector.records(&rig);
    rig.sh("garita stop; rm -r ~/.local/share/garita/audit").ok();
    rig.start_daemon();
    rig.agent("call https://api.example/afresh").ok();
    let records = collector.records(&rig);
    find(&records, "garita.request", "/afresh");
    assert_fields(find(&records, "garita.log_altered", "no longer holds"), json!({"severity": "ERROR"}));
}

#[test]
fn sql_is_reported_and_exported_by_its_tables_and_its_text_stays_on_the_machine() {
    let collector = Collector::default();
    let rig = collector.rig();
    let server = Postgres::start(&rig);
    rig.apply(&format!(
        "credentials: {{shop: {{postgres: 'app@127.0.0.1:{}/shop'}}}}\naudit: {{export: {{otlp: 'http://localhost:$PLAIN'}}}}\n",
        server.port
    ));
    rig.set_secret("shop", SECRET);
    let job = rig.start_agent(&format!(
        r#"{PSQL} $DATABASE_URL -c "INSERT INTO events VALUES ('row-words')" -c "SELECT 'row-words'" \
           -c "DELETE FROM orders WHERE item = 'row-words'" -c "nonsense 'row-words'" -c "ALTER ROLE app PASSWORD 'row-words'"
           true"#
    ));
    let (output, cards) = rig.approve_all(job);
    assert!(!cards.is_empty());
    let told =
        ["Wrote    DELETE public.orders in shop at 127.0.0.1, with shop", "INSERT public.events in shop", "Refused"];
    assert_has(&output.stderr, &told);
    assert_has(rig.sh("garita $KEY audit activity --host 127.0.0.1").ok(), &["nonsense 'row-words'"]);
    assert_has(rig.sh("garita $KEY audit sessions").ok(), &["row-words"]);

    let records = collector.records(&rig);
    let expected =
        json!({"db.system.name": "postgresql", "db.namespace": "shop", "db.query.summary": "INSERT public.events"});
    assert_fields(find(&records, "garita.response", "done for INSERT public.events"), expected);
    assert!(!format!("{records:?}").contains("row-words"), "{records:#?}");
}

#[test]
fn an_export_that_would_expose_the_log_or_a_secret_is_refused() {
    let rig = Rig::idle();
    for (export, problem) in [
        ("otlp: 'http://collector.example:4318'", "plain http only to a collector on this machine"),
        ("otlp: 'https://me:hunter2@collector.example'", "takes no login"),
        ("otlp: 'collector.example:4317'", "is written https://HOST:PORT"),
        ("otlp: 'https://auth.example', credential: nobody", "there is no credential `nobody`"),
        ("otlp: 'https://auth.example', credential: deploy", "does not have auth.example among its hosts"),
        ("otlp: 'https://auth.example:4318', credential: collector", "does not have auth.example:4318"),
        ("otlp: 'http://localhost:4318', credential: collector", "never sent over plain HTTP"),
    ] {
        rig.write("policy.yaml", format!("{POLICY}audit: {{export: {{{export}}}}}\n"));
        let output = rig.sh("garita policy check $ROOT/policy.yaml");
        assert_has(output.failed(), &[problem, "line 4"]);
    }
}
