//! The admin page, in real Chromium.

use serde_json::{Value, json};

use crate::rig::*;

struct Browser(Job);

impl Browser {
    fn open(rig: &Rig) -> Self {
        rig.add_client("admin_page.cjs");
        let url = rig.sh("garita admin").ok().to_owned();
        Self(
            rig.shell(&format!(
                "NODE_PATH={TOOLS}/node_modules TMPDIR=$ROOT exec node admin_page.cjs {url} $(command -v chromium)"
            ))
            .start(),
        )
    }

    fn signed_in(rig: &Rig) -> Self {
        let mut browser = Self::open(rig);
        browser.prove("Sign in");
        browser.run("await sees('Sessions')");
        browser
    }

    #[track_caller]
    fn run(&mut self, code: &str) -> Value {
        let mut answer: Value = serde_json::from_str(&self.0.ask(&code.replace('\n', " "))).unwrap();
        assert!(answer["error"].is_null(), "{}", text(&answer["error"]));
        answer["value"].take()
    }

    #[track_caller]
    fn prove(&mut self, verb: &str) {
        self.run(&format!("await fill('Passphrase', '{PASSPHRASE}'); await click('{verb}')"));
        self.run("await page.getByLabel('Passphrase').waitFor({state: 'detached'})");
    }

    /// For a person to look at, where `GARITA_SCREENSHOTS` names a folder.
    fn screenshot(&mut self, name: &str) {
        if let Ok(folder) = std::env::var("GARITA_SCREENSHOTS") {
            self.run(&format!(
                "await page.waitForTimeout(4200); await page.screenshot({{path: '{folder}/{name}.png'}})"
            ));
        }
    }
}

/// Calls the page's API with curl.
struct Api<'a> {
    rig: &'a Rig,
    url: String,
    own_origin: String,
}

impl<'a> Api<'a> {
    fn of(rig: &'a Rig) -> Self {
        let url = rig.sh("garita admin").ok().to_owned();
        Self { rig, own_origin: format!("-H 'Origin: {url}'"), url }
    }

    fn curl(&self, path: &str, options: &str, body: &str) -> String {
        self.rig.shell(&format!("curl -s {}{path} {options}", self.url)).input(body).stdout
    }

    fn status(&self, call: &str, headers: &str, body: &str) -> String {
        self.curl(&format!("/api/{call}"), &format!("{headers} -d @- -o /dev/null -w '%{{http_code}}'"), body)
    }

    /// The reply to a call from the page's own origin that is not signed in.
    fn post(&self, call: &str, body: &str) -> String {
        self.curl(&format!("/api/{call}"), &format!("{} -d @-", self.own_origin), body)
    }

    /// Returns the headers of a page that is signed in.
    fn sign_in(&self) -> String {
        let answer: Value = serde_json::from_str(&self.post("sign_in", &passphrase_proof())).unwrap();
        format!("{} -H 'Authorization: Bearer {}'", self.own_origin, text(&answer["token"]))
    }
}

fn passphrase_proof() -> String {
    json!({"passphrase": PASSPHRASE}).to_string()
}

#[test]
fn nothing_is_given_before_sign_in_or_to_another_origin() {
    let rig = Rig::new(DEPLOY);
    let api = Api::of(&rig);
    let calls =
        "state approve deny revoke lock log verify last_use settings difference propose passkey_creation change";
    for call in calls.split(' ') {
        assert_eq!(api.status(call, &api.own_origin, "{}"), "401", "{call}");
    }
    let rebound = format!("{} -H 'Host: rebound.example'", api.own_origin);
    for headers in ["", "-H 'Origin: http://localhost:3000'", "-H 'Origin: null'", &rebound] {
        assert_eq!(api.status("sign_in", headers, &passphrase_proof()), "403", "{headers}");
    }

    let signed_in = api.sign_in();
    let removal = json!({"edit": {"remove": "deploy"}, "proof": {"passphrase": "a guess"}});
    assert_eq!(api.status("change", &signed_in, &removal.to_string()), "403");
    assert_has(api.curl("/api/settings", &format!("-X POST {signed_in}"), ""), &["deploy"]);
    assert_has(api.curl("/api/lock", &format!("-i {signed_in}"), ""), &["405 Method Not Allowed"]);
    rig.sh("garita lock; garita $KEY unlock").ok();
    assert_eq!(api.status("settings", &signed_in, ""), "401");
}

