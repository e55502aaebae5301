//! `pending`, `approve` and `deny`.

use anyhow::{Context, Result, ensure};
use garita_admin::protocol::{Failure, Request};
use garita_gate::{Approval, Card, Lifetime};
use garita_policy::text::{self, visible};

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
        if cards.len() > 1 {
            say!(
                "`garita approve` takes several ids, and `garita watch` answers card after card with one passphrase."
            )?;
        }
    }
    Ok(())
}

pub fn approve(client: &Client, options: Approve) -> Result<()> {
    let approval = approval_of(&options);
    let cards = open_cards(client)?;
    // Each card is shown, and found to offer this approval, before the passphrase is asked for.
    for id in &options.ids {
        let card = cards.iter().find(|card| card.id.eq_ignore_ascii_case(id));
        let card = card.with_context(|| Failure::NoSuchCard(id.clone()))?;
        say!("{card}")?;
        if let Some(consequence) = card.consequence_of(approval)? {
            say!("{BOLD}This approval {consequence}.{BOLD:#}")?;
        }
    }
    let mut control = client.authenticate()?;
    let mut failures = 0;
    for id in &options.ids {
        let prefix = if options.ids.len() > 1 { format!("{id}: ") } else { String::new() };
        match control.call::<Option<String>>(&Request::Approve { id: id.clone(), approval }) {
            Ok(outcome) => say!("{prefix}{}", visible(outcome.as_deref().unwrap_or(confirmation(approval))))?,
            Err(error) if options.ids.len() == 1 => return Err(error.into()),
            // An earlier approval can close a card, by covering its request.
            Err(_)
                if approval != Approval::Once
                    && !open_cards(client)?.iter().any(|card| card.id.eq_ignore_ascii_case(id)) =>
            {
                say!("{prefix}This card is no longer open.")?;
            }
            Err(error) => {
                console::tell(format!("{prefix}{error}"));
                failures += 1;
            }
        }
    }
    ensure!(failures == 0, "{} could not be approved", text::count(failures, "card"));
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
    client.list(&Request::Cards)
}
