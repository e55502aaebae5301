//! Starts the daemon, gives it a policy and secrets, and reads its state and its log.

use serde_json::Value;

use super::origin::HOSTS;
use super::process::{Job, Run};
use super::util::{free_port, text, wait_until};
use super::{Rig, SECRET};

impl Rig {
    /// Starts the daemon with this policy, and `SECRET` as every credential's secret.
    pub fn with_policy(self, policy: &str) -> Self {
        self.start_daemon();
        self.apply(policy);
        for credential in self.rows("garita list --json") {
            // AWS's keys have a form of their own, so the test sets them.
            if credential["has_secret"] == false && credential["inject"][0] != "aws" {
                self.set_secret(text(&credential["name"]), SECRET);
            }
        }
        self
    }

    /// Like [`Self::with_policy`], but `api.example` is the server at this port, which has the origin's certificate.
    pub fn with_api_at(self, port: u16, policy: &str) -> Self {
        let upstream =
            format!("upstream: {{ca_files: [origin-ca.pem], connect_to: {{api.example: '127.0.0.1:{port}'}}}}");
        self.with_policy(&format!("{policy}{upstream}"))
    }

    /// Like [`Self::with_api_at`], for the server that `command` starts. That must listen on the port `$AT`, take its
    /// certificate and key from the file `$PEM`, and print a line once it is up.
    pub fn with_api_server(self, command: &str, policy: &str) -> (Self, Job) {
        let port = free_port();
        self.write("identity.pem", &self.origin.certificate_and_key);
        let mut server = self.shell(&format!("AT={port} PEM=$ROOT/identity.pem; exec {command}")).start();
        server.line();
        (self.with_api_at(port, policy), server)
    }

    /// The daemon gets ports of its own, so that tests do not compete for the usual ones.
    pub fn start_daemon(&self) {
        self.start_daemon_under("");
    }

    /// `prefix` goes before the daemon's command in the shell, to set variables or limits.
    pub fn start_daemon_under(&self, prefix: &str) {
        let serve = "garita $KEY serve --detach --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0";
        self.sh(&format!("{prefix} {serve} >>$ROOT/daemon.log 2>&1 &")).ok();
        wait_until("the daemon is up", || self.status()["state"] == "unlocked");
    }

    /// Applies the policy, after [`Self::complete`].
    pub fn apply(&self, policy: &str) {
        self.write("policy.yaml", self.complete(policy));
        self.sh("garita $KEY policy apply --yes $ROOT/policy.yaml").ok();
    }

    /// Fills in `$PORT` and `$PLAIN`. A policy with no `upstream` section gets one that leads each host to the origin.
    pub fn complete(&self, policy: &str) -> String {
        let tls_port = self.origin.port;
        let plain_port = self.origin.plain_port;
        let mut policy = policy.replace("$PORT", &tls_port.to_string()).replace("$PLAIN", &plain_port.to_string());
        if !policy.contains("upstream:") {
            policy += "\nupstream:\n  ca_files: [origin-ca.pem]\n  connect_to:\n";
            for host in HOSTS.split_whitespace() {
                policy += &format!("    {host}: 127.0.0.1:{tls_port}\n    {host}:80: 127.0.0.1:{plain_port}\n");
            }
        }
        policy
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        self.shell(&format!("garita $KEY secret set {name}")).input(value).ok();
    }

    pub fn status(&self) -> Value {
        self.rows("garita status --json").remove(0)
    }

    /// The log's requests and commands, oldest first.
    pub fn activity(&self) -> Vec<Value> {
        self.rows("garita $KEY audit activity --json")
    }

    /// The `result` of each row of [`Self::activity`], which is a status or a word.
    pub fn results(&self) -> Vec<String> {
        let as_text = |row: &Value| match &row["result"] {
            Value::String(word) => word.clone(),
            status => status.to_string(),
        };
        self.activity().iter().map(as_text).collect()
    }
}

/// The most memory that the daemon has used so far.
pub fn peak_megabytes(rig: &Rig) -> u64 {
    let output = rig.sh(&format!("awk '/VmHWM/ {{print $2}}' /proc/{}/status", rig.status()["pid"]));
    let kilobytes: u64 = output.ok().parse().unwrap();
    kilobytes / 1024
}
