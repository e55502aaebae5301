//! `attach` and `relay`: agents on another machine, reached through a real sshd.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::rig::far::Far;
use crate::rig::model::ANSWER;
use crate::rig::subscription::{Agent, REAL, Subscription};
use crate::rig::terminal::Terminal;
use crate::rig::*;

const UNLENT: &str = "  unlent: {hosts: [other.example], env: UNLENT, approve: session}\n";
const CALL_API: &str = "call https://api.example/";

/// Has the shell make a request, and approves the session card that this raises.
fn approve_session(rig: &Rig, shell: &mut Job) -> serde_json::Value {
    shell.send(&format!("{CALL_API}\n"));
    let card = rig.approve();
    assert_eq!(card["kind"], "session");
    assert_eq!(shell.line(), "200");
    card
}

#[test]
fn run_env_ssh_signing_and_mcp_work_over_there_with_only_what_is_lent() {
    let (rig, server) = Rig::new(&format!("{FREE}{UNLENT}")).with_sshd("session");
    rig.sh("garita $KEY add signing --sign --generate").ok();
    let unlent = rig.agent("echo $UNLENT").ok().to_owned();
    let far = Far::new(&rig);
    rig.write("far/.ssh/config", server.alias("box"));
    rig.write("far/project/mcp_client.py", std::fs::read(source("tests/clients/mcp_client.py")).unwrap());
    let _attach = far.attach("--with deploy --with box --with signing");

    let script = format!(
        "curl -sS -H \"Authorization: Bearer $TOKEN\" https://api.example/ | grep -oF '{}' | head -1
        echo \"[$UNLENT]\"; TOKEN={unlent} call https://other.example/
        head -c 3000000 /dev/urandom >sent; ssh box cat <sent | cmp - sent && echo same
        git init -q; git commit -q --allow-empty -m Signed; git log -1 --format=%G?",
        mask()
    );
    for mode in ["", "--unconfined"] {
        let (output, cards) = rig.approve_all(far.session(mode, &script).start());
        assert_eq!(output.words(), [&mask(), "[]", "policy", "same", "G"], "{}", output.stderr);
        assert_eq!(cards.len(), 1, "{cards:#?}");
        assert_eq!(cards[0]["opens"], json!(["box", "deploy", "signing"]));
        assert_eq!(cards[0]["session_name"], "bash in project on `bash connect` (reported)");
        assert_eq!(cards[0]["machine"], "bash connect");
        assert_has(text(&cards[0]["caller"]), &["on `bash connect`, reported and not verified", "via /usr/bin/curl"]);
    }
    assert_eq!(rig.origin.seen()[0].header("authorization"), format!("Bearer {SECRET}"));
    assert_has(text(&rig.activity().pop().unwrap()["caller"]), &["on `bash connect`, reported"]);
    assert_has(rig.sh("garita $KEY report").ok(), &["on `bash connect` (reported)", "ran `cat` on", "not verified"]);

    let without_proxy = far.session("", &format!("{CALL_API} --noproxy '*'")).start();
    assert_eq!(rig.approve_all(without_proxy).0.ok(), "200");
    assert_eq!(rig.approve_all(far.env_shell(CALL_API).start()).0.ok(), "200");
    let mut mcp = far.session("", "exec python mcp_client.py").start();
    mcp.line();
    assert!(!mcp.ask(r#"["list_credentials", {}]"#).contains("unlent"));
    mcp.send("[\"http_request\", {\"credential\": \"deploy\", \"url\": \"https://api.example/\"}]\n");
    rig.approve();
    assert_has(mcp.line(), &["HTTP 200"]);

    assert_has(far.session("--with unlent", "true").finish().failed(), &["`unlent` has not been lent"]);
    let search = format!("grep -rlF -e '{SECRET}' -e {unlent} $HOME; true");
    assert_eq!(far.shell(&search).finish().ok(), "");
}

#[test]
fn the_far_side_has_no_authority_and_nothing_of_this_machine() {
    let rig = Rig::new(&format!("{FREE}hosts: {{allow: ['localhost:$PLAIN']}}\n"));
    let far = Far::new(&rig);
    let _attach = far.attach("--with deploy");
    let mut shell = far.session("", SHELL).start();
    shell.send("TOKEN= call https://pypi.org/simple/\n");
    let card = rig.card();
    let approve = format!("approve {}", text(&card["id"]));
    let apply = "policy apply --yes $ROOT/policy.yaml";
    for command in [&approve, "unlock", "lock", "pending", "audit activity", apply, "secret set deploy", "revoke --all"]
    {
        let output = far.shell(&format!("garita $KEY {command}")).input("a new secret of some length");
        assert_has(output.failed(), &["run that command there"]);
    }
    assert_eq!(rig.card()["id"], card["id"]);
    assert_eq!(rig.origin.requests(), [""; 0]);
    rig.approve();
    assert_eq!(shell.line(), "200");

    let local_port = "curl -s --noproxy '' -o /dev/null -w '%{http_code}\\n' http://localhost:$PLAIN/";
    assert_eq!(rig.agent(local_port).ok(), "200");
    assert_eq!(shell.ask(local_port), "403");
    assert_ne!(shell.ask("xdg-open https://api.example/ >/dev/null 2>&1; echo $?"), "0");
    assert_ne!(shell.ask("wl-paste --list-types >/dev/null 2>&1; echo $?"), "0");
    assert_eq!(rig.cards_raised().len(), 1);

    // Only root can act as another user.
    if rustix::process::geteuid().is_root() {
        let port = far.env_shell("echo $GARITA_PROXY").finish().ok().to_owned();
        let mut as_other = rig.shell(&format!("curl -sS -x {port} http://api.example/"));
        assert_has(as_other.uid(65534).current_dir("/").finish().ok(), &["another user"]);
        let mut as_root = far.shell("garita env");
        assert!(!as_root.uid(0).finish().status.success());
    }
}

#[test]
fn agents_carry_on_after_one_card_when_the_link_comes_back_and_revoked_ones_stay_revoked() {
    let rig = Rig::new(FREE);
    let far = Far::new(&rig);
    let mut attach = far.attach("--with deploy");
    let mut shells = [far.session("", SHELL).start(), far.env_shell(SHELL).start()];
    let mut revoked = far.session("--unconfined", SHELL).start();
    let mut revoked_while_down = far.session("--unconfined", SHELL).start();
    for shell in &mut shells {
        approve_session(&rig, shell);
    }
    let first = approve_session(&rig, &mut revoked);
    let second = approve_session(&rig, &mut revoked_while_down);
    assert_has(rig.sh("garita sessions").ok(), &[text(&first["session"]), "unverified", "on `bash connect`"]);
    rig.sh(&format!("garita revoke {}", text(&first["session"]))).ok();
    assert_eq!(revoked.ask(CALL_API), "revoked");
    let launch_anew =
        "garita run --unconfined -- curl -so /dev/null -w '%header{garita-error}\\n' https://api.example/";
    assert_eq!(revoked.ask(launch_anew), "revoked");

    far.cut_link();
    wait_until("the sessions have ended", || rig.rows("garita sessions --json").is_empty());
    rig.sh(&format!("garita revoke {}", text(&second["session"]))).ok();
    let sent = rig.origin.requests().len();
    for shell in &mut shells {
        assert_has(shell.ask("curl -s http://api.example/; echo"), &["link to the user's machine is down"]);
    }
    assert_has(far.session("", "true").finish().failed(), &["link to the user's machine is down"]);
    assert_eq!(rig.origin.requests().len(), sent);

    let mut carry_on = || {
        wait_until("the launched session is back", || !rig.rows("garita sessions --json").is_empty());
        for shell in &mut shells {
            approve_session(&rig, shell);
        }
        for shell in [&mut revoked, &mut revoked_while_down] {
            wait_until("it is refused as revoked", || shell.ask(&format!("{CALL_API} 2>/dev/null")) == "revoked");
        }
    };
    far.reconnect_after(|| std::fs::remove_file(rig.root.join("down")).unwrap());
    carry_on();
    far.reconnect_after(|| {
        rig.sh("garita stop").ok();
        rig.start_daemon();
    });
    carry_on();

    rig.sh("garita lock").ok();
    assert_eq!(shells[0].ask(CALL_API), "locked");
    rig.sh("garita $KEY unlock").ok();
    approve_session(&rig, &mut shells[0]);

    let second_attach = far.attach("--with deploy");
    wait_until("the first `attach` has given way", || attach.has_ended());
    second_attach.signal(rustix::process::Signal::KILL);
    wait_until("its sessions have ended", || rig.rows("garita sessions --json").is_empty());

    rig.sh("garita stop").ok();
    rig.start_daemon();
    rig.sh("garita revoke --all").ok();
    let _third_attach = far.attach("--with deploy");
    for shell in &mut shells {
        wait_until("it is refused as revoked", || shell.ask(&format!("{CALL_API} 2>/dev/null")) == "revoked");
    }
}

#[test]
fn a_request_that_waits_when_the_link_drops_is_never_sent() {
    let rig = Rig::new(DEPLOY);
    let far = Far::new(&rig);
    let _attach = far.attach("--with deploy");
    let waiting = far.session("", &format!("{CALL_API} -d x")).start();
    let card = rig.card();
    far.cut_link();
    assert_eq!(waiting.finish().ok(), "000");
    wait_until("the card is withdrawn", || rig.cards().is_empty());
    rig.sh(&format!("garita $KEY approve {}", text(&card["id"]))).failed();
    assert_eq!(rig.origin.requests(), [""; 0]);
}

#[test]
fn a_lent_login_works_with_placeholders_and_a_new_one_takes_a_card() {
    let host = Subscription::new(Agent::Claude);
    host.state().oldest_valid = 1;
    let handler = host.clone();
    let rig = Rig::serving(DEPLOY, move |seen| handler.answer(seen));
    let mut login = Agent::Claude.first_login(true);
    login["mcpOAuth"] = json!({"tracker": {"accessToken": REAL}});
    login["unknownToGarita"] = REAL.into();
    rig.write(Agent::Claude.login_file(), login.to_string());
    rig.write(Agent::Codex.login_file(), Agent::Codex.first_login(false).to_string());
    let far = Far::new(&rig);
    let _attach = far.attach("--with claude");

    for mode in ["--unconfined", ""] {
        let mut claude = far.shell(&format!("exec garita run {mode} -- claude -p hi --allowedTools Bash </dev/null"));
        let (output, cards) = rig.approve_all(claude.start());
        assert_has(output.ok(), &[ANSWER]);
        assert_eq!(cards.len(), 1, "{cards:#?}");
        assert_eq!(cards[0]["opens"], json!(["claude:login"]));
    }
    let refreshed = rig.read(Agent::Claude.login_file());
    assert_has(&refreshed, &[&Agent::Claude.refresh_token(1)]);
    assert_eq!(
        far.shell(&format!("grep -rl {REAL} $HOME; ls -d ~/.codex/auth.json 2>/dev/null; true")).finish().ok(),
        ""
    );

    let client_id = &garita_policy::presets::AGENTS[0].login.as_ref().unwrap().client_id;
    let body = json!({"grant_type": "authorization_code", "code": "granted", "client_id": client_id});
    let log_in = format!("curl -sS -d '{body}' https://platform.claude.com/v1/oauth/token");
    let denied = far.session("--unconfined", &log_in).start();
    assert_eq!(rig.deny()["kind"], "call");
    assert_has(denied.finish().ok(), &["denied"]);
    assert_eq!(rig.read(Agent::Claude.login_file()), refreshed);
    let (output, _) = rig.approve_all(far.session("--unconfined", &log_in).start());
    assert!(output.ok().contains("access_token") && !output.ok().contains(REAL), "{}", output.stdout);
    assert_ne!(rig.read(Agent::Claude.login_file()), refreshed);

    let own = json!({"claudeAiOauth": {"accessToken": "sk-ant-oat01-its-own", "refreshToken": "its-own"}}).to_string();
    rig.write("far/.claude/.credentials.json", &own);
    assert_has(far.session("--unconfined", "true").finish().stderr, &["a login of this machine's own"]);
    assert_eq!(rig.read("far/.claude/.credentials.json"), own);
}

#[test]
fn each_agent_works_with_a_lent_login_in_a_home_where_it_has_never_run() {
    let codex = "codex exec --skip-git-repo-check --disable enable_request_compression -s danger-full-access hi";
    let gemini = "gemini --skip-trust -m gemini-2.5-flash -p hi";
    for (agent, command) in [(Agent::Claude, "claude"), (Agent::Codex, codex), (Agent::Gemini, gemini)] {
        let host = Subscription::new(agent);
        let rig = Rig::serving(DEPLOY, move |seen| host.answer(seen));
        rig.write(agent.login_file(), agent.first_login(false).to_string());
        let far = Far::new(&rig);
        let _attach = far.attach(&format!("--with {}", command.split(' ').next().unwrap()));
        if agent == Agent::Claude {
            let terminal = Terminal::open(&rig);
            terminal.type_line("cd $ROOT/far/project; HOME=$ROOT/far garita run -- claude");
            assert_eq!(rig.approve()["kind"], "session");
            assert!(!terminal.shows("trust").contains("login method"));
        } else {
            let session = far.shell(&format!("exec garita run --unconfined -- {command} </dev/null")).start();
            let (output, cards) = rig.approve_all(session);
            assert_has(output.ok(), &[ANSWER]);
            assert_eq!(cards.len(), 1, "{cards:#?}");
        }
        assert_eq!(far.shell(&format!("grep -rls {REAL} $HOME; true")).finish().ok(), "");
    }
}

#[test]
fn attach_says_what_is_wrong_over_there() {
    let rig = Rig::new(FREE);
    let failure = |command: &str| rig.sh(&format!("garita $KEY attach --with deploy -- {command}")).failed().to_owned();
    let install = format!("Install Garita {} there", env!("CARGO_PKG_VERSION"));
    assert_has(failure("env PATH=/nowhere"), &["started no relay", &install, "linux-static"]);
    assert_has(failure("sh -c 'echo garita-relay 9.0.0'"), &["reaches Garita 9.0.0", &install]);
    assert_has(failure("env"), &["a daemon with a vault of its own"]);
    assert_has(failure("sh -c 'HOME=$ROOT/far \"$@\" </dev/null' sh"), &["need -i"]);
    let hostile = failure(r#"sh -c 'printf "\033[2Jgone" >&2; exit 255'"#);
    assert_has(hostile, &["│ ‹U+001B›[2Jgone", "failed to connect"]);
    assert_has(rig.sh("garita $KEY attach --with nothing -- true").failed(), &["`nothing` is neither a credential"]);
    assert_has(rig.sh("setsid -w garita attach --with deploy -- true").failed(), &["takes the passphrase"]);
}

#[test]
fn in_a_container_with_no_network_and_no_namespaces_run_says_so_and_works_unconfined() {
    let rig = Rig::new(FREE);
    rig.write("far/project/README", "");
    let start = "ip link set lo up; echo 0 >/proc/sys/user/max_user_namespaces; echo up; read";
    let mut container = rig.shell(&format!("exec unshare -Urnp --kill-child --mount-proc bash -ec '{start}'")).start();
    container.line();
    let enter = format!(
        "env HOME=$ROOT/far nsenter -U -n -p -m --preserve-credentials -t $(pgrep -P {}) env -C $ROOT/far/project",
        container.pid()
    );
    let inside = |command: &str| rig.shell(&format!("{enter} {command}"));
    let _attach = rig.shell(&format!("exec garita $KEY attach --with deploy -- {enter}")).start();
    wait_until("it is attached", || inside("garita status").finish().ok().starts_with("attached"));

    inside("curl -sS http://127.0.0.1:$PLAIN/").finish().failed();
    assert_has(inside("garita run -- true").finish().failed(), &["cannot confine", "--unconfined"]);
    let call = inside(&format!("garita run --unconfined -- bash -c '{CURL} https://api.example/'")).start();
    assert_has(rig.approve_all(call).0.ok(), &[&mask()]);
    assert_has(inside("garita doctor").finish().stdout, &["attached to another machine"]);
}
