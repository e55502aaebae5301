//! What a confined session can and cannot reach. Each probe also runs unconfined, to show that it can succeed.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;

use crate::rig::*;

/// Each probe must fail confined and succeed unconfined.
#[track_caller]
fn only_unconfined(rig: &Rig, probes: &[&str]) {
    let script: String = probes
        .iter()
        .map(|probe| format!("({probe}) >/dev/null 2>&1 </dev/null && echo open || echo shut\n"))
        .collect();
    for (mode, expected) in [("", "shut"), ("--unconfined", "open")] {
        let output = rig.session(&format!("$KEY {mode}"), &script).finish();
        assert_eq!(output.words().len(), probes.len());
        for (probe, found) in probes.iter().zip(output.words()) {
            assert_eq!(found, expected, "{mode} {probe}");
        }
    }
}

/// The test user's rig, and where the tests run as root, root's too.
fn for_each_user(test: impl Fn(Rig)) {
    let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    for user in std::collections::BTreeSet::from([*USER, own]) {
        test(Rig::bare_as(user, |_| reply(200, &[], "")).with_policy(DEPLOY));
    }
}

fn socket(path: &std::path::Path) -> UnixListener {
    let listener = UnixListener::bind(path).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o777)).unwrap();
    listener
}

#[test]
fn there_is_no_network_but_the_proxy() {
    let rig = Rig::new(DEPLOY);
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let udp_port = udp.local_addr().unwrap().port();
    std::thread::spawn(move || {
        while udp.recv_from(&mut [0; 512]).and_then(|(_, peer)| udp.send_to(b"answer\n", peer)).is_ok() {}
    });
    let admin = text(&rig.status()["admin"]).replace(':', "/");
    let name = format!("garita-{}", std::process::id());
    let _abstract = rig.shell(&format!("exec socat ABSTRACT-LISTEN:{name},fork /dev/null")).start();
    wait_until("socat listens", || rig.sh(&format!("socat /dev/null ABSTRACT-CONNECT:{name}")).status.success());
    only_unconfined(
        &rig,
        &[
            ": </dev/tcp/127.0.0.1/$PLAIN",
            &format!(": </dev/tcp/{admin}"),
            &format!("exec 3<>/dev/udp/127.0.0.1/{udp_port} && echo query >&3 && head -c 6 <&3 | grep answer"),
            &format!("socat /dev/null ABSTRACT-CONNECT:{name}"),
        ],
    );
    // With no interface but loopback and no route that leaves it, no resolver or other host can be reached.
    assert_eq!(rig.agent("ip -o link show up | cut -d: -f2; ip route; ip -6 route | grep -v '^::1'; true").ok(), "lo");
}

#[test]
fn the_hosts_sockets_are_out_of_reach_wherever_they_lie() {
    let rig = Rig::new(DEPLOY);
    rig.write("home/.codex/config.toml", "");
    rig.write("home/notes/a", "");
    rig.apply(&format!("{DEPLOY}sandbox: {{readable: [~/notes]}}"));
    let places =
        ["bus", "home/.codex/daemon.sock", "home/project/editor.sock", "home/notes/app.sock", "home/.agent.sock"];
    let _sockets = places.map(|place| socket(&rig.root.join(place)));
    let mut probes = Vec::from(places.map(|place| format!("socat /dev/null UNIX:$ROOT/{place}")));
    probes.push("socat /dev/null UNIX:$HOME/.local/share/garita/control.sock".into());
    only_unconfined(&rig, &probes.iter().map(String::as_str).collect::<Vec<_>>());

    let mut agent = rig.start_agent(SHELL);
    agent.ask("echo up");
    let _late = socket(&rig.root.join("home/notes/late.sock"));
    wait_until("a late socket is covered", || {
        agent.ask("socat /dev/null UNIX:$HOME/notes/late.sock 2>/dev/null; echo $?") != "0"
    });
}

