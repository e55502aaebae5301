//! Stock ssh through the shim, against a real sshd.

use crate::rig::sshd::Sshd;
use crate::rig::*;

fn rig(approve: &str) -> (Rig, Sshd) {
    Rig::new(DEPLOY).with_sshd(approve)
}

#[test]
fn the_card_shows_both_halves_and_neither_runs_when_denied_or_revoked() {
    let (rig, server) = rig("call");
    let mut agent = rig.start_agent(SHELL);
    let command = "ssh -o SetEnv=MODE=x box 'systemctl status api; cat /etc/shadow; touch '$ROOT/ran </dev/null 2>/tmp/said; echo $? $(cat /tmp/said)";
    agent.send(&format!("{command}\n"));
    let card = rig.deny();
    assert_has(text(&card["action"]), &[&format!("ssh {} systemctl status api; cat /etc/shadow;", server.account())]);
    assert_has(text(&card["detail"]), &["MODE=\"x\""]);
    assert!(card["credential"] == "box" && !text(&card["detail"]).contains("OPEN-ENDED"));
    assert_has(agent.line(), &["255 garita: denied"]);
    rig.sh("garita revoke --all").ok();
    assert_has(agent.ask(command), &["255 garita: revoked"]);
    assert!(!rig.has("ran") && rig.ssh_logins() == 0);
}

#[test]
fn a_second_command_on_the_same_connection_gets_its_own_card() {
    let (rig, _server) = rig("call");
    let job = rig.start_agent("ssh -fNM -S /tmp/shared box >/dev/null 2>&1; for word in one two; do ssh -n -S /tmp/shared -o ProxyCommand=false box echo $word; done");
    assert!(text(&rig.approve()["action"]).ends_with("echo one"));
    assert!(text(&rig.deny()["action"]).ends_with("echo two"));
    assert_eq!(job.finish().stdout, "one\n");
}

#[test]
fn short_input_is_shown_and_other_input_is_called_open_ended() {
    let (rig, _server) = rig("call");
    let job =
        rig.start_agent("until echo 'echo hidden' | ssh box sh; do :; done; head -c 5000000 /dev/zero | ssh box wc -c");
    // On a busy machine, even short input can come too late to be shown.
    if text(&rig.card()["detail"]).contains("OPEN-ENDED") {
        rig.deny();
    }
    assert_has(text(&rig.approve()["detail"]), &["With this input:\n│ echo hidden"]);
    assert_has(text(&rig.approve()["detail"]), &["OPEN-ENDED"]);
    assert_eq!(job.finish().words(), ["hidden", "5000000"]);
}

#[test]
fn a_command_whose_client_has_left_never_runs() {
    let (rig, _server) = rig("call");
    let mut agent = rig.start_agent(SHELL);
    agent.ask("yes | ssh box touch $ROOT/ran & echo");
    rig.card();
    agent.ask("kill -KILL $!; echo");
    wait_until("the departure is logged", || rig.results() == ["abandoned"]);
    rig.approve();
    assert!(!rig.has("ran") && rig.ssh_logins() == 0);
}

#[test]
fn streams_statuses_signals_and_terminals_work_over_one_warm_connection() {
    let (rig, _server) = rig("session");
    let output = rig.agent("echo in | ssh box 'cat; echo err >&2; exit 7'; echo $?; ssh -n box 'kill -TERM $$'; echo $?; echo 'tty; exit' | ssh -tt box | grep -c /dev/pts");
    assert_eq!(output.words(), ["in", "7", "255", "1"]);
    assert_has(&output.stderr, &["err\n"]);
    assert_eq!((rig.results(), rig.ssh_logins()), (vec!["7".to_owned(), "signal TERM".into(), "0".into()], 1));
    assert_eq!(rig.session("$KEY --unconfined", "ssh -n box echo reached").finish().ok(), "reached");
    assert_has(rig.agent("ssh -n other@box true").failed(), &["policy: No SSH key is stored for other@"]);
}

