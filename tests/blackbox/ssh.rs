//! Stock ssh through `garita ssh-proxy`, against a real sshd.

use std::path::Path;

use crate::rig::sshd::Sshd;
use crate::rig::*;

fn rig(approve: &str) -> (Rig, Sshd) {
    Rig::new(DEPLOY).with_sshd(approve)
}

#[test]
fn the_card_shows_both_halves_and_neither_runs_when_denied_or_revoked() {
    let (rig, server) = rig("call");
    let mut agent = rig.start_agent(SHELL);
    let ssh = "ssh -n -o SetEnv=MODE=x box 'systemctl status api; cat /etc/shadow; touch '$ROOT/ran";
    let command = format!("{ssh} 2>/tmp/stderr; echo $? $(cat /tmp/stderr)");
    agent.send(&format!("{command}\n"));
    let card = rig.deny();
    assert_has(text(&card["action"]), &[&format!("ssh {} systemctl status api; cat /etc/shadow;", server.account())]);
    assert_has(text(&card["detail"]), &["MODE=\"x\""]);
    assert!(!text(&card["detail"]).contains("OPEN-ENDED"));
    assert_eq!(card["credential"], "box");
    assert_has(agent.line(), &["255 garita: denied"]);
    rig.sh("garita revoke --all").ok();
    assert_has(agent.ask(&command), &["255 garita: revoked"]);
    assert_eq!(rig.ssh_logins(), 0);

    // A command that is approved does log in and leave its file.
    let job = rig.start_agent("ssh -n box touch $ROOT/approved");
    rig.approve();
    job.finish().ok();
    assert_eq!(rig.ssh_logins(), 1);
    assert!(rig.has("approved"));
    assert!(!rig.has("ran"));
}

#[test]
fn a_second_command_on_the_same_connection_gets_its_own_card() {
    let (rig, _server) = rig("call");
    let job = rig.start_agent(
        "ssh -fNM -S /tmp/shared box >/dev/null 2>&1
         for word in one two; do ssh -n -S /tmp/shared -o ProxyCommand=false box echo $word; done",
    );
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
    let command = "yes | ssh box \"echo once >>$ROOT/runs\"";
    agent.ask(&format!("{command} & echo"));
    rig.card();
    agent.ask("kill -KILL $!; echo");
    wait_until("the departure is logged", || rig.results() == ["abandoned"]);
    let card = rig.approve();

    // An approval is spent once, so the second attempt runs only if the first did not use it.
    assert_eq!(agent.ask(&format!("{command}; echo $?")), "0");
    let [abandoned, retried] = &rig.activity()[..] else { panic!("{:?}", rig.results()) };
    assert_eq!(abandoned["sent"], false);
    assert_eq!(retried["approval"], card["id"]);
    assert_eq!(rig.read("runs"), "once\n");
}

#[test]
fn streams_statuses_signals_and_terminals_work_over_one_warm_connection() {
    let (rig, _server) = rig("session");
    let output = rig.agent(
        "echo in | ssh box 'cat; echo err >&2; exit 7'
         echo $?
         ssh -n box 'kill -TERM $$'
         echo $?
         echo 'tty; exit' | ssh -tt box | grep -c /dev/pts",
    );
    assert_eq!(output.words(), ["in", "7", "255", "1"]);
    assert_has(&output.stderr, &["err\n"]);
    assert_eq!(rig.results(), ["7", "signal TERM", "0"]);
    assert_eq!(rig.ssh_logins(), 1);
    assert_eq!(rig.session("$KEY --unconfined", "ssh -n box echo reached").finish().ok(), "reached");
    assert_has(rig.agent("ssh -n other@box true").failed(), &["policy: No SSH key is stored for other@"]);
    assert_has(rig.agent("ssh -n new-alias true").failed(), &["a new session will know it"]);
}

#[test]
fn rsync_scp_and_sftp_copy_both_ways() {
    let (rig, _server) = rig("session");
    let script = r#"set -e
        head -c 20000000 /dev/urandom >original
        rsync original box:$ROOT/up-by-rsync
        scp -q box:$ROOT/up-by-rsync down-by-scp
        scp -qO down-by-scp box:$ROOT/up-by-scp
        echo "get $ROOT/up-by-scp down-by-sftp" | sftp -qb - box
        rsync box:$ROOT/up-by-scp down-by-rsync
        cmp original down-by-sftp
        cmp original down-by-rsync"#;
    rig.agent(script).ok();
}

