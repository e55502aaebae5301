//! Whatever Garita puts on the wire is masked when it comes back, for as long as a stream lives.

use std::sync::{Arc, Mutex, mpsc};

use hyper::body::Frame;

use crate::rig::*;

#[test]
fn a_secret_in_the_url_is_masked_in_a_redirect_whatever_its_characters() {
    let policy = "credentials:
      in-query: {hosts: api.example, inject: 'query:key', env: QUERY}
      in-path: {hosts: api.example, inject: path, env: SEGMENT}\n";
    let rig = Rig::serving(policy, |seen| {
        let url = format!("{}?{}", seen.path, seen.query);
        let login = format!("/login?next={}", url.replace('%', "%25").replace(':', "%3A"));
        reply(301, &[("location", &url), ("link", &login)], format!("{url}\n"))
    });
    for secret in ["MARK/one+two:MARK", "MARK:one==MARK", "MARK one&two~*'MARK", "MARK%41é\"MARK"] {
        rig.set_secret("in-query", secret);
        rig.set_secret("in-path", secret);
        let output = rig.agent("curl -sSi https://api.example/a?key=$QUERY https://api.example/$SEGMENT/a");
        assert_has(output.ok(), &["location: /a?key=********", "link: /login?next=/a?key=********"]);
        assert!(!output.ok().contains("MARK"), "{}", output.ok());
    }
    let seen = rig.origin.seen();
    assert_eq!(seen[0].query, "key=MARK%2Fone%2Btwo:MARK");
    assert_eq!(seen[1].path, "/MARK%2Fone%2Btwo:MARK/a");
}

/// A host with a live request log: `/events` streams the `Authorization` of each later request.
fn live_log() -> impl Handler {
    let watchers: Arc<Mutex<Vec<mpsc::Sender<String>>>> = Arc::default();
    move |seen: &Seen| {
        if seen.path != "/events" {
            for watcher in watchers.lock().unwrap().iter() {
                let _ = watcher.send(format!("{}\n", seen.header("authorization")));
            }
            return reply(200, &[], "");
        }
        let (sender, events) = mpsc::channel();
        sender.send("open\n".to_owned()).unwrap();
        watchers.lock().unwrap().push(sender);
        chunked(&[], move |frames| {
            for event in events {
                let _ = frames.blocking_send(Ok(Frame::data(event.into())));
            }
        })
    }
}

#[test]
fn an_open_stream_masks_a_secret_that_is_rotated_or_fetched_later() {
    let rig = Rig::bare(live_log()).with_policy("");
    rig.write("fetched", "a-fetched-token");
    let fetched = format!("fetched: {{hosts: api.example, env: FETCHED, from: [cat, {}/fetched]}}", rig.root.display());
    // At first the host has a credential but no known secret, and the stream carries no placeholder.
    rig.apply(&format!("credentials:\n  {fetched}\n  deploy: {{hosts: api.example, env: TOKEN}}\n"));
    let mut stream = rig.start_agent("curl -sSN https://api.example/events");
    assert_eq!(stream.line(), "open");

    assert_eq!(rig.agent("TOKEN=$FETCHED call https://api.example/").ok(), "200");
    assert_eq!(stream.line(), "Bearer ***************");
    for secret in ["the-first-secret", "a-rotated-secret"] {
        rig.set_secret("deploy", secret);
        assert_eq!(rig.agent("call https://api.example/").ok(), "200");
        assert_eq!(rig.origin.seen().last().unwrap().header("authorization"), format!("Bearer {secret}"));
        assert_eq!(stream.line(), "Bearer ****************");
    }
    assert_eq!(rig.agent("TOKEN=no-secret-at-all call https://api.example/").ok(), "200");
    assert_eq!(stream.line(), "Bearer no-secret-at-all");
}

#[test]
fn a_stream_that_is_not_scrubbed_is_cut_when_its_host_gets_a_credential() {
    const OPEN: &str = "hosts: {other: allow}\n";
    let rig = Rig::serving(OPEN, live_log());
    let mut stream = rig.start_agent("curl -sN https://api.example/events; echo cut");
    assert_eq!(stream.line(), "open");

    rig.apply(&format!("{OPEN}credentials: {{elsewhere: {{hosts: other.example}}}}\n"));
    assert_eq!(rig.agent("TOKEN=still-open call https://api.example/").ok(), "200");
    assert_eq!(stream.line(), "Bearer still-open");

    rig.apply(&format!("{OPEN}{DEPLOY}"));
    assert_eq!(stream.line(), "cut");
}