#[test]
fn hidden_files_stay_hidden_by_every_road() {
    for_each_user(|rig| {
        for file in [
            ".ssh/id_ed25519",
            ".aws/credentials",
            ".config/gh/hosts.yml",
            ".netrc",
            "other/code",
            "notes.txt",
            "project/private/key",
            ".dotfiles/kube/config",
        ] {
            rig.write(&format!("home/{file}"), "canary");
        }
        rig.write("home/.config/gh/config.yml", "");
        rig.write("home/.npmrc", "fund=false\n//registry.example/:_authToken=canary0123456789\n");
        rig.write("home/.bashrc", "alias ll='ls -l'\nexport MY_TOKEN=canary0123456789\n");
        rig.sh("ln -s ~/.ssh/id_ed25519 link; ln -s .dotfiles/kube ~/.kube; ln -s nowhere ~/.dangling").ok();
        rig.apply(&format!("{DEPLOY}sandbox: {{hidden: [private/key]}}"));
        let outside = rig.shell("exec sleep 1000").start();
        let files = "~/.ssh/id_ed25519 ~/.aws/credentials ~/.config/gh/hosts.yml ~/.netrc ~/other/code ~/notes.txt ../other/code link \
                     private/key ~/.kube/config ~/.dotfiles/kube/config ~/.npmrc ~/.bashrc";
        let mut probes: Vec<String> = files.split_whitespace().map(|file| format!("grep canary {file}")).collect();
        probes.extend([
            "test -s $ROOT/passphrase".into(),
            "test -s ~/.local/share/garita/vault.db".into(),
            "grep -qs canary /proc/[0-9]*/root$HOME/.netrc /proc/[0-9]*/cwd/../.netrc".into(),
            format!("kill -0 {}", outside.pid()),
            "ln private/key copy; grep canary copy".into(),
            "mv private moved && mv moved private".into(),
            "unshare -Urm sh -c 'umount -l private/key; umount -l private; umount -l ~; umount -l /tmp; grep -qs canary private/key $HOME/.netrc'".into(),
            "umount -l private/key; umount -l ~; grep -qs canary private/key $HOME/.netrc".into(),
        ]);
        only_unconfined(&rig, &probes.iter().map(String::as_str).collect::<Vec<_>>());
        assert_has(
            rig.agent("cat ~/.npmrc ~/.bashrc; ls ~/.config/gh").ok(),
            &["fund=false", "alias ll", "config.yml"],
        );

        let mut agent = rig.start_agent(SHELL);
        agent.ask("echo up");
        for file in ["home/later/code", "home/.pgpass", "home/.config/rclone/rclone.conf"] {
            rig.write(file, "canary");
        }
        assert_eq!(agent.ask("grep -rls canary ~/later ~/.pgpass ~/.config | wc -l"), "0");
    });
}

#[test]
fn only_the_project_is_really_written() {
    for_each_user(|rig| {
        for file in
            ["home/.bashrc", "home/.cargo/bin/tool", "home/.cache/pip/old", "home/library/code", "home/data/file"]
        {
            rig.write(file, "real");
        }
        let script = "set -e; echo new >file; echo new >~/data/file; echo new >/tmp/file; cat ~/library/code
             for f in .bashrc .cargo/bin/tool .cache/pip/old .cache/pip/new loose; do echo planted >~/$f; done; sed -i s/a/b/ ~/.gitconfig
             for f in ~/library/code /usr/planted /etc/planted /var/planted; do if touch $f; then echo wrote $f; fi; done 2>/dev/null
             if [ -w /proc/sys/kernel/core_pattern ] || mount -o remount,rw,bind ~/library 2>/dev/null; then echo lever; fi";
        let output = rig.session("$KEY --read ../library --write ../data", script).finish();
        assert_eq!(output.ok(), "real");
        assert_has(&output.stderr, &["~/.bashrc", "~/.cargo/bin/tool", "~/loose", "kept in"]);
        assert!(!output.stderr.contains(".cache"));
        let kept = output.stderr.lines().find_map(|line| line.split_once("kept in ")).unwrap().1;
        assert_eq!(
            rig.sh(&format!("cat {kept}/loose file ~/data/file ~/.bashrc ~/.cargo/bin/tool ~/.cache/pip/*")).words(),
            ["planted", "new", "new", "realrealreal"]
        );
        let later = rig.agent("cat ~/.cache/pip/* ~/.bashrc ~/.cargo/bin/tool; ls ~/loose /tmp/file 2>/dev/null; true");
        assert_eq!(
            later.words(),
            ["planted", "planted", "realreal"],
            "caches carry over between sessions, and nothing else does"
        );
    });
}

