//! Credentials, the policy and passkeys on the admin page.

use serde_json::{Value, json};

use crate::rig::page::{Api, Browser};
use crate::rig::*;

const STORED_INPUT: &str = "localStorage.getItem('prf-input')";

fn policy(rig: &Rig) -> String {
    rig.sh("garita policy show").ok().to_owned()
}

/// `fields` is code that fills in the rest of the form.
#[track_caller]
fn add(browser: &mut Browser, service: &str, fields: &str) {
    browser.run(&format!(
        "await click('Add a credential'); await page.getByLabel('Service').selectOption('{service}');
         await fill('Secret', '{SECRET}'); {fields}"
    ));
    browser.prove("Add");
}

#[test]
fn each_kind_of_credential_is_added_as_chosen_and_only_with_fresh_proof() {
    let rig = Rig::new("");
    let mut browser = Browser::signed_in(&rig);
    // The first one is added with the keyboard alone.
    browser.run(&format!(
        "await press('4'); await sees('No credentials yet'); await tabTo('Add a credential'); await press('Enter');
         await tabTo('Secret'); await page.keyboard.type('{SECRET}');
         await tabTo('Passphrase'); await page.keyboard.type('a guess'); await press('Enter'); await sees('Wrong passphrase');
         await page.keyboard.type('{PASSPHRASE}'); await press('Enter'); await sees('Added github.')"
    ));
    assert_eq!(browser.run("return page.evaluate(() => document.activeElement.textContent)"), "Add a credential");
    add(&mut browser, "github", "");
    add(&mut browser, "gitlab", "await fill('Host', 'git.example')");
    add(&mut browser, "Another HTTPS API", "await fill('Name', 'stripe'); await fill('Host', 'api.example')");
    let calls = "TOKEN=$GH_TOKEN call https://api.github.com/; TOKEN=$GITHUB_2_TOKEN call https://api.github.com/
                 TOKEN=$GITLAB_TOKEN call https://git.example/; TOKEN=$STRIPE_TOKEN call https://api.example/";
    assert_eq!(rig.agent(calls).words(), ["200"; 4]);
    assert!(rig.origin.seen().iter().all(|seen| seen.header("authorization") == format!("Bearer {SECRET}")));
    assert!(!policy(&rig).contains("service: stripe"));

    browser.run(&format!(
        "await click('Rotate github'); await fill('New secret', 'the-second\\nsecret'); await fill('Passphrase', '{PASSPHRASE}');
         await click('Rotate'); await sees('line break'); await fill('New secret', 'the-second-secret')"
    ));
    assert!(!text(&browser.run("return text()")).contains('`'));
    browser.prove("Rotate");
    rig.agent("TOKEN=$GH_TOKEN call https://api.github.com/").ok();
    assert_eq!(rig.origin.seen()[4].header("authorization"), "Bearer the-second-secret");
    browser.run("await sees('last used'); await click('Remove stripe')");
    browser.prove("Remove");
    assert!(!policy(&rig).contains("stripe"));

    let new_key = "await page.getByLabel('Make a new key').check()";
    add(
        &mut browser,
        "An SSH server",
        &format!("await fill('Name', 'box'); await fill('Account', 'me@box.example'); {new_key}"),
    );
    let public_key = || text(&rig.rows("garita list --json")[0]["public_key"]).to_owned();
    let first_key = public_key();
    browser.run(&format!(
        "await click('Rotate box'); await fill('Passphrase', '{PASSPHRASE}'); await click('Rotate'); await sees('Do you want a new key?')"
    ));
    assert_eq!(public_key(), first_key);
    let changes = browser.run(&format!(
        "let count = 0; page.on('request', (request) => count += request.url().endsWith('change'));
         {new_key}; await fill('Passphrase', '{PASSPHRASE}');
         await page.getByRole('button', {{name: 'Rotate', exact: true}}).dblclick();
         await sees('Replaced the secret of box'); return count"
    ));
    assert_eq!(changes, 1);
    assert_ne!(public_key(), first_key);
    assert_has(text(&browser.run("return page.locator('code.block').innerText()")), &[&public_key()]);
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn a_draft_outlasts_a_lock_and_a_reload_and_keeps_what_was_added_meanwhile() {
    let rig = Rig::new(&format!("# mine\n{DEPLOY}"));
    let mut browser = Browser::signed_in(&rig);
    browser.run("await go('Credentials'); globalThis.old = await page.getByLabel('Policy').inputValue()");
    browser.run("await fill('Policy', old.replace('env: TOKEN', 'service: githib')); await click('Review changes')");
    assert_eq!(
        browser.run("await sees('Line 3: credentials.deploy'); return page.locator('.editor mark').innerText()"),
        "3\n"
    );
    browser.screenshot("mistake");
    browser.run("await fill('Policy', 'lock_after: 1h'); await click('Review changes'); await sees('drops deploy'); await click('Cancel')");
    let restored = browser.run(
        "page.once('dialog', (question) => question.accept()); await click('Discard the draft');
         return await page.getByLabel('Policy').inputValue() === old",
    );
    assert_eq!(restored, true);

    browser.run("await fill('Policy', old + 'lock_after: 1h  # drafted\\n')");
    add(&mut browser, "github", "");
    browser.run("await click('Lock'); await sees('the vault was locked'); await page.reload()");
    browser.prove("Sign in");
    browser.run("await sees('Draft, not applied'); await click('Review changes'); await sees('+lock_after: 1h')");
    browser.prove("Apply");
    assert_has(policy(&rig), &["# mine", "deploy: {", "service: github", "lock_after: 1h  # drafted"]);
    assert!(!text(&browser.run("return text()")).contains("Draft, not applied"));
}

/// Has the passkey sign the daemon's challenge in a page at this origin, which also asks for a PRF output.
/// `prf_input` is code that gives the input in base64.
fn passkey_proof(browser: &mut Browser, api: &Api, origin: &str, prf_input: &str) -> Value {
    let options = api.post("passkey_request", "");
    browser.run(&format!(
        "await page.goto('{origin}'); return page.evaluate(async (options) => {{
           const extensions = {{prf: {{eval: {{first: Uint8Array.fromBase64({prf_input})}}}}}};
           const publicKey = {{...PublicKeyCredential.parseRequestOptionsFromJSON(options), extensions}};
           const passkey = await navigator.credentials.get({{publicKey}});
           const prf_output = new Uint8Array(passkey.getClientExtensionResults().prf.results.first).toBase64();
           return {{assertion: passkey.toJSON(), prf_output}};
         }}, {options})"
    ))
}

