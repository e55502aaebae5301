//! Searches and reports through the index, against a plain reading of every record.

use garita_policy::{Access, Action, HttpAction};

use super::*;

type RowTest<'a> = &'a dyn Fn(&ActivityRow) -> bool;

const HOSTS: [&str; 4] = ["a.example", "b.example:8443", "[::1]", "rare.example"];

fn add(log: &Log, session: &str, method: &str, url: &str) -> u64 {
    let action = Action::Http(HttpAction::new(method, url).unwrap());
    let request = Request {
        session: Some(session.into()),
        parts: Some(action.parts()),
        access: Access::without_policy(&action),
        ..Request::default()
    };
    log.append_intent(&Event::Request(request)).unwrap()
}

fn answer(log: &Log, request: u64, status: u32) {
    let result = Outcome::Number(status);
    log.append(&Event::Response(Response { request, result, unsent: false, body_sha256: None, message: None }));
}

fn roll_over(log: &Log) {
    let mut syncing = log.rollover.lock();
    *syncing = Some(log.start_rollover().unwrap());
    drop(syncing);
    log.sync().unwrap();
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

/// Gives a time that lies after every record so far, and before every later one.
fn next_millisecond() -> u64 {
    let later = now() + 1;
    while now() < later {}
    later
}

/// Requests of two sessions over several files and locks, with results that come late or never. Also gives each
/// request as `rows` should find it.
fn busy_log(rig: &Rig, seed: u64) -> (Arc<Log>, Vec<(u64, String)>, u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let log = rig.start_unlocked();
    let mut written = Vec::new();
    let mut unanswered = Vec::new();
    let mut midway = 0;
    for step in 0..400 {
        let host = if step == 30 { HOSTS[3] } else { HOSTS[random.usize(..3)] };
        let method = ["GET", "POST"][random.usize(..2)];
        let url = format!("https://{host}/{}", random.u8(..3));
        let record = add(&log, ["s1", "s2"][random.usize(..2)], method, &url);
        written.push((record, format!("{method} {url}")));
        unanswered.push(record);
        if random.u8(..10) > 0 {
            answer(&log, unanswered.swap_remove(random.usize(..unanswered.len())), [200, 500][random.usize(..2)]);
        }
        if step == 250 {
            midway = next_millisecond();
        }
        match random.u8(..100) {
            0 => roll_over(&log),
            1 => {
                add_note(&log, Happening::Locked);
                log.lock();
                written.push((
                    add(&log, "s1", "POST", "https://a.example/locked"),
                    "POST https://a.example/locked".into(),
                ));
                rig.unlock(&log);
            }
            // Each reader signs, and so ends a segment.
            2..40 => assert!(log.reader().is_ok()),
            _ => {}
        }
    }
    (log, written, midway)
}

fn rows(rows: impl Iterator<Item = ActivityRow>) -> Vec<String> {
    rows.map(|row| serde_json::to_string(&row).unwrap()).collect()
}

#[test]
fn the_index_finds_what_a_plain_reading_finds_whether_it_was_written_live_or_made_afterwards() {
    let rig = Rig::new();
    let (log, written, midway) = busy_log(&rig, 7);
    log.reader().unwrap();
    log.sync().unwrap();
    assert!(list_files(rig.path()).unwrap().len() > 2);
    let all: Vec<ActivityRow> = rig.reader().activity().collect();
    assert_eq!(Vec::from_iter(all.iter().map(|row| (row.record, row.action.clone()))), written);
    assert!(all.iter().any(|row| row.could_be_forged));
    assert!(all.iter().all(|row| row.could_be_forged == row.action.ends_with("/locked")));
    let start_of_period = crate::views::timestamp(midway);

    let named = |name: &str| Some(name.to_owned());
    let cases: [(Filter, RowTest); 6] = [
        (Filter::default(), &|_| true),
        (Filter { host: named("rare.example"), ..Filter::default() }, &|row| row.action.contains("rare")),
        (Filter { host: named("[::1]:443"), ..Filter::default() }, &|row| row.action.contains("::1")),
        (Filter { since: Some(midway), ..Filter::default() }, &|row| row.time >= start_of_period),
        (Filter { before: Some(300), ..Filter::default() }, &|row| row.record < 300),
        (Filter { session: named("S2"), writes: true, ..Filter::default() }, &|row| {
            row.session.as_deref() == Some("s2") && row.action.starts_with("POST")
        }),
    ];
    for is_made_afterwards in [false, true] {
        if is_made_afterwards {
            fs::remove_dir_all(rig.index.path()).unwrap();
        }
        for (filter, is_wanted) in &cases {
            let wanted: Vec<&ActivityRow> = all.iter().filter(|row| is_wanted(row)).collect();
            let expected: Vec<String> = wanted.iter().map(|row| serde_json::to_string(row).unwrap()).collect();
            let reader = log.reader().unwrap().with_filter(filter.clone());
            assert!(!expected.is_empty());
            assert_eq!(rows(reader.activity()), expected, "{filter:?}");
            assert!(rows(reader.activity_newest_first()).iter().rev().eq(&expected), "{filter:?}");
            assert_eq!(reader.checked().problems, [""; 0]);
        }
        for since in [None, Some(midway)] {
            let report = log.reader().unwrap().with_filter(Filter { since, ..Filter::default() }).report();
            let in_period = || all.iter().filter(|row| since.is_none() || row.time >= start_of_period);
            let items = || report.sessions.iter().flat_map(|session| &session.wrote);
            let count =
                |ending: Ending| items().filter(|item| item.ending == ending).map(|item| item.count).sum::<u64>();
            let writes = |result: Outcome| {
                in_period().filter(|row| row.access == Access::Write && row.result == result).count() as u64
            };
            assert_eq!(count(Ending::Sent), writes(Outcome::Number(200)));
            assert_eq!(count(Ending::Failed(Outcome::Number(500))), writes(Outcome::Number(500)));
            assert_eq!(count(Ending::Unanswered), writes(Outcome::UNKNOWN));
            let reads: u64 = report.sessions.iter().flat_map(|session| session.read.values()).sum();
            assert_eq!(reads, in_period().filter(|row| row.access == Access::Read).count() as u64);
        }
    }
}

#[test]
fn a_search_reads_only_the_blocks_that_hold_a_match() {
    let rig = Rig::new();
    let (log, _, _) = busy_log(&rig, 7);
    let records_read = |host: &str| {
        let reader = log.reader().unwrap().with_filter(Filter { host: Some(host.into()), ..Filter::default() });
        reader.activity().count();
        reader.checked().read
    };
    // This one also indexes what was written while the vault was locked.
    assert!(records_read("a.example") > 900);
    assert!((1..300).contains(&records_read("rare.example")));
    assert_eq!(records_read("absent.example"), 0);
    assert_eq!(log.reader().unwrap().report().checked.read, 0);
}

#[test]
fn a_missing_or_cut_file_is_noticed_though_the_index_would_skip_it() {
    let rig = Rig::new();
    let (log, _, _) = busy_log(&rig, 7);
    let problems = || log.reader().unwrap().report().checked.problems;
    assert_eq!(problems(), [""; 0]);
    for file in list_files(rig.path()).unwrap() {
        let whole = fs::read(&file.path).unwrap();
        let ends = record_ends(&file.path);
        fs::write(&file.path, &whole[..ends[ends.len() - 2]]).unwrap();
        assert!(!problems().is_empty(), "{} was cut", file.first);
        fs::remove_file(&file.path).unwrap();
        assert!(!problems().is_empty(), "{} was removed", file.first);
        fs::write(&file.path, whole).unwrap();
        assert_eq!(problems(), [""; 0]);
    }
}

#[test]
fn a_flood_of_paths_and_hosts_neither_grows_the_report_nor_hides_a_deed_or_a_host() {
    let rig = Rig::new();
    let log = rig.start_unlocked();
    for number in 0..1000 {
        answer(&log, add(&log, "s1", "POST", &format!("https://host{number}.example/a")), 200);
    }
    let action = Action::Http(HttpAction::new("POST", "https://a.example/graphql").unwrap());
    let call = |name: &str| {
        let request = Request {
            session: Some("s1".into()),
            parts: Some(action.parts()),
            access: Access::Write,
            calls: vec![name.into()],
            ..Request::default()
        };
        log.append_intent(&Event::Request(request)).unwrap()
    };
    for number in 0..150 {
        call(&format!("harmless{number}"));
    }
    add(&log, "s1", "DELETE", "https://a.example/b");
    call("deleteRepository");
    let request = call("deleteIssue");
    let result = Outcome::ABANDONED;
    log.append(&Event::Response(Response { request, result, unsent: true, body_sha256: None, message: None }));

    let SessionReport { wrote, refused, .. } = log.reader().unwrap().report().sessions.remove(0);
    let first: Vec<&str> = wrote[..3].iter().map(|item| item.what.as_str()).collect();
    assert_eq!(first[..2], ["deleteRepository at a.example", "DELETE a.example/b"]);
    assert!(first[2].starts_with("harmless"));
    assert_eq!(refused[0].what, "not sent: deleteIssue at a.example");
    assert_eq!(wrote.iter().map(|item| item.count).sum::<u64>(), 1152);
    assert!(wrote.len() < 950);
    let filter = Filter { host: Some("host999.example".into()), ..Filter::default() };
    assert_eq!(log.reader().unwrap().with_filter(filter).activity().count(), 1);
}

#[test]
fn the_sentences_of_release_0_2_give_their_host_and_whether_they_write() {
    let rig = Rig::new();
    let log = rig.start_unlocked();
    let cases = [
        ("GET https://a.example:8443/b?c=d", "a.example", Access::Read),
        ("POST http://[::1]/b", "::1", Access::Write),
        ("POST https://api.anthropic.com/v1/messages?beta=true", "api.anthropic.com", Access::Model),
        ("POST https://a.example/v1/messages", "a.example", Access::Write),
        ("POST https://a.example/app.git/git-upload-pack", "a.example", Access::Read),
        ("ssh git@a.example git-upload-pack 'app.git'", "a.example", Access::Read),
        ("ssh me@a.example:2222 mail you@b.example", "a.example", Access::Write),
        ("CONNECT a.example:443", "a.example", Access::Tunnel),
    ];
    for (sentence, _, _) in cases {
        add_request(&log, sentence);
    }
    let rows: Vec<ActivityRow> = log.reader().unwrap().activity().collect();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (&*row.action, row.host.as_deref().unwrap(), row.access))), cases);
}