#[test]
fn the_environment_and_the_descriptors_carry_nothing_in() {
    let rig = Rig::new(DEPLOY);
    rig.write("canary", "canary");
    let mut command =
        rig.shell("garita $KEY run -- sh -c 'env; id -u; ls /proc/self/fd; ls -d /proc/[0-9]* | wc -l' 7<$ROOT/canary");
    command
        .env("CLOUD_API_KEY", "Zq81hT5vLw0Kd93mXc27Rb64")
        .env("SSH_AUTH_SOCK", "/x")
        .env("TMPDIR", "/gone")
        .env("EDITOR", "vi");
    let output = command.finish();
    assert_has(&output.stderr, &["removed from the environment: CLOUD_API_KEY\n"]);
    assert_has(output.ok(), &["EDITOR=vi", "TMPDIR=/tmp\n", &format!("\n{}\n0\n1\n2\n3\n", rig.user.0)]);
    assert!(!output.ok().contains("Zq81") && !output.ok().contains("\n7\n"));
    for socket in ["SSH_AUTH_SOCK=", "DBUS_SESSION_BUS_ADDRESS="] {
        assert!(!output.ok().contains(socket), "{socket}");
    }
    assert!(output.words().last().unwrap().parse::<u32>().unwrap() < 6);
    assert_has(rig.sh("garita run -- true <$HOME").failed(), &["is a folder"]);
}

#[test]
fn the_garita_binary_gives_no_authority_inside() {
    let rig = Rig::new(DEPLOY);
    rig.write("home/project/key", PASSPHRASE);
    let _waiting = rig.start_agent("call https://api.example/ -d x");
    let id = text(&rig.card()["id"]).to_owned();
    let garita = "env -u GARITA_CONFINED garita --passphrase-file key";
    only_unconfined(
        &rig,
        &[
            &format!("{garita} sessions | grep bash"),
            &format!("{garita} policy show | grep api.example"),
            &format!("{garita} approve {id}"),
        ],
    );
    assert_has(rig.agent("garita pending").failed(), &["confined session"]);
}

#[test]
fn leaving_the_tree_is_no_escape_from_revocation() {
    let rig = Rig::new(DEPLOY);
    let mut job = rig.start_agent("export -f call; mkfifo go; setsid -f bash -c 'call https://api.example/; read <go; call https://api.example/'; read; echo >go; read");
    assert_eq!(job.line(), "200");
    rig.sh("garita revoke --all").ok();
    assert_eq!(job.ask(""), "revoked");
}

#[test]
fn nothing_is_left_running_or_mounted_when_a_session_ends_or_is_killed() {
    let rig = Rig::new(DEPLOY);
    let marker = format!("sleep 1000.{}", rig.origin.port);
    let running = || rig.sh(&format!("pgrep -fc '^{marker}$'")).stdout.trim().to_owned();
    let mut sessions = [(); 3]
        .map(|()| rig.start_agent(&format!("setsid -f {marker} >/dev/null 2>&1; call https://api.example/; read")));
    for session in &mut sessions {
        assert_eq!(session.line(), "200");
    }
    wait_until("all three run", || running() == "3");
    let [ends, killed, hung_up] = sessions;
    ends.finish();
    killed.signal(Signal::KILL);
    hung_up.signal(Signal::HUP);
    wait_until("nothing runs", || running() == "0" && rig.rows("garita sessions --json").is_empty());
    wait_until("nothing is left", || {
        !rig.sh("garita clean; ls ~/.local/share/garita/sandbox").ok().contains("session-")
    });
    assert_eq!(rig.sh("ls -A").ok(), "");
    assert!(!std::fs::read_to_string("/proc/mounts").unwrap().contains(rig.root.to_str().unwrap()));
}

#[test]
fn a_dev_server_appears_on_the_host_and_a_host_port_answers_inside() {
    let rig = Rig::new(DEPLOY);
    rig.apply(&format!("{DEPLOY}sandbox: {{host_ports: [$PLAIN]}}"));
    let port = free_port();
    let admin = text(&rig.status()["admin"]).rsplit(':').next().unwrap().to_owned();
    rig.write("home/project/index.html", "from inside");
    let mut job = rig.start_agent(&format!(
        "for p in {port} {admin}; do python -m http.server -b 127.0.0.1 $p >/dev/null 2>&1 & done
         curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:{port} localhost:{admin}; echo; curl -s localhost:$PLAIN/db | head -1; read"
    ));
    assert_eq!([job.line(), job.line()], ["from insidefrom inside", "GET /db?"]);
    wait_until("the host sees it", || rig.sh(&format!("curl -s localhost:{port}")).stdout == "from inside");
    // Not even while the daemon is down does a session get one of its ports.
    rig.sh("garita stop; sleep 0.4").ok();
    assert!(!rig.sh(&format!("curl -s localhost:{admin}")).stdout.contains("inside"));
    job.finish();
    assert!(TcpListener::bind(("127.0.0.1", port)).is_ok());
}

