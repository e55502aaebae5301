//! Answering on the admin page. Each list is taller than the window, and what counts is what the origin has received.

use serde_json::json;

use crate::rig::far::Far;
use crate::rig::page::Browser;
use crate::rig::postgres::{PSQL, Postgres};
use crate::rig::*;

/// No client gives up, and so changes its card, while a test is at work.
fn patient_rig() -> Rig {
    Rig::new(&format!("{DEPLOY}approvals: {{hold: 10m}}"))
}

/// Starts an agent with this many writes waiting, to `/card-1` and so on, in that order.
fn agent_with_cards(rig: &Rig, browser: &mut Browser, count: usize) -> Job {
    let mut agent = rig.start_agent(SHELL);
    for number in 1..=count {
        agent.send(&format!("call https://api.example/card-{number} -d x >/dev/null &\n"));
        browser.run(&format!("await counts({number})"));
    }
    agent
}

/// The origin gets exactly these writes, and every card that was not answered still waits.
#[track_caller]
fn assert_sent(rig: &Rig, browser: &mut Browser, numbers: &[u32], still_waiting: usize) {
    browser.run(&format!("await counts({still_waiting}); await settle()"));
    wait_until("the writes have arrived", || rig.origin.seen().len() >= numbers.len());
    let expected: Vec<String> = numbers.iter().map(|number| format!("POST /card-{number}")).collect();
    assert_eq!(rig.origin.requests(), expected);
    assert_eq!(rig.cards().len(), still_waiting);
}

