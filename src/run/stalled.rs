//! Keeps a mount whose server does not answer from hanging a launch in silence.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use garita_sandbox::{HomePlan, MountTable, stalled_mounts};

use crate::console;

/// A server that works answers well within this, even over a slow link.
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);
const LAUNCH_PATIENCE: Duration = Duration::from_secs(5);

/// The stalled mounts among home's dot folders, which the session then goes without. A launch looks at no others of
/// its own accord.
pub fn in_dot_folders(home: &Path, mounts: &MountTable) -> Vec<PathBuf> {
    let home = HomePlan { path: home.into(), ..HomePlan::default() };
    let mut points = mounts.served();
    points.retain(|point| home.shows(point));
    let stalled = stalled_mounts(points, ANSWER_PATIENCE);
    for point in &stalled {
        console::tell(format!("the mount at {} does not answer, so the session goes without it", point.display()));
    }
    stalled
}

/// Names the stalled mounts if it is not dropped soon. A launch still waits for one that a link or `PATH` leads into.
pub struct Watchdog {
    _launching: Sender<()>,
}

impl Watchdog {
    pub fn start() -> Self {
        let (launching, launched) = channel();
        std::thread::spawn(move || {
            if launched.recv_timeout(LAUNCH_PATIENCE) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            for point in stalled_mounts(MountTable::read().unwrap_or_default().served(), ANSWER_PATIENCE) {
                // Once the agent has the terminal, nothing may be printed there.
                if launched.recv_timeout(Duration::ZERO) == Err(RecvTimeoutError::Timeout) {
                    console::tell(format!(
                        "the launch is waiting, and the mount at {} does not answer",
                        point.display()
                    ));
                }
            }
        });
        Self { _launching: launching }
    }
}
