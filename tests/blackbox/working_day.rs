//! A whole working day with real clients, which counts the cards and the passphrase prompts.

use std::cell::Cell;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;

use crate::rig::git::GitHost;
use crate::rig::sshd::Sshd;
use crate::rig::terminal::Terminal;
use crate::rig::*;

const GITHUB_KEY: &str = "gho_Zq81Zq81Zq81Zq81Zq81Zq81Zq81Zq81Zq81";
const MODEL_KEY: &str = "sk-ant-api03-Zq81Zq81Zq81Zq81Zq81Zq81Zq81Zq81Zq81";
const DEPLOY_KEY: &str = "Hx72Lm93Qp04Rs15Tv26Wy37Za48Bc59";

const PULL_REQUEST: &str = "
    git commit -q --allow-empty -m 'Add a cart'
    git push -qu origin feat/cart
    gh pr create -R team/app -H feat/cart -B main -t 'Add a cart' -b Because
    git commit -q --allow-empty --amend -m 'Add a shopping cart'
    git push -q --force-with-lease";

const REVIEW: &str = r#"
    for id in $(seq 101 110); do
        gh api --silent repos/team/app/pulls/1/comments/$id/replies -f body="Fixed $id."
        gh api --silent graphql -f id=PRRT_$id \
            -f query='mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { clientMutationId } }'
    done"#;

const DEPLOY_SCRIPT: &str = r#"
    api() { curl -fsS -H "Authorization: Bearer $DEPLOY_TOKEN" "$@" >/dev/null; }
    api https://api.example/v1/releases --json '{"revision": "8f3c2a1"}'
    for file in app.js app.css index.html icon.svg fonts.css sw.js; do
        api https://api.example/v1/releases/7/files/$file -X PUT -d content
        api https://api.example/v1/purges -d path=/$file
    done
    api https://api.example/v1/releases/7 -X PATCH --json '{"live": true}'
    api https://api.example/v1/announcements -d text=done"#;

/// Claude Code runs this one, so that `ssh` gets the standard input that an agent's shell tool gives it.
const DIAGNOSTICS: &str = "
    for command in uptime 'uname -a' 'df -h /' id pwd 'ls /' 'cat /proc/loadavg' date 'ls /tmp | wc -l' 'echo $SHELL'; do
        ssh box \"$command\"
    done";

const DOCUMENTATION: &str = "
    for site in docs.python.org developer.mozilla.org docs.rs pkg.go.dev other.example; do
        curl -fsS https://$site/guide >/dev/null
    done";

/// The person's one shell, in a project that is not protected yet.
struct Day<'a> {
    rig: &'a Rig,
    terminal: Terminal<'a>,
    commands: Cell<usize>,
}

impl Day<'_> {
    fn answer(&self, question: &str, answer: &str) {
        self.terminal.shows(question);
        self.terminal.type_line(answer);
    }

    /// Types the command, and gives what the screen will show once it has succeeded.
    fn start(&self, command: &str) -> String {
        let number = self.commands.replace(self.commands.get() + 1);
        self.terminal.type_line(&format!("{command}; echo command-{number}-gave-$?"));
        format!("command-{number}-gave-0")
    }

    /// Runs the script in a session. Each of `cards` is a part of a card's effect, and the options that approve it.
    ///
    /// The answers come from outside the shell, in the place of `watch` or a click. Any further card would hold the
    /// script up, and it is counted too.
    #[track_caller]
    fn task(&self, command: &str, script: &str, cards: &[(&str, &str)]) {
        let raised_before = self.rig.cards_raised().len();
        self.rig.write("home/project/task.sh", format!("set -e{script}\ntouch task-is-done\n"));
        let end = self.start(&format!("garita run -- {command}"));
        for (effect, options) in cards {
            let card = self.rig.card();
            assert_has(text(&card["effect"]), &[effect]);
            assert_has(text(&card["session_name"]), &[" in project (feat/cart)"]);
            self.rig.sh(&format!("garita $KEY approve {} {options}", text(&card["id"]))).ok();
        }
        self.terminal.shows(&end);
        self.rig.sh("rm task-is-done").ok();
        assert_eq!(self.rig.cards_raised().len() - raised_before, cards.len());
    }

    fn passphrase_prompts(&self) -> usize {
        let screen = self.terminal.screen();
        screen.matches("New passphrase").count() + screen.matches("Passphrase").count()
    }
}

