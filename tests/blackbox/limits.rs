//! A client that misbehaves cannot exhaust the daemon or starve other sessions.

use std::time::Instant;

use crate::rig::*;

#[test]
fn slow_heads_and_a_flood_of_resets_starve_no_other_session() {
    let rig = Rig::new(FREE);
    rig.add_client("rude.py");
    let mut slow = rig.start_agent("python rude.py slow");
    assert_eq!(slow.line(), "holding");
    let mut resets = rig.start_agent("python rude.py resets");
    assert_eq!(resets.line(), "dropped");
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    assert!(!resets.has_ended(), "the flood went on meanwhile");
    assert!(resets.finish().words().iter().all(|word| *word == "dropped"));
    assert_eq!(slow.line(), "200", "all 200 connections are closed when their time is up");
    assert!(peak_megabytes(&rig) < 200);
}

#[test]
fn bombs_and_a_body_past_the_limit_cost_no_memory() {
    let bomb = compressed("gzip", "Buffer.alloc(300e6)");
    let rig = Rig::serving(DEPLOY, {
        let bomb = bomb.clone();
        move |_| reply(200, &[("content-encoding", "gzip")], bomb.clone())
    });
    rig.write("home/project/bomb", bomb);
    let mut job = rig.start_agent(
        "curl -s https://api.example/ | head -c 200000000 | wc -c; truncate -s 9G huge; call -T huge https://api.example/ --http1.1
         call https://api.example/r.git/git-upload-pack -H 'Content-Type: application/x-git-upload-pack-request' -H 'Content-Encoding: gzip' --data-binary @bomb",
    );
    assert_eq!([job.line(), job.line()], ["200000000", "too_large"]);
    assert_has(text(&rig.deny()["detail"]), &["NOT SHOWN"]);
    assert!(peak_megabytes(&rig) < 160);
}

#[test]
fn a_flood_of_cards_or_refusals_is_bounded_and_leaves_other_sessions_alone() {
    let rig = Rig::new(DEPLOY);
    let flood = |url: &str| {
        rig.start_agent(&format!(
            r#"curl -sZ --parallel-max 100 -H "Authorization: Bearer $TOKEN" -d x -o /dev/null '{url}/[1-100000]'"#
        ))
    };
    let began = Instant::now();
    let _floods = [flood("https://api.example"), flood("https://other.example")];
    wait_until("the refusals are many", || rig.cards().len() == 32 && rig.activity().len() > 400);
    assert_eq!(rig.agent("call https://api.example/; sleep 3").ok(), "200");
    // Each flood gets a burst of 200 records, and then 10 a second. Up to 100 more are recorded and wait for their turn.
    let rows = rig.activity().len();
    assert!(rows as f64 <= 2.0 * (305.0 + 10.0 * began.elapsed().as_secs_f64()), "the log has {rows} rows");
    assert_eq!(rig.cards().len(), 32);
}
