//! The log on the admin page: its filters, its chart, its exports and what it says of damage.

use std::fs;

use serde_json::{Value, json};

use crate::rig::page::Browser;
use crate::rig::*;

/// Waits until the requests that are listed end in these letters.
#[track_caller]
fn wait_for_rows(browser: &mut Browser, letters: &str) {
    browser.run(&format!(
        "await page.waitForFunction(() => document.querySelector('[aria-busy=false]') &&
           [...document.querySelectorAll('td .mono')].map((url) => url.innerText.at(-1)).join('') === '{letters}')"
    ));
}

#[test]
fn the_log_is_filtered_and_a_refusal_leads_to_the_smallest_change() {
    let rig = Rig::new(
        "credentials:
           deploy: {hosts: [api.example], env: TOKEN, approve: session, deny: ['* /admin/**']}  # no admin
           other: {hosts: [git.example], env: OTHER}\nhosts: {other: deny}",
    );
    rig.agent(
        "call https://api.example/a -d x; call https://api.example/admin/b; call https://api.example.eu.example/c",
    )
    .ok();
    rig.agent("TOKEN=$OTHER call https://git.example/d").ok();
    let session = text(&rig.activity()[3]["session"]).to_owned();
    let mut browser = Browser::signed_in(&rig);
    browser.run("await go('Activity'); await sees('Chain verified')");
    for (filter, value, expected) in [
        ("Search", "ADMIN/", "b"),
        ("Search", "wrong host", "c"),
        ("Search", &session, "d"),
        ("Session", &session, "d"),
        ("Credential", "deploy", "cba"),
        ("Host", "api.example", "ba"),
    ] {
        browser.run(&format!("await fill('{filter}', '{value}')"));
        wait_for_rows(&mut browser, expected);
        browser.run(&format!("await fill('{filter}', '')"));
        wait_for_rows(&mut browser, "dcba");
    }
    browser.run("await page.getByLabel('Only writes').check()");
    wait_for_rows(&mut browser, "a");
    browser.run("await page.getByLabel('Only writes').uncheck(); await fill('Search', 'wrong host')");
    wait_for_rows(&mut browser, "c");
    browser.run("await click('Allow…'); await sees('would get the real secret'); await press('Escape')");
    browser.run("await fill('Search', 'admin/')");
    wait_for_rows(&mut browser, "b");

    browser.run("await click('Allow…'); await sees('deny_except')");
    browser.prove("Apply");
    let results = rig.agent(
        "for letter in b e; do call https://api.example/admin/$letter; done; call https://api.example/admin/b -d x",
    );
    assert_eq!(results.words(), ["200", "policy", "policy"]);
    assert_eq!(rig.origin.requests(), ["POST /a", "GET /d", "GET /admin/b"]);
    assert_has(
        rig.sh("garita policy show").ok(),
        &["deny: ['* /admin/**'], deny_except: [\"GET /admin/b\"]}  # no admin"],
    );
    // The new rows come although a search is under way.
    wait_for_rows(&mut browser, "bebb");

    // The chart counts the period, and not only the rows below it.
    rig.agent(&format!("{CURL} 'https://api.example/[1-150]' >/dev/null")).ok();
    browser.run("await fill('Search', ''); await sees('153 allowed'); await sees('4 refused')");
    assert_eq!(browser.run("return page.locator('tbody tr').count()"), 100);
    browser.run("await click('Show older'); await sees('api.example/a')");
    browser.run("await page.getByLabel('Result').selectOption('refused')");
    wait_for_rows(&mut browser, "becb");

    let _asking = rig.start_agent("TOKEN=$OTHER call https://git.example/f -d x");
    rig.deny();
    browser.run("await page.getByLabel('Result').selectOption(''); await click('Decisions'); await sees('could have been forged')");
    browser.run("await fill('Credential', 'deploy'); await sees('Nothing matches')");
    browser.run("await fill('Credential', 'other'); await sees('git.example/f')");
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn a_damaged_or_cut_log_is_never_called_whole_and_its_export_says_so() {
    let rig = Rig::new(FREE);
    rig.agent(&format!("{CURL} 'https://api.example/[1-40]' >/dev/null")).ok();
    let mut browser = Browser::signed_in(&rig);
    let whole = browser.run("await go('Activity'); await sees('Chain verified'); return download('Export CSV')");
    assert_eq!(whole["name"], "garita-activity.csv");
    assert_eq!(text(&whole["text"]).lines().count(), 41);

    let file = rig.state().join("audit/0000000000000001.log");
    let original = fs::read(&file).unwrap();
    let flip_middle_byte = || {
        let mut bytes = fs::read(&file).unwrap();
        bytes[original.len() / 2] ^= 1;
        fs::write(&file, bytes).unwrap();
    };
    flip_middle_byte();
    for button in ["Export CSV", "Export JSON Lines"] {
        let export = browser.run(&format!("return download('{button}')"));
        assert_has(text(&export["name"]), &["incomplete"]);
        assert_has(text(&export["text"]).lines().last().unwrap(), &["INCOMPLETE", "is bad"]);
        browser.run("await sees('Chain broken')");
    }

    rig.sh("garita stop").ok();
    fs::write(&file, &original[..original.len() / 2]).unwrap();
    rig.start_daemon();
    let url = rig.sh("garita admin").ok().to_owned();
    browser.run(&format!("await page.goto('{url}/#activity')"));
    browser.prove("Sign in");
    // For a second after the unlock the end is reported as missing, and from then on the daemon's note of the loss is.
    wait_until("the page tells of the loss", || {
        let shown = browser.run("await go('Waiting'); await go('Activity'); await sees('Chain broken'); return text()");
        assert!(!text(&shown).contains("is whole"));
        text(&shown).contains("were cut or rewritten")
    });
}

#[test]
fn markup_from_an_agent_stays_text_and_in_order_in_every_view_and_in_the_exports() {
    let rig = Rig::new(DEPLOY);
    let name = "=1+1<img src=x onerror=alert(1)>\u{202e}";
    rig.sh(&format!("cp /usr/bin/curl '{name}'")).ok();
    let body = r#"{"<s>":"<script>1</script>","pay":"א 12 34 ב"}"#;
    let send = format!(
        r#"'./{name}' -g -H "Authorization: Bearer $TOKEN" -H 'X-A: <b>b</b>' 'https://api.example/%3Ci%3E?u' --json '{body}'"#
    );
    let send_elsewhere = send.replace("api.example", "other.example");
    let job = rig.start_agent(&format!("{send}; {send_elsewhere}; read"));
    let mut browser = Browser::signed_in(&rig);
    let is_in_order = browser.run(
        "await sees('<script>1</script>'); await sees('<b>b</b>');
         return page.getByText('12 34').evaluate(({firstChild: text}) => {
           const leftOf = (digits) => {
             const range = new Range();
             range.setStart(text, text.data.indexOf('א') + ' 12 34'.indexOf(digits) + 1);
             range.setEnd(text, range.startOffset + 1);
             return range.getBoundingClientRect().left;
           };
           return leftOf('12') < leftOf('34');
         })",
    );
    assert_eq!(is_in_order, true);
    browser.run("await settle(); await press('d')");
    for view in
        ["await go('Activity'); await sees('wrong host')", "await click('Decisions'); await sees('session started')"]
    {
        let shown = browser.run(&format!("{view}; return text()"));
        assert_has(text(&shown), &["<img src=x onerror=alert(1)>‹U+202E›"]);
        assert_eq!(browser.run("return page.locator('main img[src=x], main b, main s, main script').count()"), 0);
    }
    drop(job);
    rig.sh(&format!("PATH=.:$PATH garita run -- '{name}' --version")).ok();
    let decisions = browser.run("return download('Export CSV')");
    assert_has(text(&decisions["text"]), &["time,event,session", ",\"'=1+1<img"]);
    let requests = browser.run("await click('Requests'); return download('Export JSON Lines')");
    let rows: Vec<Value> = text(&requests["text"]).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows, rig.activity());
    assert_eq!(browser.run("return problems"), json!([]));
}