#[test]
fn rsync_scp_and_sftp_copy_both_ways() {
    let (rig, _server) = rig("session");
    let script =
        "set -e; head -c 20000000 /dev/urandom >a; rsync a box:$ROOT/b; scp -q box:$ROOT/b c; scp -qO c box:$ROOT/d
        echo \"get $ROOT/d e\" | sftp -qb - box; rsync box:$ROOT/d f; cmp a e; cmp a f";
    rig.agent(script).ok();
}

#[test]
fn git_fetches_freely_and_a_push_shows_its_refs() {
    let (rig, _server) = rig("writes");
    rig.sh("git init -q --bare $ROOT/app.git").ok();
    let mut job = rig.start_agent(
        "git clone -q box:$ROOT/app.git; cd app; git commit -qm a --allow-empty; git push -q origin main:refused; echo $?
         git push -q origin main && git push -q origin main && git fetch -q; echo $?; ssh -n box \"git-upload-pack 'a'; id\"",
    );
    assert_has(text(&rig.deny()["detail"]), &["create refs/heads/refused"]);
    assert_ne!(job.line(), "0");
    assert_has(text(&rig.approve()["detail"]), &["git push to /", "create refs/heads/main"]);
    assert_eq!(job.line(), "0");
    assert!(text(&rig.deny()["action"]).ends_with("; id"));
    assert_eq!(rig.sh("git -C $ROOT/app.git branch --format='%(refname)'").ok(), "refs/heads/main");
}

#[test]
fn by_default_a_push_is_one_card_that_shows_a_deletion() {
    let (rig, _server) = rig("call");
    rig.sh("git init -q; git commit -qm a --allow-empty; git clone -q --bare . $ROOT/app.git; git -C $ROOT/app.git branch old").ok();
    let (output, cards) = rig.approve_all(rig.start_agent("git push -q box:$ROOT/app.git :old"));
    assert_eq!((output.ok(), cards.len()), ("", 1));
    assert_has(text(&cards[0]["detail"]), &["DELETE refs/heads/old"]);
}

#[test]
fn a_command_that_closes_its_output_runs_on_and_gives_its_status() {
    let (rig, _server) = rig("session");
    let script = "ssh -fNM -S /tmp/shared box >/dev/null 2>&1
        for way in '-S /tmp/shared' ''; do ssh -n $way box 'cat; exec >/dev/null 2>&1; sleep 0.5; exit 7'; echo $?; done
        sleep 0.5 | ssh -S /tmp/shared box \"exec >/dev/null 2>&1; sleep 1.5; exit 8\"; read";
    let mut job = rig.start_agent(script);
    assert_eq!([job.line(), job.line()], ["7", "7"]);
    wait_until("each has ended by itself", || rig.results() == ["7", "7", "8"]);
}

#[test]
fn a_session_reads_the_users_config_as_ssh_does() {
    let rig = Rig::new("");
    rig.write("home/.ssh/work", "Host *\n  Port 2222\n  IdentityFile ~/.ssh/key\n");
    rig.write(
        "home/.ssh/config",
        "Host *.work\n  Include work\nHost bastion\n  ProxyJump none\nHost *\n  ProxyJump bastion\n",
    );
    let script = "for host in a.work bastion; do ssh -G $host | grep -oE '^port .*|^proxyjump .*|ssh-proxy|/key'; done";
    assert_eq!(rig.agent(script).words(), ["port", "2222", "proxyjump", "bastion", "port", "22", "ssh-proxy"]);
}

#[test]
fn local_forwards_work_and_the_other_kinds_are_refused_with_a_reason() {
    let (rig, _server) = rig("call");
    let job = rig.start_agent(
        "printf 'GET /w HTTP/1.0\\r\\n\\r\\n' | socat -t60 - EXEC:\"ssh -W 127.0.0.1\\:$PLAIN box\",shut-none | grep -c 'GET /w'
         ssh -fN -L 9000:127.0.0.1:$PLAIN box >/dev/null 2>&1; curl -s localhost:9000/l | head -1",
    );
    let (output, cards) = rig.approve_all(job);
    assert_eq!((output.words(), cards.len()), (vec!["1", "GET", "/l?"], 2));
    assert_has(text(&cards[0]["action"]), &["[a forward to 127.0.0.1:"]);

    assert_has(rig.agent("ssh -N -R 9001:localhost:80 box").failed(), &["policy", "remote forwarding"]);
    let job = rig.start_agent(
        "eval $(ssh-agent) >/dev/null; DISPLAY=:0 ssh -n -A -Y box 'echo ${SSH_AUTH_SOCK:-none} ${DISPLAY:-none}'",
    );
    let output = rig.approve_all(job).0;
    assert_eq!(output.ok(), "none none");
    assert_has(&output.stderr, &["refuses agent forwarding", "refuses X11 forwarding"]);
}

