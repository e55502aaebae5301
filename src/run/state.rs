//! The sandbox's folder in Garita's state, as the commands use it.

use std::io::{self, IsTerminal};

use anyhow::Result;
use garita_sandbox::{Cleaned, State};

use super::layout::Layout;
use crate::client::Client;
use crate::console;
use crate::paths::resolve_folder;

pub fn of(client: &Client) -> State {
    State::new(resolve_folder(&client.home.path().join("sandbox")))
}

/// It fails where the terminal has been closed. The notice is then given by a later command.
pub fn tell(notice: &str) -> io::Result<()> {
    console::try_tell(notice)
}

/// Finishes what a killed `run` has left. Where nobody is likely to read of that, as in a status bar's poll, the telling
/// is left to a command at a terminal, or to the next `run`.
pub fn finish_interrupted(client: &Client) {
    let mut tell_at_terminal =
        |notice: &str| if io::stderr().is_terminal() { tell(notice) } else { Err(io::ErrorKind::NotConnected.into()) };
    of(client).finish_interrupted(&mut tell_at_terminal);
}

pub fn clean(client: &Client) -> Result<Cleaned> {
    let layout = Layout::anywhere()?;
    Ok(of(client).clean(&layout.home, &layout.caches(), &mut tell)?)
}

/// About how much [`clean`] would free now.
pub fn size_to_clean(client: &Client) -> Result<u64> {
    let layout = Layout::anywhere()?;
    Ok(of(client).size_to_clean(&layout.home, &layout.caches()))
}