#[test]
fn every_reply_has_the_security_headers_and_no_cookie() {
    let rig = Rig::new(DEPLOY);
    let api = Api::of(&rig);
    let by_address = format!("-H 'Host: {}'", api.url.replace("http://localhost", "127.0.0.1"));
    let sign_in = format!("{} -d @-", api.own_origin);
    let rows = [
        ("/", "", "200 OK"),
        ("/nothing", "", "404 Not Found"),
        ("/", "-H 'Host: rebound.example'", "403 Forbidden"),
        ("/", &by_address, &format!("location: {}", api.url)),
        ("/api/sign_in", &sign_in, "token"),
        ("/api/settings", &sign_in, "401 Unauthorized"),
    ];
    for (path, options, expected) in rows {
        let reply = api.curl(path, &format!("-i {options}"), &passphrase_proof());
        assert_has(&reply, &[expected, "frame-ancestors 'none'", "default-src 'none'", "no-store"]);
        assert!(!reply.contains("set-cookie"));
    }
}

#[test]
fn a_stranger_gets_small_bodies_few_guesses_and_no_echo() {
    let rig = Rig::new(DEPLOY);
    let api = Api::of(&rig);
    let large = "x".repeat(20_000);
    assert_eq!(api.status("sign_in", &api.own_origin, &json!({"passphrase": large}).to_string()), "413");
    assert_eq!(api.status("difference", &api.sign_in(), &json!(format!("# {large}")).to_string()), "200");
    assert_eq!(api.post("sign_in", &json!(SECRET).to_string()), "Unknown call. Reload the page.");

    let guess = format!(
        r#"curl -s -o /dev/null -w '%{{http_code}}\n' {}/api/sign_in {} -d '{{"passphrase":"guess"}}'"#,
        api.url, api.own_origin
    );
    assert!(rig.sh(&format!("for i in $(seq 12); do {guess} & done; wait")).words().contains(&"429"));
}

#[test]
fn one_key_answers_a_card_but_never_one_that_has_just_moved_or_is_cut_short() {
    let rig = Rig::new(DEPLOY);
    let mut browser = Browser::signed_in(&rig);
    let mut agent = rig.start_agent(SHELL);
    for (count, request) in [
        (1, "call https://api.example/first -d x"),
        (2, "call https://api.example/second -d x"),
        (3, "seq 40 | call https://api.example/long --data-binary @-"),
    ] {
        agent.send(&format!("{request} &\n"));
        browser.run(&format!("await counts({count})"));
    }
    // The second press comes the moment that the next card has taken the first one's place.
    browser.run(
        "await settle(); await page.evaluate(() => new MutationObserver((_, self) => { self.disconnect();
            dispatchEvent(new KeyboardEvent('keydown', {key: 'a'})); }).observe(document.querySelector('article').parentNode, {childList: true}));
         await page.keyboard.press('a'); await sees('Approved.'); await counts(2); await settle()",
    );
    assert_eq!(agent.line(), "200");
    assert_eq!(rig.cards().len(), 2);
    browser.run("await page.keyboard.press('d')");
    browser.run("await sees('Denied.')");
    browser.run("await counts(1)");
    browser.run("await settle()");
    browser.run("await page.keyboard.press('a')");
    browser.run("await settle()");
    assert_eq!(agent.line(), "denied");
    assert_eq!(rig.cards().len(), 1);
    browser.run("await page.keyboard.press('o')");
    browser.run("await sees('│ 40')");
    browser.run("await settle()");
    browser.run("await page.keyboard.press('a')");
    browser.run("await sees('Nothing is waiting')");
    assert_eq!(agent.line(), "200");
    browser.run("await page.keyboard.press('2')");
    browser.run("await sees('deploy × 2')");
    browser.run("await click('Revoke all')");
    browser.run("await sees('No agent is running')");
    assert_eq!(agent.ask("call https://api.example/"), "revoked");
}