#[test]
fn git_fetches_freely_and_a_push_shows_its_refs() {
    let (rig, _server) = rig("writes");
    rig.sh("git init -q --bare $ROOT/app.git").ok();
    let mut job = rig.start_agent(
        r#"git clone -q box:$ROOT/app.git
           cd app
           git commit -qm a --allow-empty
           git push -q origin main:refused
           echo $?
           git push -q origin main && git push -q origin main && git fetch -q
           echo $?
           ssh -n box "git-upload-pack 'a'; id""#,
    );
    assert_has(text(&rig.deny()["detail"]), &["create refs/heads/refused"]);
    assert_ne!(job.line(), "0");
    assert_has(text(&rig.approve()["detail"]), &["git push to /", "create refs/heads/main"]);
    assert_eq!(job.line(), "0");
    assert!(text(&rig.deny()["action"]).ends_with("; id"));
    assert_eq!(rig.sh("git -C $ROOT/app.git branch --format='%(refname)'").ok(), "refs/heads/main");
    assert_eq!(rig.cards_raised().len(), 3, "none for the clone, the fetch, or the push that changes nothing");
}

#[test]
fn by_default_a_push_is_one_card_that_shows_a_deletion() {
    let (rig, _server) = rig("call");
    rig.sh("set -e
        git init -q
        git commit -qm a --allow-empty
        git clone -q --bare . $ROOT/app.git
        git -C $ROOT/app.git branch old")
        .ok();
    let (output, cards) = rig.approve_all(rig.start_agent("git push -q box:$ROOT/app.git :old"));
    assert_eq!(output.ok(), "");
    assert_eq!(rig.cards_raised().len(), 1);
    assert_has(text(&cards[0]["detail"]), &["DELETE refs/heads/old"]);
}

#[test]
fn a_command_that_closes_its_output_runs_on_and_gives_its_status() {
    let (rig, _server) = rig("session");
    let script = "ssh -fNM -S /tmp/shared box >/dev/null 2>&1
        for sharing in '-S /tmp/shared' ''; do
            ssh -n $sharing box 'cat; exec >/dev/null 2>&1; sleep 0.5; exit 7'
            echo $?
        done
        sleep 0.5 | ssh -S /tmp/shared box 'exec >/dev/null 2>&1; sleep 1.5; exit 8'
        read";
    let mut job = rig.start_agent(script);
    assert_eq!(job.line(), "7");
    assert_eq!(job.line(), "7");
    wait_until("each has ended by itself", || rig.results() == ["7", "7", "8"]);
}

#[test]
fn a_command_ends_when_its_reader_has_gone_and_what_follows_it_still_runs() {
    let (rig, _server) = rig("session");
    // Standard input stays open, so ssh does not close the channel by itself.
    let mut agent = rig.start_agent(SHELL);
    rig.write("log", "first\n".repeat(50_000));
    let follow = "ssh box \"tail -n +1 -f $ROOT/log; touch $ROOT/ended\" < <(sleep 600) | head -1";
    assert_eq!(agent.ask(&format!("echo $({follow}; echo ${{PIPESTATUS[0]}})")), "first 141");
    wait_until("tail has ended", || rig.has("ended"));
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
        r#"printf 'GET /w HTTP/1.0\r\n\r\n' |
               socat -t60 - EXEC:"ssh -W 127.0.0.1\:$PLAIN box",shut-none |
               grep -c 'GET /w'
           ssh -fN -L 9000:127.0.0.1:$PLAIN box >/dev/null 2>&1
           curl -s localhost:9000/l | head -1"#,
    );
    let (output, cards) = rig.approve_all(job);
    assert_eq!(output.words(), ["1", "GET", "/l?"]);
    assert_eq!(rig.cards_raised().len(), 2);
    assert_has(text(&cards[0]["action"]), &["[a forward to 127.0.0.1:"]);

    assert_has(rig.agent("ssh -N -R 9001:localhost:80 box").failed(), &["policy", "remote forwarding"]);
    let job = rig.start_agent(
        "eval $(ssh-agent) >/dev/null
         DISPLAY=:0 ssh -n -A -Y box 'echo ${SSH_AUTH_SOCK:-none} ${DISPLAY:-none}'",
    );
    let (output, _) = rig.approve_all(job);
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
    let kinds: Vec<&str> = cards.iter().map(|card| text(&card["kind"])).collect();
    assert_eq!(kinds, ["call", "host"]);
    assert_has(text(&cards[0]["detail"]), &[&format!("Through {}", jump.account())]);
    assert_ne!(rig.ssh_logins(), 0);

    // ssh reads the home folder of the user database, so the test points it at this one.
    rig.write("home/.local/bin/ssh", "#!/bin/sh\nexec /usr/bin/ssh -F ~/.ssh/config \"$@\"\n");
    rig.sh("chmod +x ~/.local/bin/ssh; sed -i \"s|Include |&$HOME/.ssh/|\" ~/.ssh/config").ok();
    let own_settings = rig.sh("~/.local/bin/ssh -G box");
    assert!(!own_settings.ok().contains("ssh-proxy"), "the user's own ssh is as it was");
    let under_env = r#"PATH=~/.local/bin:$PATH
        eval "$(garita env)"
        exec setsid -w ssh -n inner 'echo $SSH_CONNECTION'"#;
    let (output, cards) = rig.approve_all(rig.shell(under_env).start());
    assert_eq!(output.words()[3], inner.port.to_string());
    assert!(!cards.is_empty(), "it went through Garita");
}

