//! Finds the daemon, and starts it when there is none.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use garita_admin::client::Control;
use garita_admin::protocol::{Request, State, Status, VERSION};
use garita_gate::Home;

use crate::{daemon_lock, exports};

const START_TIMEOUT: Duration = Duration::from_secs(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A Unix socket's path must fit in 104 bytes on macOS, and in 108 on Linux.
const MAX_SOCKET_PATH: usize = 100;

pub struct RunningDaemon {
    pub control: Control,
    /// As it was when the connection was made.
    pub status: Status,
}

impl RunningDaemon {
    pub fn is_unlocked(&self) -> bool {
        self.status.state == State::Unlocked
    }
}

/// Connects to the daemon if it is running. One of another version is an error, since its protocol may differ.
pub fn find(home: &Home) -> Result<Option<RunningDaemon>> {
    let Some(daemon) = find_any_version(home)? else {
        return Ok(None);
    };
    if let Some(version) = &daemon.status.version {
        ensure!(
            version == VERSION,
            "the running daemon is version {version} and this command is {VERSION}; run `garita stop`, then this \
             command again"
        );
    }
    Ok(Some(daemon))
}

/// For the requests that every version understands: status, lock, stop, and a running session's return.
pub fn find_any_version(home: &Home) -> Result<Option<RunningDaemon>> {
    let socket = home.control_socket();
    ensure!(
        socket.as_os_str().len() < MAX_SOCKET_PATH,
        "{} is too long a path for a socket; set GARITA_HOME to a shorter one",
        socket.display()
    );
    let control =
        Control::connect(&socket).with_context(|| format!("cannot reach the daemon at {}", socket.display()))?;
    let Some(mut control) = control else {
        return Ok(None);
    };
    // A daemon that is just stopping accepts the connection, and then closes it with no answer.
    let Ok(status) = control.call(&Request::Status) else {
        return Ok(None);
    };
    Ok(Some(RunningDaemon { control, status }))
}

pub fn find_or_start(home: &Home) -> Result<RunningDaemon> {
    if let Some(daemon) = find(home)? {
        return Ok(daemon);
    }
    let log_path = home.daemon_log();
    let log = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(&log_path)
        .with_context(|| format!("cannot write {}", log_path.display()))?;
    let log_start = log.metadata()?.len() as usize;
    let mut child = spawn(home, log)?;

    let deadline = Instant::now() + START_TIMEOUT;
    while Instant::now() < deadline {
        let has_exited = child.try_wait()?.is_some();
        if let Some(daemon) = find(home)? {
            return Ok(daemon);
        }
        // If the lock is held, another command's daemon has won the race and is about to answer.
        if has_exited && !daemon_lock::is_held(home) {
            bail!("{}", last_message(&log_path, log_start));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    bail!("the daemon did not start; see {}", log_path.display())
}

/// Stops the daemon if it is running, and waits until its process has gone.
pub fn stop(home: &Home) -> Result<()> {
    if let Some(mut daemon) = find_any_version(home)? {
        // It may exit before it has answered, so the lock file is what tells whether this worked.
        let _ = daemon.control.call::<()>(&Request::Stop);
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while daemon_lock::is_held(home) {
        ensure!(Instant::now() < deadline, "the daemon does not stop");
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn spawn(home: &Home, log: File) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["serve", "--detach"]).env("GARITA_HOME", home.path()).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);

    // In a shell that ran `garita env`, the daemon's `from` commands would inherit the daemon itself as their proxy.
    let ran_env = std::env::var_os("SSL_CERT_FILE").is_some_and(|file| Path::new(&file).starts_with(home.path()));
    if ran_env {
        let any_address = ([127, 0, 0, 1], 1).into();
        for name in exports::variables(&Default::default(), any_address, "", exports::Network::Host, |_| None).keys() {
            command.env_remove(name);
        }
    }
    command.spawn().context("cannot start the daemon")
}

/// The last line that the daemon has written to its log after the offset `start`.
fn last_message(log_path: &Path, start: usize) -> String {
    let log = fs::read(log_path).unwrap_or_default();
    let written = String::from_utf8_lossy(log.get(start..).unwrap_or_default());
    match written.lines().last() {
        Some(line) => line.trim_start_matches("garita: ").to_owned(),
        None => "the daemon ended as it started".to_owned(),
    }
}