fn browser_with_passkey(rig: &Rig) -> Browser {
    let mut browser = Browser::signed_in(rig);
    browser.run("await go('Credentials'); await click('Add a passkey'); await fill('Name', 'Laptop')");
    browser.prove("Add");
    browser
}

#[test]
fn a_page_on_another_port_neither_signs_in_with_the_passkey_nor_learns_its_key() {
    let rig = Rig::new(DEPLOY);
    let mut browser = browser_with_passkey(&rig);
    let api = Api::of(&rig);
    let signs_in =
        |proof: &Value| api.post("sign_in", &json!({"unlocking_passkey": proof}).to_string()).contains("token");
    let dev_server = format!("http://localhost:{}/", rig.origin.plain_port);
    let own = passkey_proof(&mut browser, &api, &api.url, STORED_INPUT);
    let input = browser.run(&format!("return page.evaluate(() => {STORED_INPUT})"));

    // The dev server gets the same passkey to answer. It finds no input in its storage, nor in what the daemon tells it.
    let guessed = passkey_proof(&mut browser, &api, &dev_server, &format!("{STORED_INPUT} ?? ''"));
    assert_eq!(guessed["assertion"]["id"], own["assertion"]["id"]);
    assert_ne!(guessed["prf_output"], own["prf_output"]);
    assert!(!api.post("passkey_request", "").contains("prf"));
    assert!(!signs_in(&guessed));

    // With the input it would have the output, which shows that the input is the secret. Its signature still fails.
    rig.sh("garita lock").ok();
    let informed = passkey_proof(&mut browser, &api, &dev_server, &input.to_string());
    assert_eq!(informed["prf_output"], own["prf_output"]);
    assert!(!signs_in(&informed));
    assert!(!signs_in(&passkey_proof(&mut browser, &api, &api.url, "''")));
    assert_eq!(rig.status()["state"], "locked");

    assert!(signs_in(&own));
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");
    assert!(!signs_in(&own), "a signature serves once");

    let assertion = passkey_proof(&mut browser, &api, &api.url, STORED_INPUT)["assertion"].take();
    let edit = json!({"let_passkey_unlock": {"id": assertion["id"], "prf_output": guessed["prf_output"]}});
    let by_passkey = json!({"edit": edit, "proof": {"passkey": assertion}});
    assert_eq!(api.status("change", &api.sign_in(), &by_passkey.to_string()), "403");
}

#[test]
fn a_passkey_unlocks_until_the_passphrase_changes_or_it_is_removed() {
    let rig = Rig::new(DEPLOY);
    let mut browser = browser_with_passkey(&rig);
    let unlock = "await click('Lock'); await sees('the vault was locked'); await click('Use a passkey')";
    browser.run(&format!("{unlock}; await sees('Laptop unlocks')"));
    assert_eq!(rig.status()["state"], "unlocked");

    rig.sh("garita $KEY passwd --new-passphrase-file $ROOT/passphrase").ok();
    browser.run("await sees('the passphrase was changed'); await click('Use a passkey'); await sees('signs in only')");
    browser.run(&format!("{unlock}; await sees('does not unlock it')"));
    browser.prove("Sign in");
    let old_input = browser.run(&format!("return page.evaluate(() => {STORED_INPUT})"));
    browser.run("await click('Let it unlock… Laptop')");
    browser.prove("Allow");
    assert_ne!(browser.run(&format!("return page.evaluate(() => {STORED_INPUT})")), old_input);
    rig.sh("garita $KEY backup $ROOT/backup").ok();

    browser.run(&format!("{unlock}; await click('Remove the passkey Laptop'); await click('Use a passkey')"));
    browser.run("await sees('your passkey was removed')");
    rig.sh("garita lock").ok();
    browser.run("await click('Use a passkey'); await sees('does not unlock it')");

    // A backup holds the passkey with its key.
    let address = text(&rig.status()["admin"]).to_owned();
    rig.sh("garita stop; garita $KEY restore $ROOT/backup").ok();
    let _daemon = rig.shell(&format!("exec garita serve --listen 127.0.0.1:0 --admin-listen {address}")).start();
    wait_until("the daemon is up", || rig.status()["state"] == "locked");
    browser.run("await click('Use a passkey'); await sees('Laptop unlocks')");
    assert_eq!(rig.agent("call https://api.example/").ok(), "200");

    browser.run(
        "await useAuthenticator({hasPrf: false}); await click('Add a passkey'); await sees('It cannot unlock');
         await fill('Name', 'Old key')",
    );
    browser.prove("Add");
    browser.run("await page.reload(); await click('Use a passkey'); await sees('Old key signs in only')");
    browser.run(&format!("{unlock}; await sees('does not unlock it')"));
}
