//! `garita setup`, at a terminal, in a home that has been lived in.

use crate::rig::sshd::Sshd;
use crate::rig::terminal::Terminal;
use crate::rig::*;

const KEY_PASSPHRASE: &str = "the key's own";
/// The files that `setup` has no reason to change.
const CHECKSUMS: &str =
    "cat ~/.npmrc ~/.gitconfig ~/.config/gh/hosts.yml ~/.ssh/{config,known_hosts,work,id_*} | cksum";

fn token(prefix: &str) -> String {
    format!("{prefix}{}", "Zq81".repeat(9))
}

fn furnish(rig: &Rig, server: &Sshd) {
    rig.write("home/project/.env", format!("DEBUG=1\r\nSTRIPE_SECRET_KEY={}\r\n", token("sk_live_")));
    rig.write("home/.npmrc", format!("//registry.npmjs.org/:_authToken={}\n", token("npm_")));
    // As where gh keeps its token in a keyring.
    rig.write("home/.config/gh/hosts.yml", "github.com:\n    git_protocol: https\n    user: me\n");
    let gh = format!("#!/bin/sh\n[ \"$*\" = 'auth token --hostname github.com' ] && echo {}\n", token("gho_"));
    rig.write("bin/gh", gh);
    let config = format!("{}  IdentityFile ~/.ssh/work\nHost *.example\n  User nobody\n", server.alias("box"));
    rig.write("home/.ssh/config", config);
    rig.write("home/.ssh/known_hosts", format!("[127.0.0.1]:{} {}", server.port, rig.read("box-ecdsa.pub")));
    rig.sh(&format!(
        "set -e
         chmod +x $ROOT/bin/gh
         ssh-keygen -q -t ed25519 -N \"{KEY_PASSPHRASE}\" -f ~/.ssh/work
         # What a session could leave behind.
         ln -s ~/.npmrc .env.local
         mkdir bin
         for program in ssh git gh; do printf '#!/bin/sh\\ntouch $ROOT/planted-ran' >bin/$program; done
         chmod +x bin/*
         ssh-keygen -q -t ecdsa -N '' -f ~/.ssh/id_ecdsa
         cp ~/.ssh/work.pub $ROOT/authorized_keys
         git config --global gpg.format ssh
         git config --global user.signingKey ~/.ssh/work.pub"
    ))
    .ok();
}

#[test]
fn setup_goes_from_nothing_to_a_working_agent_with_one_passphrase_and_can_be_run_again() {
    let rig = Rig::idle();
    let server = Sshd::start(&rig, "box", "");
    furnish(&rig, &server);
    let untouched = rig.sh(CHECKSUMS).stdout;
    let terminal = Terminal::open(&rig);
    let answer = |question: &str, answer: &str| {
        terminal.shows(question);
        terminal.type_line(answer);
    };
    rig.write("environment", format!("export GITLAB_TOKEN={}", token("glpat-")));
    terminal.type_line(". $ROOT/environment; PATH=$PWD/bin:$PATH garita setup");
    answer("New passphrase:", PASSPHRASE);
    answer("Again:", PASSPHRASE);
    answer("for registry.npmjs.org", "y");
    answer("Store STRIPE_SECRET_KEY, for api.stripe.com", "y");
    assert_has(terminal.shows("Change .env?"), &["line 2, STRIPE_SECRET_KEY: the secret → sk_live_garita"]);
    assert_has(rig.read("home/project/.env"), &["Zq81"]);
    terminal.type_line("y");
    answer("Store GITLAB_TOKEN", "");
    answer("The login of gh\nStore oauth_token, for ", "y");
    answer("id_ecdsa\nThe accounts to store it for", "");
    answer(&format!("{} (box)\nStore it for that account?", server.account()), "y");
    answer("own passphrase", "a slip");
    answer("is wrong\nThe key's own passphrase", KEY_PASSPHRASE);
    answer("git signs with ~/.ssh/work", "y");
    answer("Trust the 1 host key", "y");
    let screen = terminal.shows("garita run -- claude");
    assert!(!screen.contains("Zq81") && !screen.contains("Passphrase:"), "{screen}");

    assert_eq!(rig.sh(CHECKSUMS).stdout, untouched);
    assert!(!rig.has("planted-ran"));
    rig.sh("bin/git; test -e $ROOT/planted-ran").ok();
    assert!(rig.read("home/project/.env").starts_with("DEBUG=1\r\nSTRIPE_SECRET_KEY=sk_live_garita"));
    let public_key = rig.sh("cut -d' ' -f1,2 ~/.ssh/work.pub");
    assert_has(rig.sh("garita list").ok(), &["github", "npm", "stripe", "signing", public_key.ok()]);

    // The launch needs no passphrase, and the only card is the command's own.
    terminal.type_line("garita run -- ssh -n box 'echo logged-in-$((1))'");
    assert_has(text(&rig.approve()["action"]), &["echo logged-in"]);
    terminal.shows("logged-in-1");

    // Only what was turned down is offered again.
    terminal.type_line("garita setup");
    answer("Passphrase:", PASSPHRASE);
    terminal.shows_times("Store GITLAB_TOKEN", 2);
    terminal.type_line("y");
    terminal.shows_times("The accounts to store it for", 2);
    terminal.type_line("");
    terminal.shows_times("To start an agent", 2);
    assert_has(rig.sh("garita list").ok(), &["gitlab"]);
}

#[test]
fn setup_leaves_brokered_keys_alone_and_asks_for_no_account_for_a_key_that_only_signs() {
    let rig = Rig::idle();
    rig.write("home/.codex/auth.json", format!(r#"{{"OPENAI_API_KEY": "{}"}}"#, token("sk-proj-")));
    rig.write("home/.claude.json", format!(r#"{{"primaryApiKey": "{}"}}"#, token("sk-ant-api03-")));
    rig.write("home/.gemini/.env", format!("GEMINI_API_KEY={}\nGITLAB_TOKEN={}\n", token("AIza"), token("glpat-")));
    rig.sh("mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_sign
         git config --global gpg.format ssh
         git config --global user.signingKey ~/.ssh/id_sign.pub")
        .ok();
    let terminal = Terminal::open(&rig);
    terminal.type_line("garita setup");
    // Any other question would hold these up. The token is one that Garita does not broker.
    for (question, answer) in [
        ("New passphrase:", PASSPHRASE),
        ("Again:", PASSPHRASE),
        ("Store GITLAB_TOKEN", "n"),
        ("git signs with ~/.ssh/id_sign", "y"),
    ] {
        terminal.shows(question);
        terminal.type_line(answer);
    }
    terminal.shows("The vault holds signing.");
}

#[test]
fn with_no_terminal_setup_names_the_commands_for_scripts_and_makes_nothing() {
    let rig = Rig::idle();
    assert_has(rig.sh("garita $KEY setup").failed(), &["needs a terminal", "`import --yes`"]);
    assert!(!rig.state().exists());
}