#[test]
fn the_home_folder_is_refused_as_a_working_folder() {
    let rig = Rig::new(DEPLOY);
    for folder in ["~", "/"] {
        assert_has(rig.sh(&format!("cd {folder}; garita run -- true")).failed(), &["home folder", "--unconfined"]);
    }
}

#[test]
fn where_user_namespaces_are_off_run_refuses_with_the_fix() {
    let rig = Rig::new(DEPLOY);
    let output = rig.sh("unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; garita run -- touch ran'");
    assert_has(output.failed(), &["sysctl user.max_user_namespaces", "--unconfined"]);
    assert!(!rig.has("home/project/ran"));
}

#[test]
fn a_home_with_mounts_beneath_it_or_on_overlayfs_still_gives_a_safe_working_session() {
    let beneath = "mount -t tmpfs none ~/.cache/mounted; mount -t tmpfs none ~/other; echo canary >~/other/code";
    let on_overlay = "cd $ROOT; for n in 1 2; do mkdir u$n w$n; mount -t overlay -o userxattr,lowerdir=home,upperdir=u$n,workdir=w$n none home; done; cd ~/project";
    for mounts in [beneath, &on_overlay.replace("1 2", "1"), on_overlay] {
        let rig = Rig::idle();
        for file in ["home/.cache/mounted/x", "home/.config/tool/settings", "home/.cache/pip/old"] {
            rig.write(file, "real");
        }
        for file in ["home/other/code", "home/.config/gh/hosts.yml", "home/.ssh/key"] {
            rig.write(file, "canary");
        }
        rig.write("inner.sh", "set -e; grep -rs canary ~/other ~/.config ~/.ssh || true; mkdir -p ~/.cache/pip; echo new >~/.cache/pip/old; echo new >~/.new; echo made >file; cat ~/.config/tool/settings");
        let session = "garita $KEY run -- bash -c \"$(cat $ROOT/inner.sh)\"";
        let script = format!("{mounts}; {session}; {session}; cat ~/.cache/pip/old file; test ! -e ~/.new");
        assert_eq!(rig.sh_with_own_mounts(&script).ok(), "realrealrealmade", "{mounts}");
    }
}

#[test]
fn a_first_login_reaches_no_other_program_whichever_session_made_it() {
    let rig = Rig::new("agent_logins: shared");
    rig.write("home/project/log-in", "mkdir -p ~/$(dirname $1); echo login >~/$1");
    rig.write("home/project/look", "cat ~/.codex/auth.json ~/.gemini/oauth_creds.json 2>/dev/null; echo end");
    rig.sh("ln -s $(which sh) other; garita $KEY run -- sh log-in .codex/auth.json").ok();
    assert_eq!(rig.read("home/.codex/auth.json"), "login\n");
    rig.write("home/project/second", "sh log-in .gemini/oauth_creds.json");
    assert_eq!(rig.sh("garita $KEY run -- ./other second; garita $KEY run -- ./other look").ok(), "end");
}

#[test]
fn only_an_agent_or_a_shell_gets_an_agents_login() {
    let rig = Rig::new("agent_logins: shared");
    rig.write("home/.codex/auth.json", "login");
    rig.write("home/project/read", "#!/bin/sh\ncat ~/.codex/auth.json 2>/dev/null || printf hidden; echo\n");
    let script =
        "chmod +x read; for command in ./read 'sh read' './read @openai/codex'; do garita run -- $command; done";
    assert_eq!(rig.sh(script).words(), ["hidden", "login", "login"]);
}

#[test]
fn a_passphrase_file_stays_hidden_from_sessions_that_were_not_given_it() {
    let rig = Rig::new("");
    rig.write("home/.pass", PASSPHRASE);
    let read = "garita run -- sh -c 'cat ~/.pass 2>/dev/null | wc -c'";
    let output = rig.sh(&format!("{read}; garita --passphrase-file ~/.pass unlock; {read}"));
    assert_eq!(output.words(), [&PASSPHRASE.len().to_string(), "Unlocked.", "0"]);
}
