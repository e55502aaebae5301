//! Puts a terminal in the mode where keys arrive one by one and are not shown.

use std::fs::File;
use std::io;

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};

pub const CTRL_C: u8 = 3;
pub const CTRL_D: u8 = 4;

/// Restores the terminal's modes when it is dropped. Until then, Ctrl-C is an ordinary key and sends no signal.
pub struct RawMode {
    terminal: File,
    original: Termios,
    when: OptionalActions,
}

impl RawMode {
    /// `when` says whether input that has not been read is discarded, both now and when the modes are restored.
    pub fn enter(terminal: &File, when: OptionalActions) -> io::Result<Self> {
        let terminal = terminal.try_clone()?;
        let original = termios::tcgetattr(&terminal)?;
        let mut raw = original.clone();
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ECHONL | LocalModes::ISIG;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        raw.special_codes[SpecialCodeIndex::VTIME] = 0;
        termios::tcsetattr(&terminal, when, &raw)?;
        Ok(Self { terminal, original, when })
    }

    pub fn restore(&self) {
        // This fails only if the terminal has gone.
        let _ = termios::tcsetattr(&self.terminal, self.when, &self.original);
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        self.restore();
    }
}