#[test]
fn a_click_answers_only_the_card_that_the_person_chose() {
    let rig = patient_rig();
    let mut browser = Browser::signed_in(&rig);
    let _agent = agent_with_cards(&rig, &mut browser, 8);

    browser.run(
        "await page.evaluate(() => scrollTo(0, 1e6)); await settle();
         await card('card-8').getByRole('button', {name: 'Approve once'}).dblclick({delay: 120});
         await sees('Approved: POST https://api.example/card-8'); await sees('double click was ignored')",
    );
    assert_sent(&rig, &mut browser, &[8], 7);

    // The last card leaves just before a click, and the page scrolls the one above it into its place.
    browser.run(
        "await card('card-7').getByRole('button', {name: 'Approve once'}).evaluate((approve) => {
           const {x, y} = approve.getBoundingClientRect();
           new MutationObserver((_, observer) => {
             observer.disconnect();
             globalThis.hit = document.elementFromPoint(x + 9, y + 9);
             hit.click();
           }).observe(approve.closest('article').parentNode, {childList: true});
         })",
    );
    rig.sh(&format!("garita deny {}", text(&rig.cards()[6]["id"]))).ok();
    let hit = browser.run("await sees('the list had just moved'); return page.evaluate(() => hit.textContent)");
    assert_has(text(&hit), &["Approve once"]);
    assert_sent(&rig, &mut browser, &[8], 6);

    browser.run(
        "await page.evaluate(() => scrollTo(0, 0)); await card('card-2').locator('.what').click(); await press('a')",
    );
    assert_sent(&rig, &mut browser, &[8, 2], 5);
    browser.run("await tabTo('Approve once', card('card-4')); await press('a')");
    assert_sent(&rig, &mut browser, &[8, 2, 4], 4);

    // A dropped poll and a dropped answer leave the page and the card usable.
    browser.run(
        "await Promise.all([page.route('**/api/state', (route) => route.abort(), {times: 1}), page.waitForEvent('requestfailed')]);
         await page.route('**/api/approve', (route) => route.abort(), {times: 1});
         await click('Approve once', card('card-1')); await sees('Garita does not answer. If');
         await settle(); await click('Approve once', card('card-1'))",
    );
    assert_sent(&rig, &mut browser, &[8, 2, 4, 1], 3);

    rig.sh("garita stop").ok();
    browser.run("await sees(/the daemon stopped|It keeps trying/)");
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn a_key_answers_only_a_selected_card_that_is_in_view_and_has_stood_still() {
    let rig = patient_rig();
    rig.sh("garita lock").ok();
    let mut browser = Browser::open(&rig);
    let sign_ins = browser.run(&format!(
        "let count = 0; page.on('request', (request) => count += request.url().endsWith('sign_in'));
         await tabTo('Passphrase'); await page.keyboard.type('{PASSPHRASE}'); await press('Enter'); await press('Enter');
         await sees('Nothing is waiting'); return count"
    ));
    assert_eq!(sign_ins, 1);
    let mut agent = agent_with_cards(&rig, &mut browser, 20);

    // These keys come with no pause, however busy the machine is.
    let is_in_view = browser.run(
        "await settle();
         await page.evaluate(() => { for (const key of 'jja') dispatchEvent(new KeyboardEvent('keydown', {key})) });
         await sees('the list had just moved');
         const {y, height} = await card('card-3').boundingBox(); return y >= 0 && y + height <= 760",
    );
    assert_eq!(is_in_view, true);
    assert_sent(&rig, &mut browser, &[], 20);

    // The selection goes on from the answered card, and a press at that very moment is ignored.
    browser.run(
        "await page.evaluate(() => new MutationObserver((_, observer) => {
           observer.disconnect();
           dispatchEvent(new KeyboardEvent('keydown', {key: 'a'}));
         }).observe(document.querySelector('article').parentNode, {childList: true}));
         await press('a')",
    );
    assert_sent(&rig, &mut browser, &[3], 19);
    browser.run("await press('a')");
    assert_sent(&rig, &mut browser, &[3, 4], 18);

    browser.run("await page.evaluate(() => scrollTo(0, 1e6)); await press('a'); await sees('was out of view')");
    assert_sent(&rig, &mut browser, &[3, 4], 18);
    browser.run(
        "await page.getByText('was out of view').waitFor({state: 'detached'});
         await tabTo('Approve once', card('card-5')); await page.evaluate(() => scrollTo(0, 1e6));
         await press('Space'); await sees('was out of view')",
    );
    assert_sent(&rig, &mut browser, &[3, 4], 18);
    browser.run("await press('d'); await sees('Denied: POST https://api.example/card-5')");

    // A card that is answered elsewhere hands the selection to no other.
    rig.sh(&format!("garita deny {}", text(&rig.cards()[2]["id"]))).ok();
    browser.run("await counts(16); await settle(); await press('a'); await sees('No card is selected')");

    agent.send("seq 45000 | call https://api.example/card-21 --data-binary @- >/dev/null &\n");
    browser.run("await counts(17); await press('k'); await settle(); await press('a'); await sees('Press O')");
    assert_sent(&rig, &mut browser, &[3, 4], 17);
    let last_line =
        browser.run("await press('o'); await settle(); return card('card-21').locator('.block').textContent()");
    assert!(text(&last_line).ends_with("│ 45000\n"));
    browser.run("await press('a')");
    assert_sent(&rig, &mut browser, &[3, 4, 21], 16);
    browser.run("await press('a'); await sees('No card is selected')");
    assert_sent(&rig, &mut browser, &[3, 4, 21], 16);
}

