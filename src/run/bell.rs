//! Calls the person back to a waiting card, at the terminal in which the agent runs.
//!
//! The agent is writing to that terminal too. An escape sequence for a notification would cancel whichever sequence
//! the agent is in the middle of, so only the bell is written there: it is one byte, and draws nothing.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::termios::{self, LocalModes};

use crate::console;
use crate::paths::find_program;

/// It holds nothing that the agent chose, since tmux would expand that.
const MESSAGE: &str = "Garita is waiting for your answer. `garita watch` shows the card.";
const MESSAGE_MILLISECONDS: &str = "4000";

pub struct Bell {
    /// The folders that the session writes, from which no program may be taken.
    writable: Vec<PathBuf>,
}

impl Bell {
    pub fn new(writable: Vec<PathBuf>) -> Self {
        Self { writable }
    }

    /// Failures are ignored, since there is nowhere to report them.
    pub fn ring(&self) {
        let Some(mut terminal) = console::terminal() else { return };
        // Under `stty tostop`, writing from the background would stop the session.
        if termios::tcgetattr(&terminal).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::TOSTOP)) {
            let _ = terminal.write_all(b"\x07");
        }
        if let Some(pane) = std::env::var_os("TMUX_PANE") {
            self.show_in_tmux(pane);
        }
    }

    /// tmux shows the message in its own status line.
    fn show_in_tmux(&self, pane: OsString) {
        let Some(program) = find_program("tmux".as_ref(), &self.writable) else { return };
        let mut tmux = Command::new(program);
        tmux.args(["display-message", "-d", MESSAGE_MILLISECONDS, "-t"]).arg(pane).arg(MESSAGE);
        let _ = tmux.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    }
}
