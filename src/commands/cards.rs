//! `pending`, `approve` and `deny`.

use anyhow::{Context, Result};
use garita_admin::protocol::{Failure, Request};
use garita_gate::Card;
use garita_policy::text::visible;

use crate::cli::Format;
use crate::client::Client;
use crate::console::{self, say};

pub fn pending(client: &Client, format: Format) -> Result<()> {
    let cards = open_cards(client)?;
    if format.json {
        console::json_lines(&cards)?;
    } else if cards.is_empty() {
        say!("Nothing is waiting.")?;
    } else {
        for card in &cards {
            say!("{card}\n")?;
        }
    }
    Ok(())
}

pub fn approve(client: &Client, id: String) -> Result<()> {
    let cards = open_cards(client)?;
    let card =
        cards.iter().find(|card| card.id.eq_ignore_ascii_case(&id)).with_context(|| Failure::NoSuchCard(id.clone()))?;
    say!("{card}")?;
    let outcome: Option<String> = client.authenticate()?.call(&Request::Approve(id))?;
    say!("{}", visible(outcome.as_deref().unwrap_or("Approved.")))?;
    Ok(())
}

pub fn deny(client: &Client, id: String) -> Result<()> {
    let mut daemon = client.find_daemon()?.with_context(|| Failure::NoSuchCard(id.clone()))?;
    let outcome: Option<String> = daemon.control.call(&Request::Deny(id))?;
    say!("{}", visible(outcome.as_deref().unwrap_or("Denied.")))?;
    Ok(())
}

fn open_cards(client: &Client) -> Result<Vec<Card>> {
    match client.find_daemon()? {
        Some(mut daemon) => Ok(daemon.control.call(&Request::Cards)?),
        None => Ok(Vec::new()),
    }
}
