//! `clean`: frees what ended sessions have left.

use anyhow::Result;
use garita_policy::text;

use crate::client::Client;
use crate::console::say;
use crate::run;

pub fn clean(client: &Client) -> Result<()> {
    let cleaned = run::state::clean(client)?;
    say!("Freed {}.", text::size(cleaned.freed_bytes))?;
    if cleaned.caches_are_in_use {
        say!("What sessions have added to caches stays, since a session is running.")?;
    }
    Ok(())
}
