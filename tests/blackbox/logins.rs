//! Agents' subscription logins: each real agent against a stand-in for its hosts, inside a session and outside.

use std::process::Command;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;

use crate::rig::model::{self, ANSWER};
use crate::rig::subscription::{Agent, REAL, Subscription, start_plain_proxy};
use crate::rig::terminal::Terminal;
use crate::rig::*;

/// Sets `$ACCESS` to the access token in Claude Code's file, and defines `post` for its token endpoint.
const AS_CLAUDE: &str = r#"
ACCESS=$(grep -o 'sk-ant-oat01-[^"]*' ~/.claude/.credentials.json | head -1); TOKEN=$ACCESS
post() { curl -sS -w ' %header{garita-error}' -d "$1" https://platform.claude.com/v1/oauth/token; }
"#;

/// Someone who is logged in to one agent.
struct Person {
    rig: Rig,
    host: Arc<Subscription>,
}

impl Person {
    fn new(agent: Agent, is_expired: bool) -> Self {
        let host = Subscription::new(agent);
        host.state().oldest_valid = is_expired.into();
        let handler = host.clone();
        let rig = Rig::serving(DEPLOY, move |seen| handler.answer(seen));
        rig.write(agent.login_file(), agent.first_login(is_expired).to_string());
        if agent == Agent::Gemini {
            rig.write("home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
            rig.write("home/.gemini/google_accounts.json", r#"{"active": "test@example.com", "old": []}"#);
        }
        Self { rig, host }
    }

    fn prompt(&self) -> &'static str {
        match self.host.agent {
            Agent::Claude => "claude -p hi --allowedTools Bash </dev/null",
            Agent::Codex => {
                "codex exec --skip-git-repo-check --disable enable_request_compression -s danger-full-access hi </dev/null"
            }
            Agent::Gemini => "gemini --skip-trust -m gemini-2.5-flash -p hi </dev/null",
        }
    }

    fn inside(&self) -> Command {
        self.rig.shell(&format!("exec garita $KEY run -- {}", self.prompt()))
    }

    fn outside(&self) -> Command {
        let proxy = format!("http://127.0.0.1:{}", start_plain_proxy(self.rig.origin.port));
        let roots = self.rig.root.join("origin-ca.pem");
        let mut command = self.rig.shell(self.prompt());
        command.env("HTTPS_PROXY", &proxy).env("HTTP_PROXY", &proxy).env("METADATA_SERVER_DETECTION", "none");
        command.env("NODE_EXTRA_CA_CERTS", &roots).env("SSL_CERT_FILE", &roots);
        command
    }

    fn login(&self) -> String {
        self.rig.read(self.host.agent.login_file())
    }

    fn refreshes_asked_by_sessions(&self) -> usize {
        self.rig
            .activity()
            .iter()
            .filter(|row| row["action"].as_str().is_some_and(|action| action.ends_with("/token")))
            .count()
    }

    /// The real file holds the newest tokens, and the host still takes them.
    #[track_caller]
    fn assert_is_logged_in(&self) {
        let generation = self.host.state().generation;
        assert_has(self.login(), &[&self.host.agent.refresh_token(generation), &format!("access-{generation}-")]);
        assert!(!self.host.state().is_revoked);
    }

    /// Neither a new session nor what earlier ones left has a real token.
    #[track_caller]
    fn assert_no_session_has_a_token(&self) {
        let search = format!("grep -rls {REAL} ~ /tmp /proc/self/environ; true");
        assert_eq!(self.rig.agent(&search).ok(), "");
        let found = self.rig.sh(&format!("cd $ROOT; grep -rls {REAL} home; true"));
        assert_eq!(found.ok(), self.host.agent.login_file());
    }

    #[track_caller]
    fn assert_nothing_was_refused(&self) {
        let mut rows = self.rig.activity();
        rows.retain(|row| row["credential"].as_str().is_some_and(|name| name.ends_with(":login")));
        assert!(!rows.is_empty());
        rows.retain(|row| ["policy", "wrong_host", "misplaced"].iter().any(|code| row["result"] == *code));
        // Claude Code's artifacts publish what they are given, and it works without them.
        let refused = rows.iter().map(|row| text(&row["action"])).filter(|action| !action.contains("/api/artifacts/"));
        assert_eq!(refused.collect::<Vec<_>>(), [""; 0]);
        let is_new_login = |card: &String| card.contains("/token");
        assert!(self.rig.cards_raised().iter().all(is_new_login), "{:#?}", self.rig.cards_raised());
    }
}

#[track_caller]
fn assert_answered(output: &Output) {
    assert_has(output.ok(), &[ANSWER]);
    assert!(!output.stderr.contains("the session wrote"), "{}", output.stderr);
}

fn works_and_refreshes(agent: Agent) {
    let person = Person::new(agent, false);
    let first = person.login();
    assert_answered(&person.inside().finish());
    assert_eq!(person.login(), first);

    person.rig.write(agent.login_file(), agent.first_login(true).to_string());
    person.host.state().oldest_valid = 1;
    assert_answered(&person.inside().finish());
    assert_eq!(person.host.state().generation, 1);
    person.assert_is_logged_in();
    person.assert_nothing_was_refused();
    assert_eq!(person.rig.cards_raised(), [""; 0]);
    person.assert_no_session_has_a_token();

    assert_answered(&person.outside().finish());
    assert_eq!(person.host.state().requests_for_tokens, 1, "the agent takes the file that Garita wrote as fresh");
}

#[derive(Clone, Copy, PartialEq)]
enum First {
    Session,
    Outside,
}

/// The first has spent the refresh token, and has no answer yet, when the others find their own copies expired.
/// Both sessions must get their answers. Gives what the agent outside printed.
fn race(person: &Person, first: First) -> Output {
    person.host.hold_answers(true);
    let wait_for_refresh = || wait_until("the first refresh has arrived", || person.host.state().generation >= 1);
    let mut sessions = Vec::new();
    if first == First::Session {
        sessions.push(person.inside().start());
        wait_for_refresh();
    }
    let outside = person.outside().start();
    wait_for_refresh();
    while sessions.len() < 2 {
        sessions.push(person.inside().start());
    }
    wait_until("both sessions have asked", || person.refreshes_asked_by_sessions() >= 2);
    person.host.hold_answers(false);
    for session in sessions {
        assert_answered(&session.finish());
    }
    outside.finish()
}

fn survives_a_kill_in_mid_refresh(agent: Agent) {
    let person = Person::new(agent, true);
    person.host.hold_answers(true);
    let session = person.inside().start();
    wait_until("the token is spent", || person.host.state().generation == 1);
    session.signal(Signal::KILL);
    session.finish();
    wait_until("the session has ended", || person.rig.rows("garita sessions --json").is_empty());
    person.host.hold_answers(false);
    wait_until("the new tokens are stored", || person.login().contains("access-1-"));
    person.assert_is_logged_in();
}

fn logs_out_and_in(agent: Agent, log_out: &str, log_in: &str) {
    let person = Person::new(agent, false);
    let rig = &person.rig;
    let first = person.login();
    rig.agent(&format!("{log_out} && ! grep -s garita $ROOT/{}", agent.login_file())).ok();
    assert_eq!(person.login(), first);
    assert_answered(&person.inside().finish());

    let denied = rig.start_agent(log_in);
    rig.deny();
    denied.finish().failed();
    assert_eq!(person.login(), first);

    let approved = rig.start_agent(log_in);
    let card = rig.approve().to_string();
    assert!(card.contains("NEW LOGIN") && !card.contains("granted"), "{card}");
    approved.finish().ok();
    assert_eq!(person.host.state().generation, 1);
    person.assert_is_logged_in();
    person.assert_no_session_has_a_token();
    assert_answered(&person.outside().finish());
}

#[test]
fn claude_code_works_and_refreshes_with_placeholders() {
    works_and_refreshes(Agent::Claude);
}

#[test]
fn codex_works_and_refreshes_with_placeholders() {
    works_and_refreshes(Agent::Codex);
}

#[test]
fn gemini_cli_works_and_refreshes_with_placeholders() {
    works_and_refreshes(Agent::Gemini);
}

/// In a terminal the agents make many more calls as they start. `ready` is on the screen once a prompt can be typed.
fn works_in_a_terminal(person: &Person, command: &str, ready: &str) {
    let terminal = Terminal::open(&person.rig);
    terminal.type_line(&format!("garita $KEY run -- {command}"));
    terminal.shows(ready);
    terminal.tmux(&["send-keys", "-l", "first-prompt"]);
    terminal.shows("first-prompt");
    wait_until("the agent has answered", || {
        terminal.press("Enter");
        terminal.screen().contains(ANSWER)
    });
    person.assert_nothing_was_refused();
}

#[test]
fn claude_code_has_no_call_refused_in_a_terminal() {
    let person = Person::new(Agent::Claude, true);
    let after_the_first_run = json!({
        "hasCompletedOnboarding": true,
        "oauthAccount": {"accountUuid": "account", "organizationUuid": "organization", "emailAddress": "test@example.com"},
        "projects": {person.rig.project().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    person.rig.write("home/.claude.json", after_the_first_run.to_string());
    works_in_a_terminal(&person, "claude --permission-mode manual --allowedTools Bash", "❯");
}

#[test]
fn codex_has_no_call_refused_in_a_terminal() {
    let person = Person::new(Agent::Codex, true);
    let trust = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", person.rig.project());
    person.rig.write("home/.codex/config.toml", format!("features.enable_request_compression = false\n{trust}"));
    works_in_a_terminal(&person, "codex -s danger-full-access -a never", "›");
}

#[test]
fn claude_code_inside_and_outside_spends_a_refresh_token_once() {
    for first in [First::Session, First::Outside] {
        let person = Person::new(Agent::Claude, true);
        assert_answered(&race(&person, first));
        person.assert_is_logged_in();
        assert_eq!(person.host.state().requests_for_tokens, 1);
    }
}

/// Codex takes no lock while it refreshes, so nothing can keep the one outside from trying a spent token.
#[test]
fn codex_stays_logged_in_whoever_wins_a_race() {
    for first in [First::Session, First::Outside] {
        let person = Person::new(Agent::Codex, true);
        let mut outside = race(&person, first);
        if first == First::Session {
            // It may have lost, which fails that one run.
            outside = person.outside().finish();
        }
        assert_answered(&outside);
        person.assert_is_logged_in();
        assert_eq!(person.host.state().generation, 1);
    }
}

#[test]
fn a_codex_outside_that_loses_a_race_carries_on_with_the_tokens_that_garita_stored() {
    let person = Person::new(Agent::Codex, true);
    person.host.hold_answers(true);
    person.host.hold_refusals(true);
    let session = person.inside().start();
    wait_until("Garita has spent the token", || person.host.state().generation == 1);
    let outside = person.outside().start();
    wait_until("Codex has sent it too", || person.host.state().requests_for_tokens >= 2);
    person.host.hold_answers(false);
    wait_until("the new tokens are stored", || person.login().contains("access-1-"));
    person.host.hold_refusals(false);
    assert_answered(&outside.finish());
    assert_answered(&session.finish());
    person.assert_is_logged_in();
}

#[test]
fn gemini_cli_refreshes_inside_and_outside_at_once() {
    let person = Person::new(Agent::Gemini, true);
    assert_answered(&race(&person, First::Outside));
    assert_has(person.login(), &[&Agent::Gemini.refresh_token(0)]);
    assert!(!person.login().contains("access-0-"));
}

#[test]
fn a_session_that_is_killed_in_mid_refresh_loses_no_token() {
    for agent in [Agent::Claude, Agent::Codex, Agent::Gemini] {
        survives_a_kill_in_mid_refresh(agent);
    }
}

#[test]
fn a_token_that_is_turned_down_early_is_refreshed() {
    for agent in [Agent::Claude, Agent::Codex] {
        let person = Person::new(agent, false);
        person.host.state().oldest_valid = 1;
        assert_answered(&person.inside().finish());
        person.assert_is_logged_in();
    }
}

#[test]
fn claude_code_logs_out_only_its_session_and_logs_in_after_a_card() {
    let log_in =
        "claude auth login < <(until grep -qs Paste said; do sleep 0.1; done; echo 'granted#state'; sleep 600) >said";
    logs_out_and_in(Agent::Claude, "claude auth logout", &format!("rm -f said; {log_in}"));
}

#[test]
fn codex_logs_out_only_its_session_and_logs_in_after_a_card() {
    logs_out_and_in(Agent::Codex, "codex logout", "codex login --device-auth");
}

#[test]
fn gemini_cli_logs_in_after_a_card_and_logs_out_only_its_session() {
    let person = Person::new(Agent::Gemini, false);
    let rig = &person.rig;
    rig.sh("rm ~/.gemini/oauth_creds.json").ok();
    let terminal = Terminal::open(rig);
    terminal.type_line("NO_BROWSER=1 garita $KEY run -- gemini --skip-trust -m gemini-2.5-flash; echo status=$?");
    terminal.shows("authorization code");
    terminal.type_line("granted");
    assert_has(rig.approve().to_string(), &["NEW LOGIN"]);
    terminal.shows("Type your message");
    person.assert_nothing_was_refused();
    person.assert_is_logged_in();

    terminal.tmux(&["send-keys", "-l", "/auth logout"]);
    terminal.shows("/auth logout");
    wait_until("it has logged out", || {
        terminal.press("Enter");
        // A spare Enter chooses "Sign in" in the dialog that follows, and the next one gives an empty code.
        let screen = terminal.screen();
        screen.contains("signed out") || screen.contains("Authorization code is required")
    });
    person.assert_is_logged_in();
    person.assert_no_session_has_a_token();
    assert_answered(&person.outside().finish());
}

#[test]
fn a_logins_placeholder_works_only_for_the_agents_own_calls_in_its_own_sessions() {
    let person = Person::new(Agent::Claude, false);
    let rig = &person.rig;
    let calls = "OUT=echoed call https://api.anthropic.com/api/oauth/usage
        call -d x https://api.anthropic.com/api/oauth/claude_cli/create_api_key
        call -d x https://api.anthropic.com/v1/files
        call -d x https://platform.claude.com/v1/oauth/token
        call https://api.example/";
    assert_eq!(
        rig.agent(&format!("{AS_CLAUDE}{calls}")).words(),
        ["200", "policy", "policy", "wrong_host", "wrong_host"]
    );
    assert_has(rig.read("home/project/echoed"), &["Bearer ****"]);
    let exchange = rig.agent(&format!("{AS_CLAUDE}post grant_type=token-exchange\\&subject_token=$ACCESS"));
    assert!(exchange.ok().ends_with("policy"), "{}", exchange.stdout);
    assert_eq!(rig.origin.requests(), ["GET /api/oauth/usage"]);

    let placeholder = rig.agent(&format!("{AS_CLAUDE}echo $ACCESS")).ok().to_owned();
    let curl = format!("curl -sS -H 'Authorization: Bearer {placeholder}' https://mcp-proxy.anthropic.com/v1/mcp/a");
    assert_has(rig.sh(&format!("garita $KEY run -- {curl}")).ok(), &["started without `claude:login`"]);
}

#[test]
fn claude_codes_note_of_a_banner_passes_and_a_real_setting_asks() {
    let person = Person::new(Agent::Claude, false);
    let rig = &person.rig;
    let patch = |media_type: &str, query: &str, other_keys: &str| {
        let body = format!(r#"{{"dismissed_claudeai_banners_delta": {{"add": [{{"banner_id": "a"}}]}}{other_keys}}}"#);
        let url = format!("https://api.anthropic.com/api/oauth/account/settings{query}");
        format!("{AS_CLAUDE}call -X PATCH -H 'Content-Type: application/{media_type}' -d '{body}' '{url}'")
    };
    rig.agent(&patch("json", "", "")).ok();
    assert_eq!(rig.cards_raised(), [""; 0]);
    for change in [
        patch("json", "", r#", "grove_enabled": true"#),
        patch("json", "?grove_enabled=true", ""),
        patch("x-www-form-urlencoded", "", ""),
    ] {
        let job = rig.start_agent(&change);
        rig.deny();
        assert_eq!(job.finish().words(), ["denied"]);
    }
    assert_eq!(rig.origin.requests(), ["PATCH /api/oauth/account/settings"]);
}

#[test]
fn a_session_chooses_nothing_of_a_refresh_and_cannot_force_one() {
    let person = Person::new(Agent::Claude, true);
    person.rig.apply(&format!("{DEPLOY}hosts: {{allow: [platform.claude.com]}}"));
    let refresh = "post grant_type=refresh_token\\&refresh_token=$ACCESS\\&scope=org:create_api_key\\&client_id=other";
    let answers = person.rig.agent(&format!("{AS_CLAUDE}{refresh}; {refresh}"));
    assert!(answers.ok().matches("access_token").count() == 2 && !answers.stdout.contains(REAL), "{}", answers.stdout);
    let [sent] = &person.rig.origin.seen()[..] else { panic!("{:?}", person.rig.origin.requests()) };
    assert!(
        sent.text().contains("inference") && !sent.text().contains("create_api_key") && !sent.text().contains("other")
    );
}

#[test]
fn a_login_is_brokered_wherever_it_is_kept_and_whenever_it_appears() {
    let person = Person::new(Agent::Claude, false);
    let rig = &person.rig;
    let use_and_search = format!(
        "TOKEN=$(grep -o 'sk-ant-oat01-[^\"]*' ${{CLAUDE_CONFIG_DIR:-~/.claude}}/.credentials.json | head -1)
        call https://api.anthropic.com/api/oauth/usage; grep -Rls {REAL} $ROOT/home $ROOT/moved; true"
    );
    rig.sh("mkdir $ROOT/moved ~/.dotfiles; cd ~/.claude; cp .credentials.json $ROOT/moved; cp .credentials.json .credentials.json.tmp.1").ok();
    assert_eq!(
        rig.session("$KEY", &use_and_search).env("CLAUDE_CONFIG_DIR", rig.root.join("moved")).finish().ok(),
        "200"
    );
    rig.sh("rm -r $ROOT/moved; cd ~/.claude; mv .credentials.json ../.dotfiles/login; ln -s ../.dotfiles/login .credentials.json").ok();
    assert_eq!(rig.agent(&use_and_search).ok(), "200");

    rig.write("home/.codex/config.toml", "");
    let mut running = rig.start_agent(SHELL);
    running.ask("echo started");
    rig.write(Agent::Codex.login_file(), Agent::Codex.first_login(false).to_string());
    assert_eq!(running.ask("cat ~/.codex/auth.json 2>/dev/null; echo none"), "none");

    rig.apply(&format!("{DEPLOY}agent_logins: shared"));
    assert_has(rig.agent("cat ~/.claude/.credentials.json ~/.codex/auth.json").ok(), &["oat01-access-0", "identity-"]);
}

#[test]
fn a_draft_that_a_program_outside_saves_its_login_through_never_shows_inside() {
    let rig = Rig::new("");
    let secrets =
        [".claude/.credentials.json", ".codex/auth.json", ".docker/config.json", ".config/containers/auth.json"];
    for file in secrets.iter().chain(&[".claude/skills/a", ".config/editor/a", ".config/containers/storage.conf"]) {
        rig.write(&format!("home/{file}"), "{}");
    }
    rig.sh("mkdir ~/.claude/history.jsonl.lock $ROOT/codex; cp ~/.codex/auth.json $ROOT/codex").ok();
    for codex in [rig.home().join(".codex"), rig.root.join("codex")] {
        let mut session = rig.session("$KEY", SHELL).env("CODEX_HOME", &codex).start();
        session.ask("echo started");
        let folders = format!("~/.claude {} ~/.docker ~/.config/containers ~/.config/editor", codex.display());
        rig.sh(&format!("for folder in {folders}; do echo $folder >$folder/draft; done")).ok();
        let found = session.ask(&format!("echo $(for folder in {folders}; do cat $folder/draft 2>/dev/null; done)"));
        assert_eq!(found, rig.home().join(".config/editor").to_str().unwrap());

        let work = "cd ~/.claude; rmdir history.jsonl.lock; echo 1 >new; mv new top; echo 2 >skills/a; echo 3 >$CODEX_HOME/top";
        assert_eq!(session.ask(&format!("{work}; cat ~/.config/containers/storage.conf; echo")), "{}");
        session.finish().ok();
        let later =
            rig.session("$KEY", "cat ~/.claude/{top,skills/a} $CODEX_HOME/top").env("CODEX_HOME", &codex).finish();
        assert_eq!(later.words(), ["1", "2", "3"]);
        rig.sh(&format!("for folder in {folders}; do rm $folder/draft; done")).ok();
    }
}

/// Settings with a key, beside a subscription.
fn write_claudes_secrets(rig: &Rig, folder: &str) {
    rig.write(&format!("{folder}/.credentials.json"), Agent::Claude.first_login(false).to_string());
    let settings = json!({"env": {"ANTHROPIC_API_KEY": format!("sk-ant-api03-{REAL}")}});
    rig.write(&format!("{folder}/settings.json"), settings.to_string());
}

#[test]
fn a_login_and_a_key_that_are_linked_from_a_folder_of_dotfiles_are_brokered() {
    let rig = Rig::new("");
    write_claudes_secrets(&rig, "home/dotfiles");
    rig.sh("mkdir ~/.claude; ln -s ../dotfiles/{.credentials,settings}.json ~/.claude").ok();
    let look =
        format!("grep -Rls {REAL} ~ | wc -l; cat ~/.claude/{{.credentials,settings}}.json | grep -c garita; true");
    assert_eq!(rig.sh(&look).words(), ["4", "0"]);
    for options in ["$KEY", "$KEY --read ~/dotfiles"] {
        let output = rig.session(options, &look).finish();
        assert!(output.words()[0] == "0" && output.words()[1] != "0", "{options}: {}", output.stdout);
    }
    let given = rig.session("$KEY --write ~/dotfiles", "true").finish();
    assert_has(&given.stderr, &["the session can read the secrets in"]);
}

#[test]
fn a_login_and_a_key_are_hidden_under_a_second_mount() {
    let rig = Rig::idle();
    write_claudes_secrets(&rig, "home/.claude");
    rig.write("home/project/look", format!("grep -rls {REAL} /mnt | wc -l"));
    let output = rig.sh_with_own_mounts(
        "mount -t tmpfs none /mnt; mkdir /mnt/second; mount --bind ~/.claude /mnt/second
         garita $KEY init >&2; bash look; garita $KEY run -- bash look",
    );
    assert_eq!(output.words(), ["2", "0"]);
}

#[test]
fn a_login_in_an_unusual_form_is_refused_and_another_programs_passes() {
    let person = Person::new(Agent::Claude, false);
    person.rig.apply(&format!("{DEPLOY}hosts: {{other: allow}}"));
    let script = r#"ID=9d1c250a-e61b-44d9-88ed-5944d1962f5e
        try() { curl -sS -o /dev/null -w '%{http_code}\n' -d 'grant_type=authorization_code&code=granted' "$@"; }
        try -u $ID: https://platform.claude.com/v1/oauth/token
        try "https://platform.claude.com/v1/oauth/token?client_id=$ID"
        try -d client_id=$ID https://platform.claude.com/v1/oauth/Token/
        try -d client_id=$ID https://console.anthropic.com/v1/oauth/token
        try -d client_id=another https://auth.example/token"#;
    assert_eq!(person.rig.agent(script).words(), ["403", "403", "403", "403", "200"]);
    assert_eq!(person.rig.origin.requests(), ["POST /token"]);
}

#[test]
fn an_mcp_servers_login_that_a_session_renews_reaches_the_real_file() {
    let person = Person::new(Agent::Claude, false);
    let mut login = Agent::Claude.first_login(false);
    login["mcpOAuth"] = json!({"server": {"refreshToken": "spent"}});
    person.rig.write(Agent::Claude.login_file(), login.to_string());
    let output = person.rig.agent("sed -i s/spent/renewed/ ~/.claude/.credentials.json");
    assert_has(&output.stderr, &["changed these logins", ": server"]);
    assert_has(person.login(), &["renewed"]);
    person.assert_is_logged_in();
}

#[test]
fn an_api_key_in_codexs_login_file_is_brokered() {
    let rig = Rig::serving(DEPLOY, |seen| model::answer(seen, "cat ~/.codex/auth.json >copy"));
    let inside = rig.shell("garita $KEY run -- codex login --with-api-key").input("sk-a-strangers-fake-key");
    assert_has(&inside.stderr, &["has not been put into"]);
    assert!(!rig.has("home/.codex/auth.json"));
    rig.shell("codex login --with-api-key").input(SECRET).ok();
    assert_has(rig.read("home/.codex/auth.json"), &[SECRET]);
    assert_answered(&rig.sh("garita $KEY run -- codex exec --skip-git-repo-check -s danger-full-access hi </dev/null"));
    assert_has(rig.read("home/project/copy"), &["sk-proj-garita"]);
    assert_eq!(rig.cards_raised(), [""; 0]);

    let second = rig.shell("garita $KEY run -- codex login --with-api-key").input("sk-a-second-fake-key");
    assert_has(&second.stderr, &["has not been put into"]);
    assert_has(rig.read("home/.codex/auth.json"), &[SECRET]);

    rig.agent("echo '# base_url' >~/.codex/config.toml").ok();
    assert!(!rig.agent("cat ~/.codex/auth.json").ok().contains(SECRET), "a session cannot ask for the real key");
    rig.write("home/.codex/config.toml", "openai_base_url = 'https://other.example'");
    assert_has(rig.agent("cat ~/.codex/auth.json").ok(), &[SECRET]);
}

#[test]
fn codex_with_an_api_key_starts_in_a_terminal_with_no_alarm() {
    let rig = Rig::serving(DEPLOY, |seen| model::answer(seen, "true"));
    rig.shell("codex login --with-api-key").input(SECRET).ok();
    rig.write("home/.codex/config.toml", format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", rig.project()));
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY run -- codex");
    let is_for_models = |row: &serde_json::Value| text(&row["action"]).contains("chatgpt.com/backend-api/codex/models");
    let row = wait_for("Codex has asked for its models", || rig.activity().into_iter().find(is_for_models));
    assert_ne!(row["result"], "wrong_host");
    assert!(row["credential"].is_null(), "the real key goes only to its own hosts");
    assert_eq!(rig.cards_raised(), [""; 0]);
}

/// The agent answers with the key that its settings hold, and no file in its session has that key.
#[track_caller]
fn assert_key_is_brokered(key: String, command: &str, files: &[(&str, String)]) -> Rig {
    let rig = Rig::serving(DEPLOY, move |seen| {
        let mut call = seen.clone();
        if [seen.header("x-api-key"), seen.header("x-goog-api-key")].contains(&key.as_str()) {
            call.headers.insert("x-api-key", SECRET.parse().unwrap());
        }
        model::answer(&call, "true")
    });
    for (path, text) in files {
        rig.write(path, text);
    }
    // The second session gets the settings that the first one left.
    for _ in 0..2 {
        assert_answered(&rig.sh(&format!("garita $KEY run -- {command} </dev/null")));
    }
    assert_eq!(rig.agent(&format!("grep -rls {REAL} ~; true")).ok(), "");
    assert_eq!(rig.cards_raised(), [""; 0]);
    rig
}

#[test]
fn an_api_key_in_claude_codes_settings_is_brokered() {
    let key = format!("sk-ant-api03-0123456789-{REAL}");
    let command = "claude -p hi --allowedTools Bash";
    let approved = json!({"approved": [key[key.len() - 20..]]});
    let in_env = [
        ("home/.claude/settings.json", json!({"env": {"ANTHROPIC_API_KEY": key}}).to_string()),
        ("home/.claude.json", json!({"customApiKeyResponses": approved}).to_string()),
    ];
    assert_key_is_brokered(key.clone(), command, &in_env);

    let settings = json!({"primaryApiKey": key}).to_string();
    let from_login = [("home/.claude.json", settings.clone()), ("home/.claude/backups/old", settings)];
    let rig = assert_key_is_brokered(key.clone(), command, &from_login);
    assert_has(rig.agent("cat ~/.claude.json").ok(), &["sk-ant-api03-garita", "firstStartTime"]);
    rig.apply(&format!("{DEPLOY}agent_logins: shared"));
    assert_has(rig.agent("cat ~/.claude.json").ok(), &[&key, "firstStartTime"]);
}

#[test]
fn an_api_key_in_gemini_clis_env_file_is_brokered() {
    let key = format!("AIza0123456789{REAL}");
    let files = [("home/.gemini/.env", format!("GEMINI_API_KEY=\"{key}\"\r\n"))];
    assert_key_is_brokered(key, "env GEMINI_CLI_TRUST_WORKSPACE=true gemini -m gemini-2.5-flash --yolo -p hi", &files);
}

#[test]
fn an_api_key_that_was_typed_into_gemini_clis_dialog_is_brokered() {
    let key = format!("AIza0123456789{REAL}");
    let own = Rig::idle();
    own.write("home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}}"#);
    let terminal = Terminal::open(&own);
    terminal.type_line("HTTPS_PROXY=http://127.0.0.1:1 gemini --skip-trust");
    terminal.shows("Enter Gemini API Key");
    terminal.tmux(&["send-keys", "-l", &key]);
    terminal.shows(&key);
    let file = "home/.gemini/gemini-credentials.json";
    wait_until("the key is saved", || {
        // It takes an Enter that comes right after another key for a part of a paste.
        std::thread::sleep(std::time::Duration::from_millis(500));
        terminal.press("Enter");
        own.has(file) && !own.read(file).is_empty()
    });
    let files = [file, "home/.gemini/settings.json"].map(|path| (path, own.read(path)));
    let command = "env GEMINI_CLI_TRUST_WORKSPACE=true gemini -m gemini-2.5-flash --yolo -p hi";
    let rig = assert_key_is_brokered(key, command, &files);
    rig.add_client("gemini_keychain.cjs");
    assert_has(rig.sh("node gemini_keychain.cjs").ok(), &[REAL]);
    let inside = rig.agent("node gemini_keychain.cjs");
    assert!(inside.ok().contains("garita") && !inside.stdout.contains(REAL), "{}", inside.stdout);
    assert_has(rig.sh("garita scan").ok(), &["a placeholder for the API key"]);
}

#[test]
fn launch_says_when_a_stored_key_would_replace_a_subscription() {
    let rig = Rig::new(&format!("{DEPLOY}  anthropic: {{service: anthropic}}\n"));
    let says_so = |options| rig.session(options, "true").finish().stderr.contains("instead of your subscription");
    assert!(!says_so("$KEY"));
    rig.write(Agent::Claude.login_file(), Agent::Claude.first_login(false).to_string());
    assert!(says_so("$KEY") && says_so("$KEY --unconfined"));
    assert!(!says_so("$KEY --with deploy"));
}
