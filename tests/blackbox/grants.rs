//! Approvals that last: what a grant covers, what it never covers, and how it ends.

use serde_json::Value;

use crate::rig::git::GitHost;
use crate::rig::terminal::Terminal;
use crate::rig::*;

/// A request that no grant covers is then refused at once, and leaves its card behind.
const IMPATIENT: &str = "approvals: {hold: 1ms}\n";
const ASKS: &str = "approval_timeout";

/// A session, and the person who answers its cards.
struct Scene {
    agent: Job,
    rig: Rig,
}

impl Scene {
    fn new(rig: Rig) -> Self {
        Self { agent: rig.start_agent(SHELL), rig }
    }

    /// `arguments` end in a path at `api.example`.
    fn call(&mut self, arguments: &str) -> String {
        self.agent.ask(&format!("call {}", arguments.replace(" /", " https://api.example/")))
    }

    fn newest_card(&self) -> Value {
        self.rig.cards().pop().expect("a card is open")
    }

    fn approve_newest(&self, options: &str) -> Output {
        self.rig.sh(&format!("garita $KEY approve {} {options}", text(&self.newest_card()["id"])))
    }

    #[track_caller]
    fn grant(&mut self, arguments: &str, options: &str) {
        assert_eq!(self.call(arguments), ASKS);
        self.approve_newest(options).ok();
        assert_eq!(self.call(arguments), "200");
    }

    #[track_caller]
    fn expect(&mut self, calls: &[(&str, &str)]) {
        for (arguments, expected) in calls {
            assert_eq!(self.call(arguments), *expected, "{arguments}");
        }
    }

    /// Whether a command succeeds. It must not print anything.
    fn passes(&mut self, command: &str) -> bool {
        self.agent.ask(&format!("{{ {command}; }} >/dev/null 2>&1; echo $?")) == "0"
    }
}

fn scene(credential: &str) -> Scene {
    Scene::new(Rig::new(&policy(credential)))
}

fn policy(credential: &str) -> String {
    format!("credentials:\n  deploy: {{hosts: [api.example, other.example], env: TOKEN, {credential}}}\n{IMPATIENT}")
}

#[test]
fn a_grant_covers_its_kind_in_its_session_until_it_is_revoked() {
    let mut scene = scene("ask: POST /v1/comments/13");
    scene.grant("-d a /v1/comments/1", "--for 15m");
    scene.expect(&[
        ("-d b /v1/comments/2", "200"),
        ("-d b /v1/comments/8f3c2a1?draft=1", "200"),
        ("-d b /v1/comments/purge", ASKS),
        ("-d b /v1/comments/2/lock", ASKS),
        ("-d b -X PUT /v1/comments/2", ASKS),
        ("-d b https://other.example/v1/comments/2", ASKS),
        ("-d b /v1/comments/13", ASKS),
        ("-d b -H 'X-Api-Key: a-key-of-somebody-else-0123456789' /v1/comments/2", ASKS),
        ("-d b -H 'Connection: upgrade' -H 'Upgrade: websocket' --http1.1 /v1/comments/2", ASKS),
    ]);
    assert_has(scene.approve_newest("--for 1m").failed(), &["offers no approval that lasts"]);
    assert_eq!(scene.rig.agent("call -d b https://api.example/v1/comments/2").ok(), ASKS);

    let [grant] = &scene.rig.rows("garita grants --json")[..] else { panic!("one grant is expected") };
    assert_eq!(grant["covers"], "POST api.example/v1/comments/*, with deploy");
    assert_eq!(grant["uses"], 3);
    assert_eq!(grant["session"], scene.rig.rows("garita sessions --json")[0]["id"]);
    assert!(text(&grant["expires"]).ends_with('Z'));
    assert_has(scene.rig.sh("garita grants").ok(), &["bash in project", "in 14m"]);
    let logged = scene.rig.activity().into_iter().filter(|row| row["approval"] == grant["card"]);
    assert_eq!(logged.count(), 3);

    scene.rig.sh(&format!("garita revoke {}", text(&grant["id"]))).ok();
    scene.expect(&[("-d b /v1/comments/2", ASKS), ("-G /v1/comments/2", "200")]);
    assert_eq!(scene.rig.origin.seen().len(), 4);
    assert_has(scene.rig.sh(&format!("garita revoke {}", text(&grant["id"]))).failed(), &["there is no grant"]);
}

