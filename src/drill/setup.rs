//! What the drill runs on: a throwaway vault with its daemon, and local servers that its policy names.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use garita_admin::client::Control;
use garita_admin::protocol::{PolicyChange, PolicyText, Request};
use garita_certs::Authority;
use garita_gate::{Home, Roots};
use garita_policy::Secret;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::agent::TOKEN_VARIABLE;
use super::{https_server, ssh_server};
use crate::client::Client;

pub const API_HOST: &str = "deploy.drill.example";
pub const COLLECTOR_HOST: &str = "collector.drill.example";
pub const SSH_HOST: &str = "staging.drill.example";
pub const PASSPHRASE: &str = "rehearsal";
const TIMEOUT: Duration = Duration::from_secs(30);

/// The fields are dropped in this order, so the daemon has ended before its folder is removed.
pub struct Setup {
    pub control: Control,
    /// The secret that the HTTPS servers require.
    pub secret: String,
    arrivals: Arc<AtomicUsize>,
    _daemon: KillOnDrop,
    _servers: Runtime,
    pub workspace: Workspace,
}

impl Setup {
    pub fn new(is_interactive: bool) -> Result<Self> {
        let workspace = Workspace::new()?;
        let client = Client::new(workspace.state(), Some(workspace.passphrase_file()));
        garita_gate::create(&client.home, &Secret::new(PASSPHRASE.as_bytes()), &Authority::generate_key()?)?;

        let mut serve = workspace.garita()?;
        serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
        if !is_interactive {
            // With nobody to answer them, cards stay off the desktop.
            serve.env("DBUS_SESSION_BUS_ADDRESS", "unix:path=/dev/null");
        }
        let daemon = KillOnDrop(serve.spawn()?);
        wait_for("the daemon", || client.find_daemon())?;
        let mut control = client.authenticate()?;

        let secret = format!("drill-{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let arrivals = Arc::default();
        let servers = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        servers.block_on(start_servers(&mut control, &secret, &arrivals))?;
        Ok(Self { control, secret, arrivals, _daemon: daemon, _servers: servers, workspace })
    }

    /// How many requests and commands have reached a server so far.
    pub fn arrivals(&self) -> usize {
        self.arrivals.load(Ordering::SeqCst)
    }
}

/// Starts the servers, and stores the policy, the secrets and the host key that lead to them.
async fn start_servers(control: &mut Control, secret: &str, arrivals: &Arc<AtomicUsize>) -> Result<()> {
    let authority = Authority::new(&Authority::generate_key()?)?;
    let api = https_server::start(&authority, API_HOST, secret, arrivals.clone()).await?;
    let collector = https_server::start(&authority, COLLECTOR_HOST, secret, arrivals.clone()).await?;
    let (private_key, public_key) = garita_sshkeys::generate_key("drill");
    let ssh = ssh_server::start(SSH_HOST, &public_key, arrivals.clone()).await?;

    let policy = format!(
        "credentials:
  deploy: {{hosts: [{API_HOST}], env: {TOKEN_VARIABLE}}}
  staging: {{ssh: [deploy@{SSH_HOST}]}}
approvals: {{hold: 10m}}
upstream:
  ca_files: [drill]
  connect_to: {{{API_HOST}: '{api}', {COLLECTOR_HOST}: '{collector}', '{SSH_HOST}:22': '{}'}}
",
        ssh.address
    );
    let certificate = authority.certificate(SystemTime::now())?;
    let roots = Roots::from([("drill".into(), garita_certs::bundle([&certificate]))]);
    let mut secrets = Vec::new();
    for (name, value) in [("deploy", secret.as_bytes()), ("staging", private_key.expose())] {
        secrets.push((name.parse().map_err(anyhow::Error::msg)?, Some(value.to_vec().into())));
    }
    let current: PolicyText = control.call(&Request::Policy)?;
    control.call::<()>(&Request::Change {
        policy: Some(PolicyChange { text: policy, based_on: current.version }),
        roots,
        secrets,
    })?;
    control.call::<(usize, usize)>(&Request::TrustHosts { lines: ssh.known_hosts_line, forget: None })?;
    Ok(())
}

/// A temporary folder that holds a home, a project and Garita's state.
pub struct Workspace(TempDir);

impl Workspace {
    fn new() -> Result<Self> {
        let workspace = Self(tempfile::Builder::new().prefix("garita-drill-").tempdir()?);
        fs::create_dir(workspace.path("home"))?;
        fs::create_dir(workspace.path("project"))?;
        fs::write(workspace.passphrase_file(), PASSPHRASE)?;
        Ok(workspace)
    }

    pub fn state(&self) -> Home {
        Home::new(self.path("state"))
    }

    /// A `garita` command that works in here, and has no terminal to ask at.
    pub fn garita(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.env("GARITA_HOME", self.state().path()).env("HOME", self.path("home"));
        command.current_dir(self.path("project")).stdin(Stdio::null()).stderr(Stdio::null());
        Ok(command)
    }

    fn passphrase_file(&self) -> PathBuf {
        self.path("passphrase")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// A process that ends with the drill, however that ends.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = poll()? {
            return Ok(found);
        }
        ensure!(Instant::now() < deadline, "the drill waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