#[test]
fn a_jump_host_from_the_users_config_is_followed_inside_and_outside() {
    let (rig, jump) = rig("call");
    let inner = Sshd::start(&rig, "inner", "");
    rig.write("home/.ssh/config", format!("Include garita\nInclude hosts/*\n{}", jump.alias("box")));
    rig.write("home/.ssh/hosts/inner", format!("{}  ProxyJump box\n", inner.alias("inner")));
    rig.sh(&format!(
        "garita $KEY add inner --ssh {} --generate >>$ROOT/authorized_keys; garita ssh-config >~/.ssh/garita",
        inner.account()
    ))
    .ok();
    let (output, cards) = rig.approve_all(rig.start_agent("ssh -n inner 'echo $SSH_CONNECTION'"));
    assert_eq!(output.words()[3], inner.port.to_string());
    assert_eq!(cards.iter().map(|card| text(&card["kind"])).collect::<Vec<_>>(), ["call", "host"]);
    assert_has(text(&cards[0]["detail"]), &[&format!("Through {}", jump.account())]);
    assert_ne!(rig.ssh_logins(), 0);

    // ssh reads the home folder of the user database, so the test points it at this one.
    rig.write("home/.local/bin/ssh", "#!/bin/sh\nexec /usr/bin/ssh -F ~/.ssh/config \"$@\"\n");
    rig.sh("chmod +x ~/.local/bin/ssh; sed -i \"s|Include |&$HOME/.ssh/|\" ~/.ssh/config").ok();
    let own = "PATH=~/.local/bin:$PATH; ssh -G box";
    assert!(!rig.sh(own).ok().contains("ssh-proxy"), "the user's own ssh is as it was");
    let job = rig
        .shell("PATH=~/.local/bin:$PATH; eval \"$(garita env)\"; exec setsid -w ssh -n inner 'echo $SSH_CONNECTION'")
        .start();
    assert_eq!(rig.approve_all(job).0.words()[3], inner.port.to_string());
}

#[test]
fn revoking_the_session_cuts_a_running_command() {
    let (rig, _server) = rig("session");
    let mut job = rig.start_agent("ssh -n box 'echo $$; exec sleep 1000'");
    let remote = format!("/proc/{}", job.line());
    rig.sh("garita revoke --all").ok();
    assert_has(job.finish().failed(), &["garita: revoked"]);
    wait_until("the command is gone", || !std::path::Path::new(&remote).exists());
}

#[test]
fn each_kind_of_key_logs_in() {
    let (rig, _server) = rig("session");
    rig.write("key-passphrase", "open sesame\n");
    for options in [
        "-t ed25519 -N ''",
        "-t ed25519 -N 'open sesame' -a 2",
        "-t ecdsa -m PEM -N ''",
        "-t ecdsa -b 384 -m PKCS8 -N 'open sesame'",
        "-t ecdsa -m PEM -N 'open sesame'",
        "-t rsa -b 2048 -N ''",
        "-t rsa -b 2048 -m PEM -N 'open sesame'",
    ] {
        let store = "sed 's/$/\\r/' key | garita $KEY secret set box --key-passphrase-file key-passphrase";
        rig.sh(&format!("cd $ROOT; rm -f key key.pub; ssh-keygen -q {options} -f key; cp key.pub authorized_keys; {store} || echo {options:?}")).stdout.lines().for_each(|line| assert!(line.starts_with("Set"), "{line}"));
        assert_eq!(rig.agent("ssh -n box echo in").stdout, "in\n", "{options}");
    }
    assert_has(rig.sh("garita $KEY secret set box <$ROOT/key").failed(), &["has a passphrase"]);
    assert_has(rig.sh("garita $KEY secret set box <$ROOT/key.pub").failed(), &["public key"]);
    rig.sh("cd $ROOT; for k in ca user; do ssh-keygen -q -t ed25519 -N '' -f $k; done; ssh-keygen -q -s ca -I test -n $(id -un) user.pub
            echo \"cert-authority $(cat ca.pub)\" >authorized_keys; cat user user-cert.pub | garita $KEY secret set box").ok();
    assert_eq!(rig.agent("ssh -n box echo in").ok(), "in");
}

