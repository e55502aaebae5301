//! Another machine: a second home with no vault, which `attach` reaches through a real sshd.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::sshd::{Sshd, TTY_GROUP};
use super::{CALL, Job, Rig, Run, wait_until};

/// It fails as ssh would for as long as the file `down` exists.
const CONNECT: &str = r#"#!/bin/bash
[ -e $ROOT/down ] && exit 255
echo $$ >$ROOT/ssh.pid
exec ssh -F $ROOT/far.config -i $ROOT/far-key -o BatchMode=yes -o UserKnownHostsFile=$ROOT/far-hosts \
    -o StrictHostKeyChecking=no -o LogLevel=error far env HOME=$ROOT/far PATH=$ROOT/bin:/usr/bin "$@"
"#;

pub struct Far<'a> {
    rig: &'a Rig,
    _server: Sshd,
}

impl<'a> Far<'a> {
    pub fn new(rig: &'a Rig) -> Self {
        let server = Sshd::start(rig, "far-sshd", "");
        rig.write("far.config", server.alias("far"));
        rig.write("connect", CONNECT);
        rig.write("far/.gitconfig", rig.read("home/.gitconfig"));
        rig.write("far/project/README", "");
        rig.sh("ssh-keygen -q -t ed25519 -N '' -f $ROOT/far-key; cat $ROOT/far-key.pub >>$ROOT/authorized_keys").ok();
        Self { rig, _server: server }
    }

    /// Starts `attach` with these options, and waits until it works. It writes its messages to `$ROOT/attach.log`.
    pub fn attach(&self, options: &str) -> Job {
        let earlier = self.links_made();
        let script = format!("cd $ROOT; exec garita $KEY attach {options} -- bash connect 2>>$ROOT/attach.log");
        let mut attach = self.rig.shell(&script).start();
        wait_until("the machine is attached", || {
            assert!(!attach.has_ended(), "{}", self.rig.read("attach.log"));
            self.links_made() > earlier
        });
        attach
    }

    /// Kills ssh, and keeps it from connecting again.
    pub fn cut_link(&self) {
        self.rig.sh("touch $ROOT/down; kill -9 $(cat $ROOT/ssh.pid)").ok();
        wait_until("the relay has noticed", || !self.shell("garita status").finish().ok().starts_with("attached"));
    }

    /// Runs `change`, and waits for the link that it lets `attach` make.
    pub fn reconnect_after(&self, change: impl FnOnce()) {
        let earlier = self.links_made();
        change();
        wait_until("the machine is attached again", || self.links_made() > earlier);
    }

    /// A script over there, outside any session.
    pub fn shell(&self, script: &str) -> Command {
        self.move_over(self.rig.shell(script))
    }

    /// A script over there, under `garita run` with these options.
    pub fn session(&self, options: &str, script: &str) -> Command {
        self.move_over(self.rig.session(options, script))
    }

    /// A script over there that has run `garita env`, in a terminal session of its own.
    pub fn env_shell(&self, script: &str) -> Command {
        let mut command = self.shell("exec setsid -w bash -c \"$1\"");
        command.args(["bash", &format!("{CALL}\neval \"$(garita env)\"\n{script}")]);
        command
    }

    fn move_over(&self, mut command: Command) -> Command {
        let home = self.rig.root.join("far");
        command.current_dir(home.join("project")).env("HOME", home);
        // The relay has this sshd's group, and Linux lets it inspect only the processes that have that too.
        if rustix::process::geteuid().is_root() {
            command.gid(TTY_GROUP);
        }
        command
    }

    fn links_made(&self) -> usize {
        if self.rig.has("attach.log") { self.rig.read("attach.log").matches("attached to").count() } else { 0 }
    }
}

impl Drop for Far<'_> {
    fn drop(&mut self) {
        let _ = self.shell("garita stop").output();
    }
}