#[test]
fn markup_from_an_agent_stays_text_in_every_view_and_in_the_exports() {
    let rig = Rig::new(DEPLOY);
    let name = "=1+1<img src=x onerror=alert(1)>\u{202e}";
    rig.sh(&format!("cp /usr/bin/curl '{name}'")).ok();
    let send = format!(
        r#"'./{name}' -g -H "Authorization: Bearer $TOKEN" -H 'X-A: <b>b</b>' 'https://api.example/%3Ci%3E?u' --json '{{"<s>":"<script>1</script>"}}'"#
    );
    let send_elsewhere = send.replace("api.example", "other.example");
    let job = rig.start_agent(&format!("{send}; {send_elsewhere}; read"));
    let mut browser = Browser::signed_in(&rig);
    browser.run(
        "await sees('<script>1</script>'); await sees('<b>b</b>'); await settle(); await page.keyboard.press('d')",
    );
    for view in
        ["await go('Activity'); await sees('wrong host')", "await click('Decisions'); await sees('session started')"]
    {
        let shown = browser.run(&format!(
            "{view}; return [await text(), await page.locator('main img[src=x], main b, main s, main script').count()]"
        ));
        assert_has(text(&shown[0]), &["<img src=x onerror=alert(1)>‹U+202E›"]);
        assert_eq!(shown[1], 0);
    }
    drop(job);
    rig.sh(&format!("PATH=.:$PATH garita run -- '{name}' --version")).ok();
    let export = |name: &str| {
        format!(
            "const [file] = await Promise.all([page.waitForEvent('download'), click('{name}')]); return (await (await file.createReadStream()).toArray()).join('')"
        )
    };
    assert_has(text(&browser.run(&export("Export CSV"))), &["time,event,session", ",\"'=1+1<img"]);
    let lines = browser.run(&format!("await click('Requests'); {}", export("Export JSON Lines")));
    let rows: Vec<Value> = text(&lines).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(rows, rig.activity());
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn the_log_is_filtered_and_a_refusal_leads_to_the_smallest_change() {
    let rig = Rig::new(
        "credentials:\n  deploy: {hosts: [api.example], env: TOKEN, only: ['GET /v1/**']}\nhosts: {other: allow}",
    );
    rig.agent("call https://api.example/v1/a; call https://api.example/v2/b; TOKEN=none call https://other.example/c")
        .ok();
    let mut browser = Browser::signed_in(&rig);
    browser.run("await go('Activity'); await sees('Chain verified')");
    assert!(!text(&browser.run("return text()")).contains("could have been forged"));
    browser.run("await click('Decisions'); await sees('could have been forged'); await click('Requests')");
    let shows = |letters: &str| {
        format!(
            "await page.waitForFunction(() => document.querySelector('[aria-busy=false]') &&
               [...document.querySelectorAll('td .mono')].map((url) => url.innerText.at(-1)).join('') === '{letters}')"
        )
    };
    for (filter, value, expected) in
        [("Search", "V2", "b"), ("Credential", "deploy", "ba"), ("Host", "other", "c"), ("Session", "nobody", "")]
    {
        browser.run(&format!("await fill('{filter}', '{value}'); {}", shows(expected)));
        browser.run(&format!("await fill('{filter}', ''); {}", shows("cba")));
    }
    browser.run(&format!("await page.getByLabel('Result').selectOption('refused'); {}", shows("b")));
    browser.run("await click('Allow…'); await sees('\"GET /v2/b\"]')");
    browser.prove("Apply");
    assert_eq!(rig.agent("call https://api.example/v2/b; call https://api.example/v2/c").words(), ["200", "policy"]);
    browser.run("await page.evaluate(() => document.activeElement.blur()); await sees('/v2/c')");
}

#[test]
fn credentials_and_policy_are_changed_only_with_fresh_proof() {
    let rig = Rig::new("");
    let mut browser = Browser::signed_in(&rig);
    browser.run("await go('Credentials'); await sees('No credentials yet')");
    browser.run(&format!("await click('Add a credential'); await fill('Secret', '{SECRET}')"));
    browser.run("await fill('Passphrase', 'a guess'); await click('Add'); await sees('Wrong passphrase')");
    browser.prove("Add");
    assert_eq!(rig.agent("TOKEN=$GH_TOKEN call https://api.github.com/").ok(), "200");
    browser.run("await click('Rotate github'); await fill('New secret', 'the-second-secret')");
    browser.prove("Rotate");
    rig.agent("TOKEN=$GH_TOKEN call https://api.github.com/").ok();
    assert_eq!(rig.origin.seen()[1].header("authorization"), "Bearer the-second-secret");
    assert!(!text(&browser.run("await settle(); return text()")).contains("not lately"));

    browser.run("globalThis.old = await page.getByLabel('Policy').inputValue()");
    browser.run("await fill('Policy', old + 'lock_afte: 1h'); await click('Review changes')");
    browser.run("await sees('unknown field')");
    browser.run("await fill('Policy', 'lock_after: 1h')");
    browser.run("await click('Review changes')");
    browser.run("await sees('drops github')");
    browser.run("await click('Cancel')");
    browser.run(
        "await fill('Policy', old + 'lock_after: 1h'); await click('Review changes'); await sees('+lock_after: 1h')",
    );
    browser.prove("Apply");
    browser.run("await click('Remove github')");
    browser.prove("Remove");
    let policy = rig.sh("garita policy show").ok().to_owned();
    assert!(policy.contains("lock_after: 1h") && !policy.contains("service: github"));
}