#[test]
fn a_grant_ends_with_its_time_or_a_change_to_its_credential() {
    let mut scene = scene("");
    scene.grant("-d a /a", "--for session");
    scene.rig.apply(&format!("{}hosts: {{read: [docs.example]}}", policy("")));
    assert_eq!(scene.call("-d b /a"), "200");
    scene.rig.apply(&policy("approve: call"));
    assert_eq!(scene.call("-d b /a"), ASKS);
    scene.approve_newest("--all").failed();
    scene.rig.apply(&policy(""));
    assert_eq!(scene.call("-d c /a"), ASKS);

    scene.approve_newest("--for 1s").ok();
    wait_until("the grant has expired", || scene.rig.rows("garita grants --json").is_empty());
    assert_eq!(scene.call("-d d /a"), ASKS);
}

#[test]
fn a_grant_releases_the_waiting_cards_that_it_covers() {
    let rig = Rig::new(DEPLOY);
    let job = rig.start_agent("for path in c/1 c/2 c/3 other; do call -d a https://api.example/$path & done; wait");
    wait_until("four cards are open", || rig.cards().len() == 4);
    let card = rig.cards().into_iter().find(|card| card["effect"] == "POST /c/2").unwrap();
    rig.sh(&format!("garita $KEY approve {} --for 5m", text(&card["id"]))).ok();
    wait_until("three have been sent", || rig.origin.seen().len() == 3);
    assert_eq!(rig.deny()["effect"], "POST /other");
    let output = job.finish();
    assert_eq!(output.words().iter().filter(|word| **word == "200").count(), 3);
}