#[test]
fn revoking_the_session_cuts_a_running_command() {
    let (rig, _server) = rig("session");
    let mut job = rig.start_agent("ssh -n box 'echo $$; exec sleep 1000'");
    let remote = format!("/proc/{}", job.line());
    assert!(Path::new(&remote).exists());
    rig.sh("garita revoke --all").ok();
    assert_has(job.finish().failed(), &["garita: revoked"]);
    wait_until("the command is gone", || !Path::new(&remote).exists());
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
        // Each key is given with CRLF line ends.
        let stored = rig.sh(&format!(
            r"set -e; cd $ROOT
              rm -f key key.pub
              ssh-keygen -q {options} -f key
              cp key.pub authorized_keys
              sed 's/$/\r/' key | garita $KEY secret set box --key-passphrase-file key-passphrase"
        ));
        assert!(stored.stdout.starts_with("Set"), "{options}: {}", stored.stderr);
        assert_eq!(rig.agent("ssh -n box echo in").stdout, "in\n", "{options}");
    }
    assert_has(rig.sh("garita $KEY secret set box <$ROOT/key").failed(), &["has a passphrase"]);
    assert_has(rig.sh("garita $KEY secret set box <$ROOT/key.pub").failed(), &["public key"]);

    let store_key_with_certificate = r#"set -e; cd $ROOT
        for key in ca user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        ssh-keygen -q -s ca -I test -n $(id -un) user.pub
        echo "cert-authority $(cat ca.pub)" >authorized_keys
        cat user user-cert.pub | garita $KEY secret set box"#;
    rig.sh(store_key_with_certificate).ok();
    assert_eq!(rig.agent("ssh -n box echo in").ok(), "in");
}

#[test]
fn a_new_host_key_goes_on_a_card_and_a_changed_one_is_refused() {
    let (rig, server) = rig("session");
    let forget = format!("garita $KEY ssh-trust --forget 127.0.0.1:{}", server.port);
    rig.sh(&forget).ok();
    let job = rig.start_agent("ssh -n box true && ssh -n box true");
    let fingerprint = rig.sh("ssh-keygen -lf $ROOT/box-ed25519.pub").words()[1].to_owned();
    assert_has(text(&rig.approve()["action"]), &[&fingerprint]);
    job.finish().ok();
    let logins = rig.ssh_logins();
    assert_ne!(logins, 0);

    // Pinning another key makes the server's own key a changed one.
    rig.sh("ssh-keygen -q -t ed25519 -N '' -f $ROOT/other").ok();
    rig.write("known", format!("[127.0.0.1]:{} {}", server.port, rig.read("other.pub")));
    rig.sh(&format!("{forget} $ROOT/known")).ok();
    let output = rig.agent("ssh -n box true");
    assert_has(output.failed(), &["garita: host_key"]);
    assert_eq!(output.status.code(), Some(255));
    assert_eq!(rig.ssh_logins(), logins);
    assert_eq!(rig.cards_raised().len(), 1, "only the new key was asked about, and only once");
}