#[test]
fn a_passkey_signs_in_only_at_this_port_and_never_unlocks() {
    let rig = Rig::new(DEPLOY);
    let mut browser = Browser::signed_in(&rig);
    browser.run("await go('Credentials'); await click('Add a passkey')");
    browser.prove("Add");
    browser.run("await page.reload()");
    browser.run("await click('Use a passkey')");
    browser.run("await click('Remove deploy')");
    browser.run("await click('Use a passkey')");
    browser.run("await sees('No credentials yet')");

    // A dev server on another port gets the same passkey to sign our own challenge.
    let api = Api::of(&rig);
    let dev_server = format!("http://localhost:{}/", rig.origin.plain_port);
    for (origin, is_accepted) in [(&dev_server, false), (&api.url, true)] {
        let options = api.post("passkey_request", "");
        let proof = browser.run(&format!(
            "await page.goto('{origin}'); return page.evaluate(async (options) => {{
               const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(options);
               return {{passkey: (await navigator.credentials.get({{publicKey}})).toJSON()}};
             }}, {options})"
        ));
        let signs_in = || api.post("sign_in", &proof.to_string()).contains("token");
        assert_eq!(signs_in(), is_accepted);
        assert!(!signs_in(), "a signature serves once");
    }
    browser.run("await click('Use a passkey')");
    browser.run("await click('Lock')");
    browser.run("await sees('was locked')");
    browser.run("await click('Use a passkey')");
    browser.run("await sees('only the passphrase')");
    assert_eq!(rig.status()["state"], "locked");
}

#[test]
fn every_view_names_its_controls_empty_and_full() {
    let rig = Rig::new("");
    let mut browser = Browser::open(&rig);
    browser.screenshot("sign-in");
    browser.prove("Sign in");
    let mut tour = |state: &str| {
        for view in ["Waiting", "Sessions", "Activity", "Credentials"] {
            let outline =
                browser.run(&format!("await go('{view}'); await settle(); return page.locator('body').ariaSnapshot()"));
            let is_nameless = |line: &str| {
                ["button", "textbox", "searchbox", "combobox", "link"]
                    .iter()
                    .any(|role| line.trim_end_matches(':').ends_with(&format!("- {role}")))
            };
            assert_has(text(&outline), &[&format!("heading \"{view}\" [level=1]")]);
            assert!(!text(&outline).lines().any(is_nameless), "{outline}");
            browser.screenshot(&format!("{}-{state}", view.to_lowercase()));
        }
        browser.run("await click('Theme')");
    };
    tour("empty");
    rig.apply(&format!("{DEPLOY}  github: {{service: github}}\n  anthropic: {{service: anthropic}}"));
    for name in ["deploy", "github", "anthropic"] {
        rig.set_secret(name, SECRET);
    }
    rig.write("claude", format!(r#"{CALL}
        for n in $(seq 9); do TOKEN=$GH_TOKEN call https://api.github.com/repos/team/app/issues/$n; done; call https://other.example/collect
        call https://api.example/v1/drafts/7 -X PUT --json '{{"title":"Notes"}}'; TOKEN=$GH_TOKEN call -X DELETE https://api.github.com/repos/team/app
        call https://api.example/v1/releases --json '{{"revision":"8f3c2a1","environment":"production"}}'"#));
    let _agent =
        rig.shell("exec garita $KEY run -- sh -c 'cat >/tmp/claude; exec bash /tmp/claude' <$ROOT/claude").start();
    rig.approve();
    rig.card();
    let _other = rig.session("--unconfined", "TOKEN=none call https://other.example/docs").start();
    wait_until("both ask", || rig.cards().len() == 2);
    tour("full");
}

#[test]
fn the_page_makes_an_ssh_key_and_sends_an_encrypted_one_to_the_terminal() {
    let rig = Rig::new("");
    let api = Api::of(&rig);
    let signed_in = api.sign_in();
    let change = |edit: Value| {
        let body = json!({"edit": edit, "proof": {"passphrase": PASSPHRASE}});
        api.curl("/api/change", &format!("{signed_in} -d @-"), &body.to_string())
    };
    let added = change(json!({"add": {"name": "box", "credential": {"ssh": ["me@box.example"]}, "secret": ""}}));
    assert_has(added, &["ssh-ed25519 ", "garita-box"]);

    let new_key = |passphrase: &str| {
        rig.sh(&format!("rm -f key; ssh-keygen -q -t ed25519 -N '{passphrase}' -f key; cat key")).ok().to_owned()
    };
    assert_has(change(json!({"rotate": {"name": "box", "secret": new_key("its own")}})), &["in a terminal"]);
    assert_eq!(change(json!({"rotate": {"name": "box", "secret": new_key("")}})), "null");
}

#[test]
fn a_review_shows_its_difference_as_text_and_is_kept_or_put_back() {
    let rig = Rig::with_repository();
    let mut browser = Browser::signed_in(&rig);
    for (content, answer) in [("<b>kept</b>", "Keep"), ("undone", "Put back")] {
        rig.agent(&format!("echo '{content}' >.mcp.json")).ok();
        browser.run(&format!("await sees('+{content}'); await settle(); await click('{answer}')"));
        rig.wait_for_reviews(&[]);
        assert_eq!(rig.read("home/project/.mcp.json"), "<b>kept</b>\n");
    }
}
