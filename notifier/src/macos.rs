//! Cards in Notification Center. It clips them without a sign, so its Approve opens the card in a dialog.

use std::io;
use std::process::Stdio;

use garita_gate::{Card, CardKind, Notice};
use mac_notification_sys::{MainButton, Notification, NotificationResponse};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::service::{Answer, Buttons, Service};
use crate::wording::{Excerpt, labelled, title_with_age};

const OSASCRIPT: &str = "/usr/bin/osascript";
/// There is no default button, so that a Return meant for another window answers nothing.
const ASK: &str = r#"button returned of (display dialog (item 2 of words_) with title (item 1 of words_) buttons (items 3 thru -1 of words_) with icon caution)"#;
const TELL: &str = "display notification (item 2 of words_) with title (item 1 of words_)";
/// Only an application may notify, and Garita is none. This is the one that osascript's notifications come from.
const SENDER: &str = "com.apple.ScriptEditor2";

pub fn probe() -> io::Result<Service> {
    std::fs::metadata(OSASCRIPT)?;
    Ok(Service { name: "macOS".into(), has_buttons: true, has_markup: false })
}

/// Shows one notification, and returns whether Deny was pressed. It needs the main thread, so it has its own process.
pub fn notification_is_denied(title: &str, body: &str) -> io::Result<bool> {
    mac_notification_sys::set_application(SENDER).map_err(io::Error::other)?;
    let mut notification = Notification::new();
    notification.title(title).message(body).close_button("Deny").main_button(MainButton::SingleAction("Approve…"));
    let response = notification.send().map_err(io::Error::other)?;
    Ok(matches!(response, NotificationResponse::CloseButton(_)))
}

/// Keeps the card on the screen until the person answers it, or it is `gone`.
pub(crate) async fn ask(card: &Card, gone: &CancellationToken) -> io::Result<Answer> {
    gone.run_until_cancelled(show_card(card)).await.unwrap_or(Ok(Answer::Dismissed))
}

async fn show_card(card: &Card) -> io::Result<Answer> {
    let excerpt = Excerpt::of(card);
    let mut lines: Vec<String> = excerpt.lines.iter().map(|(label, line)| labelled(label, line)).collect();
    lines.push(card.footer().into());
    let title = title_with_age(card);
    let body = lines.join("\n");

    let mut notification = Command::new(std::env::current_exe().unwrap_or_default());
    notification.args(["notification", "--", &title, &body]);
    // Whatever else becomes of it, as when notifications are off, the dialog comes.
    // Closing it denies, so a review, whose Put back changes a file, goes straight to the dialog.
    if card.kind != CardKind::Review && output_of(&mut notification).await.is_ok_and(|is_denied| is_denied == "true") {
        return Ok(Answer::Deny);
    }
    let buttons = Buttons::of(card, excerpt.is_whole, false);
    let words = [vec![title.as_str(), body.as_str()], buttons.labels()].concat();
    Ok(buttons.answer_to(&run_script(ASK, &words).await?))
}

pub(crate) async fn tell(notice: &Notice) -> io::Result<()> {
    run_script(TELL, &[&notice.title, &notice.lines.join("\n")]).await?;
    Ok(())
}

/// An agent's text goes in as arguments, and is never part of the script.
async fn run_script(statement: &str, words: &[&str]) -> io::Result<String> {
    let mut command = Command::new(OSASCRIPT);
    command.args(["-e", "on run words_", "-e", statement, "-e", "end run", "--"]).args(words);
    output_of(&mut command).await
}

async fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if !output.status.success() {
        return Err(io::Error::other(output.status.to_string()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
