//! Makes `run` behave as its process would: signals reach it, and its stops and its status become `run`'s own.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};
use std::sync::Arc;

use garita_sandbox::{Confined, Event};
use rustix::process::{Pid, Signal, WaitOptions};
use signal_hook::consts::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::iterator::exfiltrator::origin::Origin;
use signal_hook::low_level::emulate_default_handler;

use super::announcer::Announcer;
use super::background::Background;
use crate::console;

pub enum Running {
    Confined(Confined),
    Unconfined(Child),
}

/// Called before the process starts, since a `run` that was killed just then would leave it behind. The terminal's
/// signals are caught only afterwards, so that the process inherits it where they are ignored, as under nohup.
pub fn catch_signals() -> io::Result<SignalsInfo<WithOrigin>> {
    SignalsInfo::new([SIGTERM, SIGUSR1, SIGUSR2])
}

impl Running {
    pub fn pid(&self) -> u32 {
        match self {
            Self::Confined(confined) => confined.pid,
            Self::Unconfined(child) => child.id(),
        }
    }

    /// A confined one has not started yet, and ends when it is dropped.
    pub fn kill(&mut self) {
        if let Self::Unconfined(child) = self {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Runs the process to its end. Nothing is printed while it has the terminal.
    pub fn supervise(mut self, mut signals: SignalsInfo<WithOrigin>, reviews: &Announcer) -> io::Result<ExitStatus> {
        let pid = Pid::from_raw(self.pid() as i32).ok_or(io::ErrorKind::InvalidInput)?;
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGWINCH] {
            signals.add_signal(signal)?;
        }
        let forwarding = signals.handle();
        let background = Arc::new(Background::new(match &self {
            Self::Confined(confined) => Box::new(confined.stopper()),
            Self::Unconfined(_) => Box::new(|| {}),
        }));
        let signalled = background.clone();
        std::thread::spawn(move || {
            for origin in signals.forever() {
                if [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&origin.signal) {
                    signalled.interrupt();
                }
                // Another process may have its id by then.
                if !signalled.has_begun() {
                    forward(&origin, pid);
                }
            }
        });
        if let Self::Confined(confined) = &self {
            for notice in &confined.notices {
                console::tell(notice);
            }
            reviews.at_launch();
            confined.start()?;
        }
        let mut had_changes = false;
        let status = loop {
            match self.next_event(pid)? {
                Event::Notice(notice) => console::tell(notice),
                Event::Reviews => {
                    had_changes = true;
                    reviews.on_change();
                }
                Event::Stopped => self.stop_with(pid)?,
                Event::InBackground => background.begin(),
                Event::Exited(status) => break status,
            }
        };
        forwarding.close();
        if let Self::Confined(_) = self {
            reviews.at_end(had_changes);
        }
        Ok(ExitStatus::from_raw(status))
    }

    /// Stops too, so that the shell gets the terminal back, and wakes the process when it is woken itself.
    fn stop_with(&self, pid: Pid) -> io::Result<()> {
        match self {
            Self::Confined(confined) => {
                emulate_default_handler(SIGTSTP)?;
                confined.resume()?;
            }
            Self::Unconfined(_) if console::terminal().is_some() => {
                emulate_default_handler(SIGTSTP)?;
                let _ = rustix::process::kill_process(pid, Signal::CONT);
            }
            Self::Unconfined(_) => {}
        }
        Ok(())
    }

    fn next_event(&mut self, pid: Pid) -> io::Result<Event> {
        if let Self::Confined(confined) = self {
            return confined.next_event();
        }
        let waited = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::UNTRACED))?;
        let (_, status) = waited.ok_or(io::ErrorKind::NotFound)?;
        Ok(if status.stopped() { Event::Stopped } else { Event::Exited(status.as_raw()) })
    }
}

/// Ends as the process did. A shell stops its script only if the child died of the interrupt.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let _ = garita_sandbox::forbid_inspection().and_then(|()| emulate_default_handler(signal));
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// What the terminal sends, it sends to the process too. A hang-up, though, may come to the session's leader alone.
fn forward(origin: &Origin, pid: Pid) {
    let ours = [pid.as_raw_pid(), std::process::id() as i32];
    let is_from_elsewhere = origin.process.is_some_and(|sender| !ours.contains(&sender.pid));
    if (origin.signal == SIGHUP || is_from_elsewhere)
        && let Some(signal) = Signal::from_named_raw(origin.signal)
    {
        let _ = rustix::process::kill_process(pid, signal);
    }
}
