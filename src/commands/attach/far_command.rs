//! The command that runs the relay on the other machine.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::console;

/// A command that has closed its output gets this long to say how it has ended.
const EXIT_PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// ssh may leave a shared connection behind, which keeps standard error open.
const ERRORS_PATIENCE: Duration = Duration::from_millis(200);
const MAX_SHOWN_ERROR_BYTES: u64 = 16 << 10;

type Running = Arc<Mutex<Option<Child>>>;

pub(super) struct Spawner {
    words: Vec<OsString>,
    running: Running,
}

/// It is killed when this is dropped.
pub(super) struct FarCommand {
    running: Running,
    /// Closes when its standard error does.
    errors_shown: mpsc::Receiver<()>,
}

impl Spawner {
    pub fn new(words: Vec<OsString>) -> Result<Self> {
        let running = Running::default();
        let to_kill = running.clone();
        // Ctrl-C and a closed terminal reach the command by themselves.
        let mut signals = Signals::new([SIGTERM])?;
        std::thread::spawn(move || {
            signals.forever().next();
            let mut running = lock(&to_kill);
            kill(&mut running);
            let _ = signal_hook::low_level::emulate_default_handler(SIGTERM);
        });
        Ok(Self { words, running })
    }

    pub fn label(&self) -> String {
        self.words.join(" ".as_ref()).to_string_lossy().into_owned()
    }

    /// Gives the other end of the command's standard input and output.
    pub fn spawn(&self) -> Result<(FarCommand, UnixStream)> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = Command::new(&self.words[0])
            .args(&self.words[1..])
            .args(["garita", "relay"])
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {}", self.words[0].display()))?;
        let errors = child.stderr.take().expect("it is piped");
        *lock(&self.running) = Some(child);
        let (is_showing, errors_shown) = mpsc::channel();
        std::thread::spawn(move || {
            let _is_showing = is_showing;
            show_errors(errors);
        });
        Ok((FarCommand { running: self.running.clone(), errors_shown }, ours))
    }
}

impl FarCommand {
    /// Gives its exit code, if it ends by itself.
    pub fn end(self) -> Option<i32> {
        let deadline = Instant::now() + EXIT_PATIENCE;
        while Instant::now() < deadline {
            let status = lock(&self.running).as_mut()?.try_wait().ok()?;
            if let Some(status) = status {
                let _ = self.errors_shown.recv_timeout(ERRORS_PATIENCE);
                return status.code();
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        None
    }
}

impl Drop for FarCommand {
    fn drop(&mut self) {
        kill(&mut lock(&self.running));
    }
}

/// The other machine chooses this text, so it must neither steer the terminal nor pass for Garita's own.
fn show_errors(mut errors: ChildStderr) {
    for line in BufReader::new(errors.by_ref().take(MAX_SHOWN_ERROR_BYTES)).split(b'\n').map_while(Result::ok) {
        console::tell(format!("│ {}", String::from_utf8_lossy(&line).trim_end()));
    }
    let _ = io::copy(&mut errors, &mut io::sink());
}

fn kill(running: &mut Option<Child>) {
    if let Some(mut child) = running.take() {
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn lock(running: &Running) -> MutexGuard<'_, Option<Child>> {
    running.lock().unwrap_or_else(PoisonError::into_inner)
}
