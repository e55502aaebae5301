//! The admin page's server, and how every view holds up in a narrow window and under an accessibility checker.

use serde_json::{Value, json};

use crate::rig::page::{Api, Browser, passphrase_proof};
use crate::rig::*;

#[test]
fn nothing_is_given_before_sign_in_or_to_another_origin() {
    let rig = Rig::new(DEPLOY);
    let api = Api::of(&rig);
    let calls = "state approve deny revoke revoke_grant lock log timeline report verify last_use settings difference \
                 propose passkey_creation change";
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
    let always = json!({"id": "any", "approval": "always"}).to_string();
    assert_has(api.curl("/api/approve", &format!("{signed_in} -d @-"), &always), &["takes the passphrase"]);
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
    assert_eq!(
        api.status("difference", &api.sign_in(), &json!({"text": format!("# {large}"), "base": ""}).to_string()),
        "200"
    );
    assert_eq!(api.post("sign_in", &json!(SECRET).to_string()), "Unknown call. Reload the page.");

    let guess = format!(
        r#"curl -s -o /dev/null -w '%{{http_code}}\n' {}/api/sign_in {} -d '{{"passphrase":"guess"}}'"#,
        api.url, api.own_origin
    );
    assert!(rig.sh(&format!("for i in $(seq 12); do {guess} & done; wait")).words().contains(&"429"));
}

/// Checks each view at a full, a half and a phone's width. The themes take turns.
fn tour(browser: &mut Browser) {
    for width in [1120, 720, 390] {
        browser.run(&format!("await page.setViewportSize({{width: {width}, height: 760}}); await click('Theme')"));
        for (view, when_loaded) in [
            ("Waiting", "counts(2)"),
            ("Sessions", "sees('Refused')"),
            ("Activity", "sees(/^\\d+ allowed/)"),
            ("Credentials", "sees('Passkeys')"),
        ] {
            let name = format!("{}-{width}", view.to_lowercase());
            browser.run(&format!("await go('{view}'); await {when_loaded}"));
            browser.screenshot(&name);
            assert_eq!(browser.run("return obstacles()"), json!([]), "{name}");
        }
    }
}

#[test]
fn every_view_passes_an_accessibility_check_and_fits_a_narrow_window() {
    let rig = Rig::new("");
    let mut browser = Browser::open(&rig);
    browser.screenshot("sign-in");
    assert_eq!(browser.run("return obstacles()"), json!([]));
    browser.prove("Sign in");
    browser.run("await sees('Nothing is waiting')");
    assert_eq!(browser.run("return obstacles()"), json!([]));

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
    tour(&mut browser);

    browser.run("await click('Add a credential')");
    browser.screenshot("dialog");
    assert_eq!(browser.run("return obstacles()"), json!([]));
    assert_eq!(browser.run("return problems"), json!([]));
}

#[test]
fn only_an_explicit_request_makes_an_ssh_key_and_an_encrypted_one_is_sent_to_the_terminal() {
    let rig = Rig::new("");
    let api = Api::of(&rig);
    let signed_in = api.sign_in();
    let change = |edit: Value| {
        let body = json!({"edit": edit, "proof": {"passphrase": PASSPHRASE}});
        api.curl("/api/change", &format!("{signed_in} -d @-"), &body.to_string())
    };
    let added = change(json!({"add": {"name": "box", "credential": {"ssh": ["me@box.example"]}, "secret": "new_key"}}));
    assert_has(added, &["ssh-ed25519 ", "garita-box"]);

    let new_key = |passphrase: &str| {
        rig.sh(&format!("rm -f key; ssh-keygen -q -t ed25519 -N '{passphrase}' -f key; cat key")).ok().to_owned()
    };
    let rotate = |key: &str| change(json!({"rotate": {"name": "box", "secret": {"given": key}}}));
    assert_has(rotate(""), &["the secret is empty"]);
    assert_has(rotate(&new_key("its own")), &["in a terminal"]);
    assert_eq!(rotate(&new_key("")), "null");
}