#[test]
fn a_lasting_approval_is_given_listed_and_revoked_and_a_double_click_revokes_one_session() {
    let rig = patient_rig();
    let mut browser = Browser::signed_in(&rig);
    let mut agent = rig.start_agent(SHELL);
    let comment = |number: u32| format!("call https://api.example/comments/{number} -d x");
    agent.send(&format!("{}\n", comment(1)));
    browser.run("await counts(1); await settle(); await press('l'); await sees('Allowed these for 15 minutes')");
    assert_eq!(agent.line(), "200");
    assert_eq!(agent.ask(&comment(2)), "200");

    browser.run("await press('2'); await sees('Grants'); await sees('2 uses'); await sees('Wrote'); await settle()");
    browser.screenshot("grants");
    browser.run(
        "await page.getByRole('button', {name: 'Revoke the approval'}).click(); await sees('Revoked the approval of')",
    );
    agent.send(&format!("{}\n", comment(3)));
    browser.run("await press('1'); await counts(1); await click('More…'); await settle()");
    browser.screenshot("choices");
    browser.run("await click('Always allow')");
    assert_eq!(rig.origin.seen().len(), 2);
    browser.prove("Change the policy");
    assert_eq!(agent.line(), "200");
    assert_has(rig.sh("garita policy show").ok(), &["allow: [\"POST ", "/comments/*\"]"]);

    let mut other = rig.start_agent(SHELL);
    assert_eq!(other.ask(&comment(4)), "200");
    browser.run(
        "await press('2'); await sees('deploy × 1'); await settle();
         await page.getByRole('button', {name: /^Revoke .*session/}).first().dblclick({delay: 120});
         await sees(/Revoked .*, session/); await settle()",
    );
    assert_eq!(agent.ask(&comment(5)), "revoked");
    assert_eq!(other.ask(&comment(6)), "200");

    // A card that takes the place of one that has left unanswered is not selected.
    other.send("call https://api.example/first -d x; call https://api.example/second -d x\n");
    browser.run("await press('1'); await sees('api.example/first')");
    rig.deny();
    browser
        .run("await sees('api.example/second'); await settle(); await press('a'); await sees('No card is selected')");
    rig.deny();
    assert_eq!([other.line(), other.line()], ["denied", "denied"]);

    browser.run("await press('2'); await click('Revoke all'); await sees('Revoked 1 session.'); await sees('No agent is running')");
    assert_eq!(other.ask(&comment(7)), "revoked");
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn a_review_shows_its_difference_as_text_and_is_kept_or_put_back() {
    let rig = Rig::with_repository();
    let mut browser = Browser::signed_in(&rig);
    for (content, answer, outcome) in [("<b>kept</b>", "Keep", "Kept"), ("undone", "Put back", "Put back")] {
        rig.agent(&format!("echo '{content}' >.mcp.json")).ok();
        browser.run("await go('Sessions'); await sees('await review'); await go('Waiting')");
        browser.run(&format!("await sees('+{content}'); await settle()"));
        browser.screenshot("review");
        let notice = browser.run(&format!(
            "await click('{answer}'); await counts(0); return page.getByRole('log').getByText('{outcome}').textContent()"
        ));
        assert_has(text(&notice), &[".mcp.json"]);
        assert_eq!(rig.read("home/project/.mcp.json"), "<b>kept</b>\n");
    }
}

#[test]
fn a_database_is_added_and_its_sql_is_approved_as_written() {
    let rig = Rig::new("");
    let server = Postgres::start(&rig);
    let mut browser = Browser::signed_in(&rig);
    browser.run(&format!(
        "await go('Credentials'); await click('Add a credential');
         await page.getByLabel('Service').selectOption('A Postgres database');
         await fill('Name', 'shop'); await fill('Database', 'app@127.0.0.1:{}/shop'); await fill('Secret', '{SECRET}')",
        server.port
    ));
    browser.prove("Add");

    let agent = rig.start_agent(&format!("{PSQL} $DATABASE_URL -c \"DELETE FROM orders\n  WHERE item = 'tea'\""));
    browser.run("await go('Waiting'); await sees(\"WHERE item = 'tea'\"); await settle()");
    browser.screenshot("sql");
    assert_eq!(server.orders(), "3");
    browser.run("await press('a')");
    agent.finish().ok();
    assert_eq!(server.orders(), "2");
}

#[test]
fn a_session_on_another_machine_is_marked_as_reported() {
    let rig = patient_rig();
    let far = Far::new(&rig);
    let _attach = far.attach("--with deploy");
    let _agent = far.session("--unconfined", "call https://api.example/").start();
    let mut browser = Browser::signed_in(&rig);
    browser.run("await sees('NOT VERIFIED'); await sees(/^reported$/)");
    browser.screenshot("far");
    browser.run("await go('Sessions'); await sees('not approved')");
    let tags = browser.run("return page.locator('td .tag').allInnerTexts()");
    assert_eq!(tags, json!(["not approved", "reported, not verified", "unsigned"]));
}
