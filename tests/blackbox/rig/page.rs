//! The admin page in real Chromium, and its API through curl.

use serde_json::{Value, json};

use super::{Job, PASSPHRASE, Rig, Run, TOOLS, text};

/// Runs JavaScript with Playwright's `page` and the helpers of `tests/clients/admin_page.cjs`.
pub struct Browser(Job);

impl Browser {
    pub fn open(rig: &Rig) -> Self {
        rig.add_client("admin_page.cjs");
        let url = rig.sh("garita admin").ok().to_owned();
        let node = format!("NODE_PATH={TOOLS}/node_modules TMPDIR=$ROOT exec node");
        Self(rig.shell(&format!("{node} admin_page.cjs {url} $(command -v chromium)")).start())
    }

    pub fn signed_in(rig: &Rig) -> Self {
        let mut browser = Self::open(rig);
        browser.prove("Sign in");
        browser
    }

    #[track_caller]
    pub fn run(&mut self, code: &str) -> Value {
        let mut answer: Value = serde_json::from_str(&self.0.ask(&code.replace('\n', " "))).unwrap();
        assert!(answer["error"].is_null(), "{}", text(&answer["error"]));
        answer["value"].take()
    }

    /// Gives the passphrase, clicks the button, and waits until the form has gone.
    #[track_caller]
    pub fn prove(&mut self, verb: &str) {
        self.run(&format!("await fill('Passphrase', '{PASSPHRASE}'); await click('{verb}')"));
        self.run("await page.getByLabel('Passphrase').waitFor({state: 'detached'})");
    }

    /// For a person to look at, where `GARITA_SCREENSHOTS` names a folder.
    pub fn screenshot(&mut self, name: &str) {
        if let Ok(folder) = std::env::var("GARITA_SCREENSHOTS") {
            self.run(&format!("await page.screenshot({{path: '{folder}/{name}.png', fullPage: true}})"));
            // That has resized the window.
            self.run("await settle()");
        }
    }
}

pub struct Api<'a> {
    rig: &'a Rig,
    pub url: String,
    /// curl's option for the page's own `Origin`.
    pub own_origin: String,
}

impl<'a> Api<'a> {
    pub fn of(rig: &'a Rig) -> Self {
        let url = rig.sh("garita admin").ok().to_owned();
        Self { rig, own_origin: format!("-H 'Origin: {url}'"), url }
    }

    pub fn curl(&self, path: &str, options: &str, body: &str) -> String {
        self.rig.shell(&format!("curl -s {}{path} {options}", self.url)).input(body).stdout
    }

    pub fn status(&self, call: &str, headers: &str, body: &str) -> String {
        self.curl(&format!("/api/{call}"), &format!("{headers} -d @- -o /dev/null -w '%{{http_code}}'"), body)
    }

    /// The reply to a call from the page's own origin that is not signed in.
    pub fn post(&self, call: &str, body: &str) -> String {
        self.curl(&format!("/api/{call}"), &format!("{} -d @-", self.own_origin), body)
    }

    /// Returns the headers of a page that is signed in.
    pub fn sign_in(&self) -> String {
        let answer: Value = serde_json::from_str(&self.post("sign_in", &passphrase_proof())).unwrap();
        format!("{} -H 'Authorization: Bearer {}'", self.own_origin, text(&answer["token"]))
    }
}

pub fn passphrase_proof() -> String {
    json!({"passphrase": PASSPHRASE}).to_string()
}
