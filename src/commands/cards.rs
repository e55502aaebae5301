//! `pending`, `approve` and `deny`.

use anyhow::{Context, Result};
use garita_admin::protocol::{Failure, Request};
use garita_gate::{Approval, Card, Lifetime};
use garita_policy::text::visible;

use crate::cli::{Approve, Format};
use crate::client::Client;
use crate::console::{self, BOLD, say};

pub fn pending(client: &Client, format: Format) -> Result<()> {
    let cards = open_cards(client)?;
    if format.json {
        console::json_lines(&cards)?;
    } else if cards.is_empty() {
        say!("Nothing is waiting.")?;
    } else {
        for card in &cards {
            say!("{card}")?;
            for choice in &card.choices()[1..] {
                say!("  garita approve {} {:<14} {}", card.id, choice.approval.options(), choice.description())?;
            }
            say!("")?;
        }
    }
    Ok(())
}

pub fn approve(client: &Client, options: Approve) -> Result<()> {
    let approval = approval_of(&options);
    let id = options.id;
    let cards = open_cards(client)?;
    let card =
        cards.iter().find(|card| card.id.eq_ignore_ascii_case(&id)).with_context(|| Failure::NoSuchCard(id.clone()))?;
    say!("{card}")?;
    // Both come before the passphrase is asked for.
    let consequence = card.consequence_of(approval)?;
    if let Some(consequence) = &consequence {
        say!("{BOLD}This approval {consequence}.{BOLD:#}")?;
    }
    let outcome: Option<String> = client.authenticate()?.call(&Request::Approve { id, approval })?;
    say!("{}", visible(outcome.as_deref().unwrap_or(confirmation(approval))))?;
    Ok(())
}

fn approval_of(options: &Approve) -> Approval {
    match options {
        Approve { always: true, .. } => Approval::Always,
        Approve { all: true, lifetime, .. } => Approval::All(lifetime.unwrap_or(Lifetime::USUAL)),
        Approve { lifetime: Some(lifetime), .. } => Approval::These(*lifetime),
        Approve { lifetime: None, .. } => Approval::Once,
    }
}

pub fn confirmation(approval: Approval) -> &'static str {
    match approval {
        Approval::Once => "Approved.",
        Approval::These(_) | Approval::All(_) => {
            "Approved. `garita grants` lists what lasts, and `garita revoke` ends it."
        }
        Approval::Always => "Approved. The rule is in the policy, and `garita policy edit` can take it out.",
    }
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