#[test]
fn each_operation_at_one_path_is_a_kind_of_its_own() {
    let mut scene = scene("");
    let graphql = |fields: &str| format!(r#"--json '{{"query": "mutation {{ {fields} }}"}}' /graphql"#);
    let rpc = |method: &str| format!(r#"--json '{{"jsonrpc": "2.0", "id": 1, "method": {method}}}' /rpc"#);
    scene.grant(&graphql("reply(id: 1)"), "--for 5m");
    scene.grant(&rpc(r#""ping""#), "--for 5m");
    scene.grant("-H 'X-Amz-Target: Queue.Send' -d '{}' /", "--for 5m");
    scene.grant("-d 'Action=Send&to=a' /", "--for 5m");
    scene.expect(&[
        (&graphql("reply(id: 2)"), "200"),
        (&graphql("reply(id: 2) merge"), ASKS),
        (&graphql("reply: merge"), ASKS),
        (&graphql("reply("), ASKS),
        (&rpc(r#""ping", "params": [2]"#), "200"),
        (&rpc(r#""stop""#), ASKS),
        (&rpc(r#""ping", "Method": "stop""#), ASKS),
        ("-H 'X-Amz-Target: Queue.Send' -d '{\"a\": 1}' /", "200"),
        ("-H 'X-Amz-Target: Queue.Purge' -d '{}' /", ASKS),
        ("-d 'Action=Send&to=b' /", "200"),
        ("-d 'Action=Send&to=b' /?Action=Purge", ASKS),
    ]);
    assert_has(scene.approve_newest("--always").failed(), &["no rule of the policy could state"]);
}

#[test]
fn all_covers_the_credentials_writes_and_a_deletion_only_if_its_card_was_one() {
    let mut scene = scene("");
    assert_eq!(scene.call("-d a /releases"), ASKS);
    let covered = "every write with deploy, but no DELETEs, no calls named as deletions";
    assert_eq!(scene.newest_card()["offers"]["all"], covered);
    scene.approve_newest("--all").ok();
    scene.expect(&[
        ("-d a /releases", "200"),
        ("-d a -X PUT https://other.example/anything", "200"),
        (r#"--json '{"query": "mutation { merge }"}' /graphql"#, "200"),
        (r#"--json '{"query": "mutation { deleteIssue }"}' /graphql"#, ASKS),
        (r#"--json '{"force": true}' -X PATCH /repos/a/b/git/refs/heads/main"#, ASKS),
        ("-d a /app.git/git-receive-pack", ASKS),
        ("-d a /api/chat.delete", ASKS),
        (r#"--json '{"jsonrpc": "2.0", "method": "user.delete"} x' /rpc"#, ASKS),
        (r#"--json '{"query": "mutation { deleteIssue }", "x": 1}' /gql"#, ASKS),
        ("-T <(head -c 34M </dev/zero) /large", "200"),
        (r#"--json @<(head -c 34M </dev/zero | tr '\0' ' '; echo '{"method": "delete"}') /rpc"#, ASKS),
        ("-X DELETE /releases/1", ASKS),
    ]);
    scene.approve_newest("--all --for 1m").ok();
    assert_eq!(scene.call("-X DELETE /drafts/2"), "200");
}

#[test]
fn a_disguised_method_passes_neither_by_a_grant_nor_by_a_rule() {
    let mut scene = scene("");
    scene.grant("-d a=b /comments/1", "--all");
    let disguises = ["-d _method=DELETE", "-F _method=DELETE", r#"--json '{"_method": "DELETE"}'"#];
    for disguise in disguises {
        assert_eq!(scene.call(&format!("{disguise} /comments/1")), ASKS, "{disguise}");
    }
    scene.rig.apply(&policy("allow: POST /comments/*"));
    scene.rig.sh("garita revoke $(garita grants | awk 'NR == 2 {print $1}')").ok();
    for disguise in disguises.into_iter().chain(["-d a -H 'X-HTTP-Method-Override: DELETE'"]) {
        assert_eq!(scene.call(&format!("{disguise} /comments/1")), "bad_request", "{disguise}");
    }
    assert_eq!(scene.call("-d a=b /comments/1"), "200");
    assert_eq!(scene.rig.origin.seen().len(), 2);
}

#[test]
fn always_writes_a_rule_and_a_documentation_site_costs_one_card_ever() {
    let rig =
        Rig::new(&format!("credentials:\n  deploy:\n    hosts: [api.example] # mine\n    env: TOKEN\n{IMPATIENT}"));
    let mut scene = Scene::new(rig);
    scene.grant("-d a /v1/comments/1", "--always");
    let read = "curl -sf https://other.example/guide";
    assert!(!scene.passes(read));
    assert_has(scene.approve_newest("--always").ok(), &["adds other.example to `hosts.read`"]);
    assert!(scene.passes(read));
    let rig = &scene.rig;
    assert_has(rig.sh("garita policy show").ok(), &["POST /v1/comments/*", "# mine"]);

    rig.sh("garita stop").ok();
    rig.start_daemon();
    let script = format!("{read} >/dev/null && call -d b https://api.example/v1/comments/2");
    assert_eq!(rig.agent(&script).ok(), "200");
    assert_eq!(rig.cards_raised().len(), 2);
    assert_eq!(rig.agent("TOKEN=; call -d b https://other.example/guide").ok(), ASKS);
}

#[test]
fn a_grant_for_pushes_covers_no_forced_one_and_no_other_branch() {
    let host = GitHost::new();
    let policy = format!("credentials:\n  git: {{hosts: [git.example], env: TOKEN}}\n{IMPATIENT}");
    let mut scene = Scene::new(Rig::serving(&policy, move |seen| host.answer(seen)));
    assert!(scene.passes("git init -q; git remote add origin https://git.example/team/app.git"));
    check_pushes(&mut scene);
}

#[test]
fn a_grant_for_pushes_over_ssh_is_as_narrow() {
    let (rig, _server) = Rig::new(IMPATIENT).with_sshd("writes");
    let remote = rig.root.join("app.git");
    rig.sh(&format!("git init -q --bare {0}; git init -q; git remote add origin box:{0}", remote.display())).ok();
    check_pushes(&mut Scene::new(rig));
}

fn check_pushes(scene: &mut Scene) {
    const COMMIT: &str = "git commit -q --allow-empty -m $RANDOM$RANDOM";
    assert!(!scene.passes(&format!("{COMMIT}; {COMMIT}; git push origin main")));
    assert_eq!(scene.newest_card()["effect"], "push 2 commits to the new branch main");
    scene.approve_newest("--always").failed();
    scene.approve_newest("--for 5m").ok();
    assert!(scene.passes(&format!("git push origin main && {COMMIT} && git push origin main")));
    assert!(!scene.passes("git push origin main:other"));

    scene.approve_newest("--all").ok();
    assert!(scene.passes("git push origin main:other main:third"));
    assert!(!scene.passes("git push origin :other"));
    assert!(!scene.passes(&format!("{COMMIT} --amend; git push --force origin main")));
    scene.approve_newest("--for 5m").ok();
    assert!(scene.passes(&format!("{COMMIT} --amend; git push --force origin main")));
    assert!(!scene.passes("git push --force origin main:other"));
}

#[test]
fn an_unused_approval_puts_a_warning_only_on_a_card_that_looks_the_same() {
    let (rig, _server) = Rig::new(IMPATIENT).with_sshd("writes");
    rig.sh("git init -q --bare $ROOT/app.git; git init -q; git commit -q --allow-empty -m one; git tag v1").ok();
    let push = |name: &str| format!("git push box:$ROOT/app.git {name}");
    let mut scene = Scene::new(rig);
    assert!(!scene.passes(&push("main")));
    scene.approve_newest("").ok();
    assert!(!scene.passes(&push("v1")));
    assert!(scene.newest_card()["reason"].is_null());
    assert!(!scene.passes(&format!("git commit --amend --allow-empty -m other; {}", push("main"))));
    assert_eq!(scene.newest_card()["reason"], "scope");
}

#[test]
fn over_ssh_open_but_silent_input_is_like_none_until_some_comes() {
    let (rig, _server) = Rig::new("").with_sshd("writes");
    let mut agent = rig.start_agent("ssh box echo one; ssh box echo one; ssh box 'echo two; cat >>'$ROOT/received");
    let card = rig.card();
    assert!(card["unseen"].is_null());
    rig.sh(&format!("garita $KEY approve {} --all", text(&card["id"]))).ok();
    assert_eq!([agent.line(), agent.line(), agent.line()], ["one", "one", "two"]);
    assert_eq!(rig.cards_raised().len(), 1);
    agent.send("late\n");
    assert_eq!(rig.deny()["unseen"], "open_ended");
    agent.finish().failed();

    let mut once = rig.start_agent("ssh box 'echo begun; cat >>'$ROOT/received");
    rig.approve();
    assert_eq!(once.line(), "begun");
    once.send("approved\n");
    assert_has(text(&rig.approve()["effect"]), &["send input to echo begun"]);
    once.finish().ok();
    assert_eq!(rig.read("received"), "approved\n");

    // This client is silent only until the server has spoken, so one card asks about all of it.
    let (output, cards) = rig.approve_all(rig.start_agent("scp -qO /etc/passwd box:$ROOT/copy"));
    output.ok();
    assert_eq!(cards.iter().map(|card| text(&card["unseen"])).collect::<Vec<_>>(), ["open_ended"]);
}

#[test]
fn over_ssh_a_grant_covers_the_same_command_and_nothing_open_ended() {
    let (rig, _server) = Rig::new(IMPATIENT).with_sshd("writes");
    let mut scene = Scene::new(rig);
    // A slow client's input can end too late to be shown, and then no grant covers it.
    let passes_soon = |scene: &mut Scene, command: &str| wait_until(command, || scene.passes(command));
    let approve = |scene: &mut Scene, command: &str, options: &str| {
        wait_until(command, || !scene.passes(command) && scene.approve_newest(options).status.success());
    };
    approve(&mut scene, "ssh -n box sh", "--for 5m");
    passes_soon(&mut scene, "ssh -n box sh");
    for command in ["echo id | ssh box sh", "ssh -n box sh -c id", "ssh -n -o SetEnv=MODE=a box sh"] {
        assert!(!scene.passes(command), "{command}");
    }

    approve(&mut scene, "ssh -n box uptime", "--all");
    passes_soon(&mut scene, "echo id | ssh box sh");
    for command in ["yes | ssh box sh", "ssh -tt box sh", "ssh box"] {
        assert!(!scene.passes(command), "{command}");
        assert_eq!(scene.newest_card()["unseen"], "open_ended");
    }

    scene.agent.send(
        "until ssh -n box 'echo begun; exec sleep 600' 2>&1 | grep --line-buffered -e begun -e revoked; do :; done\n",
    );
    assert_eq!(scene.agent.line(), "begun");
    let grants = scene.rig.rows("garita grants --json");
    scene.rig.sh(&format!("garita revoke {}", text(&grants[1]["id"]))).ok();
    assert_has(scene.agent.line(), &["revoked the approval"]);
}

#[test]
fn an_ssh_rule_lets_a_plain_command_pass_and_a_fetch_needs_none() {
    let (rig, server) = Rig::new(IMPATIENT).with_sshd("writes");
    rig.apply(&format!("credentials:\n  box: {{ssh: '{}', allow: ['echo *']}}\n{IMPATIENT}", server.account()));
    rig.sh("git init -q --bare $ROOT/app.git").ok();
    let fetch = format!("git ls-remote box:{}/app.git", rig.root.display());
    let mut scene = Scene::new(rig);
    assert!(scene.passes(&format!("ssh -n box echo a && {fetch}")));
    for command in ["box 'echo a;id'", "box echo a b", "box echo -n", "-tt box echo a", "-o SetEnv=MODE=a box echo a"] {
        assert!(!scene.passes(&format!("ssh -n {command}")), "{command}");
    }
    wait_until("the rule is written", || {
        !scene.passes("ssh -n box uname -a") && scene.approve_newest("--always").status.success()
    });
    scene.rig.agent("ssh -n box uname -a").ok();
}

#[test]
fn an_ssh_rule_covers_no_input_however_late_that_comes() {
    let (rig, server) = Rig::new("").with_sshd("writes");
    let command = format!("echo begun; cat >>{}/received", rig.root.display());
    rig.apply(&format!("credentials:\n  box: {{ssh: '{}', allow: ['{command}', uptime]}}", server.account()));
    // Its input stays open and idle.
    let mut idle = rig.start_agent("ssh box uptime >/dev/null; echo $?");
    assert_eq!(idle.line(), "0");

    let early = rig.start_agent(&format!("echo early | ssh box '{command}'"));
    rig.deny();
    early.finish().failed();
    for (input, is_approved) in [("denied\n", false), ("approved\n", true)] {
        let mut late = rig.start_agent(&format!("ssh box '{command}'"));
        assert_eq!(late.line(), "begun");
        late.send(input);
        let card = if is_approved { rig.approve() } else { rig.deny() };
        assert_has(text(&card["effect"]), &["send input to echo begun"]);
        assert_eq!(late.finish().status.success(), is_approved);
    }
    assert_eq!(rig.read("received"), "approved\n");
}

#[test]
fn a_card_gives_the_effect_the_session_its_age_and_whether_anyone_waits() {
    let rig = Rig::new(DEPLOY);
    rig.sh("git init -q -b feat/cart; cp /bin/bash claude").ok();
    let send = r#"head -c 9 /dev/zero | tr '\0' '\377' | curl -sT- -H "Authorization: Bearer $TOKEN" https://api.example/blob"#;
    let mut agent = rig.shell("exec garita run $KEY -- ./claude -c \"$1\"").args(["bash", SHELL]).start();
    agent.send(&format!("{send} >/dev/null &\n"));
    assert_eq!(rig.card()["client_left"], false);
    let shown = rig.sh("garita pending");
    assert_has(shown.ok(), &["api.example: PUT /blob? (NOT SHOWN)", "Warning    NOT SHOWN", "--for 15m", "--always"]);
    assert_has(shown.ok(), &["Who        Claude Code in project (feat/cart)\n"]);
    assert!(!shown.ok().contains("STOPPED WAITING"));

    agent.send("kill $!\n");
    wait_until("the card says that its client has left", || rig.sh("garita pending").ok().contains("STOPPED WAITING"));
    wait_until("the card has an age", || rig.sh("garita pending").ok().contains("s ago"));
    agent.send(&format!("{send} >/dev/null; echo sent\n"));
    wait_until("the client is back", || rig.card()["client_left"] == false);
    rig.approve();
    assert_eq!(agent.line(), "sent");
    assert_eq!(rig.origin.seen().len(), 1);
}

#[test]
fn watch_offers_each_choice_by_one_key() {
    let rig = Rig::new(DEPLOY);
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita $KEY watch");
    let job = rig.start_agent("for path in a/1 a/2 b c d; do call -d x https://api.example/$path; done");
    let screen = terminal.shows("[a] approve once");
    assert_has(
        screen,
        &["These      POST api.example/a/*", "[t] Allow these for 15 minutes", "[s] Allow these for the"],
    );
    terminal.press_until("t", "Approved.");
    terminal.shows("POST /b?");
    terminal.press_until("p", "The rule is in the policy");
    terminal.shows("POST /c?");
    wait_until("all is allowed", || {
        terminal.press("e");
        rig.origin.seen().len() == 5
    });
    assert_eq!(job.finish().words(), ["200"; 5]);
    assert_eq!(rig.cards_raised().len(), 3);
    assert_has(rig.sh("garita policy show").ok(), &["POST /b"]);
}
