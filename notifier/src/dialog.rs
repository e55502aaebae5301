//! Approval through pinentry, whose dialog another process cannot answer for the person.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use garita_gate::{Approval, Card, Choice, Gate};
use garita_policy::{Secret, text};
use pinentry::{ConfirmationDialog, PassphraseInput};
use secrecy::ExposeSecret;

use crate::wording::dialog_pages;

/// The graphical ones, since the daemon has no terminal. GNOME's is last, because it clips a long description.
const PINENTRY_NAMES: [&str; 6] =
    ["pinentry-mac", "pinentry-qt", "pinentry-gtk-2", "pinentry-gtk", "pinentry-fltk", "pinentry"];
/// Nobody clicks through more.
const MAX_PAGES: usize = 20;
/// The card's pages, which come next, say all of what a choice covers.
const CHOICE_CHARACTERS: usize = 160;
const PASSPHRASE_ATTEMPTS: usize = 3;
const TIMEOUT_SECONDS: u16 = 300;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DialogError {
    #[error("No pinentry is installed.")]
    NoPinentry,
    #[error("The request is too long for a dialog.")]
    TooLong,
    #[error("pinentry failed: {0}.")]
    Pinentry(pinentry::Error),
    #[error("The approval failed: {0}.")]
    Gate(garita_gate::Error),
}

pub fn find_pinentry() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> = std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    let mut candidates = PINENTRY_NAMES.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    candidates.find(|program| program.is_file())
}

/// Shows the whole card, and takes the passphrase unless a click is enough. Blocks until the dialog is closed.
/// With no `approval`, the person first chooses one of those that last.
pub(crate) fn approve(gate: &Arc<Gate>, id: &str, approval: Option<Approval>) -> Result<(), DialogError> {
    let Some(card) = gate.card(id) else { return Ok(()) };
    match show_dialogs(gate, &card, approval) {
        Err(DialogError::Pinentry(pinentry::Error::Cancelled | pinentry::Error::Timeout)) => Ok(()),
        Err(DialogError::Gate(garita_gate::Error::NoCard(_))) => Ok(()),
        result => result,
    }
}

fn show_dialogs(gate: &Arc<Gate>, card: &Card, approval: Option<Approval>) -> Result<(), DialogError> {
    let program = find_pinentry().ok_or(DialogError::NoPinentry)?;
    let choices = card.choices();
    let choice = match approval {
        Some(approval) => choices.iter().find(|choice| choice.approval == approval),
        None => choose(&program, &choices[1..])?,
    };
    match choice {
        Some(choice) => show_pages(gate, &program, card, choice),
        None => Ok(()),
    }
}

/// pinentry has three buttons at most, so the choices come one at a time.
fn choose<'a>(program: &Path, choices: &'a [Choice]) -> Result<Option<&'a Choice>, DialogError> {
    for (index, choice) in choices.iter().enumerate() {
        let mut dialog = ConfirmationDialog::with_binary(program).ok_or(DialogError::NoPinentry)?;
        dialog.with_title("Garita").with_ok(choice.label).with_cancel("Not now").with_timeout(TIMEOUT_SECONDS);
        if index + 1 < choices.len() {
            dialog.with_not_ok("Next choice");
        }
        let covers = text::clipped(&choice.covers, CHOICE_CHARACTERS);
        let description = format!("Choice {} of {}\n\n{}: {covers}", index + 1, choices.len(), choice.label);
        if dialog.confirm(&description).map_err(DialogError::Pinentry)? {
            return Ok(Some(choice));
        }
    }
    Ok(None)
}

fn show_pages(gate: &Arc<Gate>, program: &Path, card: &Card, choice: &Choice) -> Result<(), DialogError> {
    let pages = dialog_pages(card, choice.approval);
    if pages.len() > MAX_PAGES {
        return Err(DialogError::TooLong);
    }
    let (last_page, earlier_pages) = pages.split_last().expect("a card has a title");
    for (index, page) in earlier_pages.iter().enumerate() {
        if !confirm(program, page, &format!("Next ({} of {})", index + 2, pages.len()))? {
            return Ok(());
        }
    }

    if choice.approval != Approval::Always && gate.click_is_enough(&card.id) {
        if confirm(program, last_page, choice.label)? {
            gate.approve_by_click(&card.id, choice.approval).map_err(DialogError::Gate)?;
        }
        return Ok(());
    }
    for attempt in 0..PASSPHRASE_ATTEMPTS {
        let passphrase = ask_passphrase(program, last_page, choice.label, attempt > 0)?;
        // A lock takes the card away, and a dialog left open must not undo that lock.
        if gate.card(&card.id).is_none() {
            break;
        }
        if let Ok(authority) = gate.secrets.unlock(&passphrase) {
            return gate.approve(&card.id, choice.approval, &authority).map_err(DialogError::Gate);
        }
    }
    Ok(())
}

fn confirm(program: &Path, page: &str, button: &str) -> Result<bool, DialogError> {
    let mut dialog = ConfirmationDialog::with_binary(program).ok_or(DialogError::NoPinentry)?;
    dialog.with_title("Garita").with_ok(button).with_cancel("Not now").with_timeout(TIMEOUT_SECONDS);
    dialog.confirm(page).map_err(DialogError::Pinentry)
}

fn ask_passphrase(program: &Path, page: &str, button: &str, last_was_wrong: bool) -> Result<Secret, DialogError> {
    let mut dialog = PassphraseInput::with_binary(program).ok_or(DialogError::NoPinentry)?;
    dialog.with_title("Garita").with_description(page).with_prompt("Passphrase:").with_timeout(TIMEOUT_SECONDS);
    dialog.with_ok(button).with_cancel("Not now");
    if last_was_wrong {
        dialog.with_error("Wrong passphrase.");
    }
    let passphrase = dialog.interact().map_err(DialogError::Pinentry)?;
    Ok(Secret::new(passphrase.expose_secret().as_bytes()))
}