#[test]
fn ssh_trust_reads_hashed_names_wildcards_authorities_and_revocations() {
    let rig = Rig::new("");
    rig.sh("set -e; cd $ROOT
        for key in ca box-ed25519; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        ssh-keygen -q -s ca -h -I host -n 127.0.0.1 box-ed25519.pub")
        .ok();
    let server = Sshd::start(&rig, "box", &format!("HostCertificate {}/box-ed25519-cert.pub", rig.root.display()));
    rig.apply("approvals: {hold: 200ms}");
    rig.write("home/.ssh/config", server.alias("box"));
    rig.sh(&format!(
        "garita $KEY add box --ssh {} --approve session --generate >$ROOT/authorized_keys",
        server.account()
    ))
    .ok();
    let port = server.port;
    let key = rig.read("box-ed25519.pub").trim().to_owned();
    let authority = rig.read("ca.pub").trim().to_owned();
    // Each case has the file's lines, a command that reworks the file, and how ssh's output then begins.
    for (lines, prepare, expected) in [
        (format!("[127.0.0.1]:{port} {key}"), "ssh-keygen -qHf known", "in"),
        (format!("\u{feff}# mine\r\n\r\n# old\rother,[127.0.0.?]:*\t{key}\r"), "true", "in"),
        (format!("[127.*]:{port},![127.0.0.1]:* {key}"), "true", "approval_timeout"),
        (format!("127.0.0.1 {key}"), "true", "in"),
        (format!("@cert-authority [127.0.0.*]:{port} {key}"), "true", "host_key: 127.0.0.1"),
        (format!("@cert-authority [127.0.0.*]:{port} {authority}"), "true", "in"),
        (format!("@revoked * {authority}"), "true", "host_key"),
    ] {
        rig.write("known", format!("{lines}\n"));
        rig.sh("garita $KEY ssh-trust --forget 127.0.0.1").ok();
        rig.sh(&format!("cd $ROOT; {prepare}; garita $KEY ssh-trust --forget 127.0.0.1:{port} known")).ok();
        let output = rig.agent("ssh -n box echo in 2>&1; true");
        assert!(output.ok().trim_start_matches("garita: ").starts_with(expected), "{lines}: {}", output.stdout);
    }
    rig.write("known", format!("host {key}\nhost ssh-ed25519 broken\n"));
    assert_has(rig.sh("garita $KEY ssh-trust $ROOT/known").failed(), &["line 2"]);
}

#[test]
fn a_key_that_its_host_prints_with_a_pause_is_masked() {
    let rig = Rig::new(DEPLOY);
    let server = Sshd::start(&rig, "box", "");
    rig.write("home/.ssh/config", server.alias("box"));
    rig.write("known", format!("[127.0.0.1]:{} {}", server.port, rig.read("box-ecdsa.pub")));
    rig.sh(&format!(
        "set -e; cd $ROOT; ssh-keygen -q -t ed25519 -N '' -f key; cp key.pub authorized_keys
         garita $KEY add box --ssh {} <key; garita $KEY ssh-trust known",
        server.account()
    ))
    .ok();
    let paused = |offset: usize| format!("head -c {offset} key; sleep 0.3; tail -c +{} key", offset + 1);
    let job = rig.start_agent(&format!(r#"ssh -n box "cd $ROOT; {}; {}"; exit"#, paused(3), paused(300)));
    assert_has(text(&rig.approve()["caller"]), &["via ssh"]);
    let output = job.finish();
    assert!(output.ok().starts_with("---*"), "{}", output.stdout);
    assert_eq!(output.ok().trim_start_matches('-').replace(['*', '\n'], ""), "");
}