fn answer(git: &GitHost, seen: &Seen) -> Response<Body> {
    match seen.host.as_str() {
        "github.com" if seen.basic_login().is_some_and(|login| login.ends_with(GITHUB_KEY)) => {
            let login = BASE64_STANDARD.encode(format!("me:{SECRET}"));
            git.answer(&with_header(seen, "authorization", &format!("Basic {login}")))
        }
        "github.com" => git.answer(seen),
        "api.github.com" if seen.header("authorization").ends_with(GITHUB_KEY) => registries::answer(seen, "".as_ref()),
        "api.example" if seen.header("authorization").ends_with(DEPLOY_KEY) => reply(200, &[], ""),
        "api.anthropic.com" if seen.header("x-api-key") == MODEL_KEY => {
            model::answer(&with_header(seen, "x-api-key", SECRET), "bash ./task.sh")
        }
        _ if seen.path == "/guide" => reply(200, &[], "Read on."),
        _ => reply(401, &[], ""),
    }
}

/// The stand-ins all want `SECRET`, and here each service has a key of its own.
fn with_header(seen: &Seen, name: &'static str, value: &str) -> Seen {
    let mut seen = seen.clone();
    seen.headers.insert(name, value.parse().unwrap());
    seen
}

fn furnish(rig: &Rig, server: &Sshd) {
    rig.write("home/.config/gh/hosts.yml", format!("github.com:\n    oauth_token: {GITHUB_KEY}\n    user: me\n"));
    rig.write("home/project/.env", format!("ANTHROPIC_API_KEY={MODEL_KEY}\nDEPLOY_TOKEN={DEPLOY_KEY}\n"));
    rig.write("home/.ssh/config", format!("{}  IdentityFile ~/.ssh/work\n", server.alias("box")));
    rig.write("home/.ssh/known_hosts", format!("[127.0.0.1]:{} {}", server.port, rig.read("box-ecdsa.pub")));
    rig.sh("set -e
         ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/work
         cp ~/.ssh/work.pub $ROOT/authorized_keys
         git config --global gpg.format ssh
         git config --global commit.gpgSign true
         git config --global user.signingKey ~/.ssh/work.pub
         git init -q -b feat/cart
         git remote add origin https://github.com/team/app.git")
        .ok();
    // The day's edit of the policy leads each host to the test's server.
    rig.write(
        "upstream.yaml",
        rig.complete("").replace("origin-ca.pem", &format!("{}/origin-ca.pem", rig.root.display())),
    );
}

fn set_up(day: &Day) {
    let end = day.start("garita setup");
    day.answer("New passphrase:", PASSPHRASE);
    day.answer("Again:", PASSPHRASE);
    day.answer("Store oauth_token", "y");
    day.answer("Store ANTHROPIC_API_KEY", "y");
    day.answer("Its host", "api.example");
    day.answer("Where it goes", "");
    day.answer("Change .env?", "y");
    day.answer("Store it for that account?", "y");
    day.answer("git signs with", "y");
    day.answer("Trust the 1 host key", "y");
    day.terminal.shows(&end);
    assert_eq!(day.passphrase_prompts(), 1);

    let end = day.start("EDITOR='cat $ROOT/upstream.yaml >>' garita policy edit");
    day.answer("Passphrase:", PASSPHRASE);
    day.answer("Apply", "y");
    day.terminal.shows(&end);
}

#[test]
fn a_working_day_takes_eight_cards_and_two_passphrases() {
    let git = GitHost::new();
    let rig = Rig::bare(move |seen| answer(&git, seen));
    let server = Sshd::start(&rig, "box", "");
    furnish(&rig, &server);
    let day = Day { rig: &rig, terminal: Terminal::open(&rig), commands: Cell::new(0) };
    set_up(&day);

    let bash = "bash task.sh";
    let claude = "claude -p hi --allowedTools Bash";
    day.task(claude, "\ngit status", &[]);
    let pushes = [("push 1 commit to the new branch feat/cart", ""), ("createPullRequest", ""), ("FORCE-PUSH", "")];
    day.task(bash, PULL_REQUEST, &pushes);
    day.task(bash, REVIEW, &[("/comments/101/replies", "--for 15m"), ("resolveReviewThread", "--for 15m")]);
    day.task(bash, DEPLOY_SCRIPT, &[("POST /v1/releases", "--all")]);
    day.task(claude, DIAGNOSTICS, &[("run uptime", "--all")]);
    day.task(bash, DOCUMENTATION, &[("read from this host", "--always")]);
    day.task(bash, DOCUMENTATION, &[]);
    assert_has(day.terminal.shows(&day.start("garita report")), &["createPullRequest"]);

    assert_eq!(day.passphrase_prompts(), 2, "{}", day.terminal.screen());
    assert_eq!(rig.cards_raised().len(), 8);
    let seen = rig.origin.seen();
    assert_eq!(seen.iter().filter(|seen| seen.path.ends_with("/replies")).count(), 10);
    assert_eq!(seen.iter().filter(|seen| seen.text().contains("resolveReviewThread")).count(), 10);
    assert_eq!(seen.iter().filter(|seen| seen.host == "api.example").count(), 15);
    assert_eq!(rig.activity().iter().filter(|row| text(&row["action"]).starts_with("ssh ")).count(), 10);
}