#[test]
fn a_new_host_key_goes_on_a_card_and_a_changed_one_is_refused() {
    let (rig, server) = rig("session");
    let (name, forget) =
        (format!("[127.0.0.1]:{}", server.port), format!("garita $KEY ssh-trust --forget 127.0.0.1:{}", server.port));
    rig.sh(&forget).ok();
    let job = rig.start_agent("ssh -n box true && ssh -n box true");
    assert_has(text(&rig.approve()["action"]), &[rig.sh("ssh-keygen -lf $ROOT/box-ed25519.pub").words()[1]]);
    job.finish().ok();

    rig.sh(&format!(
        "cd $ROOT; ssh-keygen -q -t ed25519 -N '' -f other; echo \"{name} $(cat other.pub)\" >known; {forget} known"
    ))
    .ok();
    let before = rig.ssh_logins();
    let output = rig.agent("ssh -n box true");
    assert_has(output.failed(), &["garita: host_key"]);
    assert_eq!((output.status.code(), rig.ssh_logins()), (Some(255), before));
}

#[test]
fn ssh_trust_reads_hashed_names_wildcards_authorities_and_revocations() {
    let rig = Rig::new("");
    rig.sh("cd $ROOT; for k in ca box-ed25519; do ssh-keygen -q -t ed25519 -N '' -f $k; done; ssh-keygen -q -s ca -h -I host -n 127.0.0.1 box-ed25519.pub").ok();
    let server = Sshd::start(&rig, "box", &format!("HostCertificate {}/box-ed25519-cert.pub", rig.root.display()));
    rig.apply("approvals: {hold: 200ms}");
    rig.write("home/.ssh/config", server.alias("box"));
    rig.sh(&format!(
        "garita $KEY add box --ssh {} --approve session --generate >$ROOT/authorized_keys",
        server.account()
    ))
    .ok();
    let (port, [key, authority]) =
        (server.port, ["box-ed25519.pub", "ca.pub"].map(|file| rig.read(file).trim().to_owned()));
    for (lines, prepare, expected) in [
        (format!("[127.0.0.1]:{port} {key}"), "ssh-keygen -qHf known", "in"),
        (format!("\u{feff}# mine\r\n\r\n# old\rother,[127.0.0.?]:*\t{key}\r"), "true", "in"),
        (format!("[127.*]:{port},![127.0.0.1]:* {key}\n127.0.0.1 {key}"), "true", "approval_timeout"),
        (format!("@cert-authority [127.0.0.*]:{port} {key}"), "true", "host_key: 127.0.0.1"),
        (format!("@cert-authority [127.0.0.*]:{port} {authority}"), "true", "in"),
        (format!("@revoked * {authority}"), "true", "host_key"),
    ] {
        rig.write("known", lines.clone() + "\n");
        rig.sh(&format!("cd $ROOT; {prepare}; garita $KEY ssh-trust --forget 127.0.0.1:{port} known")).ok();
        assert!(
            rig.agent("ssh -n box echo in 2>&1; true").ok().trim_start_matches("garita: ").starts_with(expected),
            "{lines}"
        );
    }
    rig.write("known", format!("host {key}\nhost ssh-ed25519 broken\n"));
    assert_has(rig.sh("garita $KEY ssh-trust $ROOT/known").failed(), &["line 2"]);
}
