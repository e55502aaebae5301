//! A passphrase that was typed at a terminal is remembered for that shell, and for little.

use std::cell::Cell;

use crate::rig::terminal::Terminal;
use crate::rig::*;

/// Sends requests straight to the control socket, as a script could, and prints each last reply.
const RAW_CLIENT: &str = r#"
import os, socket, sys, time
while sys.argv[1] == "wait" and not os.path.exists("go"):
    open("waiting", "w").close()
    time.sleep(0.05)
control = socket.socket(socket.AF_UNIX)
control.connect(os.path.expanduser("~/.local/share/garita/control.sock"))
lines = control.makefile("rw")
for request in sys.argv[2:]:
    print(f'"{request}"', file=lines, flush=True)
    print(request, lines.readline().strip()[:40])
"#;

struct Shell<'a> {
    terminal: Terminal<'a>,
    commands: Cell<u32>,
}

impl Shell<'_> {
    /// Runs the command, and says whether it asked for the passphrase. A prompt is answered with `keys`.
    fn run(&self, command: &str, keys: &str) -> (bool, String) {
        let number = self.commands.replace(self.commands.get() + 1);
        self.terminal.type_line(&format!("clear; echo from-$(({number})); {command}; echo to-$(({number}))"));
        let output = || Some(self.terminal.screen().split_once(&format!("from-{number}\n"))?.1.to_owned());
        let end = format!("to-{number}");
        wait_until(command, || output().is_some_and(|output| output.contains("Passphrase") || output.contains(&end)));
        let has_asked = output().unwrap().contains("Passphrase");
        if has_asked {
            self.terminal.type_hidden(keys);
            self.terminal.shows(&end);
        }
        (has_asked, output().unwrap())
    }

    fn asks(&self, command: &str) -> bool {
        self.run(command, PASSPHRASE).0
    }
}

fn shell(rig: &Rig) -> Shell<'_> {
    rig.write("home/project/raw.py", RAW_CLIENT);
    Shell { terminal: Terminal::open(rig), commands: Cell::new(0) }
}

#[test]
fn it_covers_the_log_and_plain_confined_launches_from_its_own_shell() {
    let rig = Rig::new(DEPLOY);
    let shell = shell(&rig);
    assert!(!shell.asks("garita $KEY unlock"));
    assert!(shell.asks("garita audit sessions >/dev/null"), "a file is never remembered");
    assert!(!shell.asks("garita run -- true"));
    assert!(!shell.asks("garita report"));
    let (has_asked, log) = shell.run("garita audit sessions | grep approved", "");
    assert!(!has_asked);
    assert_has(log, &["at launch, with the remembered passphrase"]);

    for command in [
        "garita run --unconfined -- true",
        "garita run --read /usr -- true",
        "garita run --write . -- true",
        "garita backup $ROOT/backup",
        "sh -c 'garita audit activity; true'",
    ] {
        assert!(shell.asks(command), "{command}");
    }

    shell.terminal.tmux(&["new-window", "PS1='other$ ' exec bash --norc"]);
    shell.terminal.shows("other$");
    assert!(shell.asks("garita audit activity"), "in another terminal");
    assert!(!shell.asks("garita audit activity"));
    rig.sh("garita lock; garita $KEY unlock").ok();
    assert!(shell.asks("garita audit activity"), "after a lock");
}

#[test]
fn a_script_gets_no_more_than_that_and_a_background_job_gets_nothing() {
    let rig = Rig::new(DEPLOY);
    let shell = shell(&rig);
    shell.run("python raw.py wait recall & true", "");
    wait_until("the job has started", || rig.has("home/project/waiting"));
    assert!(shell.asks("garita unlock"));
    let output = |command| shell.run(command, "").1;

    let refused = r#"{"failed":"needs_passphrase"}"#;
    let replies = output("python raw.py now recall copy_vault remember");
    assert_has(replies, &[r#"recall {"done":true}"#, &format!("copy_vault {refused}"), &format!("remember {refused}")]);
    let not_recalled = [r#"recall {"done":false}"#];
    assert_has(output("python raw.py now recall & wait $!"), &not_recalled);
    assert_has(output("(sleep 1; touch go) & fg %python"), &not_recalled);
}

#[test]
fn it_runs_out() {
    let rig = Rig::new("approvals: {remember: 1s}");
    let shell = shell(&rig);
    assert!(shell.asks("garita unlock"));
    assert!(shell.asks("sleep 1.1; garita audit activity"));

    rig.write("home/project/never.yaml", "approvals: {remember: 0s}");
    rig.sh("garita $KEY policy apply --yes never.yaml").ok();
    assert!(shell.asks("garita run -- true"));
    assert!(shell.asks("garita run -- true"));
}
