//! A real sshd, run by the test user for that user's own account.

use std::os::unix::process::CommandExt;

use super::{Job, Rig, Run, free_port, wait_until};

pub(super) const TTY_GROUP: u32 = 5;

pub struct Sshd {
    pub port: u16,
    pub user: String,
    _process: Job,
}

impl Sshd {
    /// Starts a server whose files under the rig's root begin with `name`. Host keys that are there already are used.
    /// It accepts the keys in `$ROOT/authorized_keys`.
    pub fn start(rig: &Rig, name: &str, extra_settings: &str) -> Self {
        rig.sh("touch $ROOT/authorized_keys").ok();
        for kind in ["ed25519", "ecdsa"] {
            if !rig.has(&format!("{name}-{kind}")) {
                rig.sh(&format!("ssh-keygen -q -t {kind} -N '' -f $ROOT/{name}-{kind}")).ok();
            }
        }
        let port = free_port();
        let root = rig.root.display();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}
             HostKey {root}/{name}-ed25519
             HostKey {root}/{name}-ecdsa
             AuthorizedKeysFile {root}/authorized_keys
             PidFile none
             StrictModes no
             UsePAM no
             PasswordAuthentication no
             AcceptEnv GIT_PROTOCOL MODE
             Subsystem sftp internal-sftp
             {extra_settings}\n"
        );
        rig.write(&format!("{name}.conf"), settings);

        let log = format!("{name}.log");
        let mut sshd = rig.shell(&format!("exec /usr/sbin/sshd -D -f $ROOT/{name}.conf -E $ROOT/{log}"));
        if rustix::process::geteuid().is_root() {
            // sshd gives each terminal to the group `tty`. On some machines it can do so only as a member.
            sshd.gid(TTY_GROUP);
        }
        let process = sshd.start();
        wait_until("sshd listens", || rig.has(&log) && rig.read(&log).contains("listening"));
        Self { port, user: rig.sh("id -un").ok().into(), _process: process }
    }

    pub fn account(&self) -> String {
        format!("{}@127.0.0.1:{}", self.user, self.port)
    }

    /// A block for the user's ssh_config that gives this server a name.
    pub fn alias(&self, name: &str) -> String {
        format!("Host {name}\n  HostName 127.0.0.1\n  Port {}\n  User {}\n", self.port, self.user)
    }
}

impl Rig {
    /// Adds a server that the user's ssh_config calls `box`, pins its key, and stores the credential `box` for it.
    pub fn with_sshd(self, approve: &str) -> (Self, Sshd) {
        let server = Sshd::start(&self, "box", "");
        self.write("home/.ssh/config", server.alias("box"));
        let account = server.account();
        self.sh(&format!("garita $KEY add box --ssh {account} --approve {approve} --generate >$ROOT/authorized_keys"))
            .ok();
        self.write("known", format!("[127.0.0.1]:{} {}", server.port, self.read("box-ecdsa.pub")));
        self.sh("garita $KEY ssh-trust $ROOT/known").ok();
        (self, server)
    }

    /// How many logins the server `box` has accepted.
    pub fn ssh_logins(&self) -> usize {
        self.read("box.log").matches("Accepted publickey").count()
    }
}
