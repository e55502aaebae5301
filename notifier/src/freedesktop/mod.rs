//! Notifications on Linux, over the session bus.

mod bus;
mod layout;

use std::time::Duration;

use garita_gate::{Card, Notice};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::service::{Answer, Service};
use bus::{Outcome, Server};
use layout::is_gnome;

/// GNOME keeps three notifications for each program, and a fourth destroys the oldest. So two cards and one notice are
/// up at a time there, and the other cards wait in line.
static GNOME_CARD_SLOTS: Semaphore = Semaphore::const_new(2);
static GNOME_NOTICE_SLOT: Semaphore = Semaphore::const_new(1);
static NEWER_NOTICE: Notify = Notify::const_new();

/// A card whose notification was dropped is shown again after a delay. It doubles, in case the service drops them all.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// Asks the notification service what it is. Blocks, so call it outside any runtime.
pub fn probe() -> Result<Service, zbus::Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { Ok(Server::connect().await?.service) })
}

/// Keeps the card on the screen until the person answers it, or it is `gone`.
pub(crate) async fn ask(card: &Card, gone: &CancellationToken) -> Result<Answer, zbus::Error> {
    let mut answer = show_card(card, gone).await?;
    let mut delay = FIRST_DELAY;
    loop {
        if let Some(answer) = answer {
            return Ok(answer);
        }
        if gone.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
            return Ok(Answer::Dismissed);
        }
        delay = (2 * delay).min(LONGEST_DELAY);
        // There was a service a moment ago, so an error means that it is not back yet.
        answer = show_card(card, gone).await.unwrap_or(None);
    }
}

/// Returns `None` if the service drops the notification.
async fn show_card(card: &Card, gone: &CancellationToken) -> Result<Option<Answer>, zbus::Error> {
    let server = Server::connect().await?;
    let _slot =
        if is_gnome(&server.service) { gone.run_until_cancelled(GNOME_CARD_SLOTS.acquire()).await } else { None };
    if gone.is_cancelled() {
        return Ok(Some(Answer::Dismissed));
    }
    let (notification, buttons) = layout::of_card(card, &server.service);
    let answer = match server.show(&notification, gone.cancelled()).await? {
        Outcome::Pressed(button) => buttons.answer_to(button),
        Outcome::Dismissed => Answer::Dismissed,
        Outcome::Dropped => return Ok(None),
    };
    Ok(Some(answer))
}

pub(crate) async fn tell(notice: &Notice) -> Result<(), zbus::Error> {
    let server = Server::connect().await?;
    let notification = layout::of_notice(notice, &server.service);
    if !is_gnome(&server.service) {
        server.post(&notification).await?;
        return Ok(());
    }
    // GNOME keeps a notice until it is dismissed, so the next one takes its place.
    let _slot = match GNOME_NOTICE_SLOT.try_acquire() {
        Ok(slot) => Ok(slot),
        Err(_) => {
            NEWER_NOTICE.notify_one();
            GNOME_NOTICE_SLOT.acquire().await
        }
    };
    server.show(&notification, NEWER_NOTICE.notified()).await?;
    Ok(())
}
