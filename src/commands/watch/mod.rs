//! `watch`: cards in a terminal, one at a time, each answered with one key.

mod pager;

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use garita_admin::client::{Control, Error};
use garita_admin::protocol::{Failure, News, Request};
use garita_gate::{Card, CardKind};
use garita_policy::text::visible;
use rustix::termios::OptionalActions;

use crate::client::{Client, daemon};
use crate::commands::cards::confirmation;
use crate::console::{self, BAD, BOLD, CTRL_C, CTRL_D, DIM, GOOD, RawMode, say};
use pager::CardPager;

/// A key that is pressed sooner than this after a card has appeared was meant for something else.
const SETTLING_TIME: Duration = Duration::from_millis(500);

enum Event {
    Key { key: u8, pressed_at: Instant },
    News(News),
    DaemonStopped,
}

struct Watcher {
    control: Control,
    terminal: File,
    /// The card that is on the screen.
    current: Option<CardPager>,
    /// The reviews that the person has left for later, by their cards' ids.
    postponed: Vec<String>,
    /// The requests that have been announced below the review on the screen, by their cards' ids.
    announced: Vec<String>,
}

pub fn watch(client: &Client) -> Result<()> {
    let terminal =
        console::terminal().context("`watch` needs a terminal; scripts can use `pending`, `approve` and `deny`")?;
    let control = client.authenticate()?;

    let (sender, events) = mpsc::channel();
    let news_connection = daemon::find_or_start(&client.home)?.control;
    let news_sender = sender.clone();
    std::thread::spawn(move || forward_news(news_connection, &news_sender));
    let raw_mode = RawMode::enter(&terminal, OptionalActions::Flush)?;
    let keyboard = terminal.try_clone()?;
    std::thread::spawn(move || forward_keys(keyboard, &sender));

    say!("{DIM}Waiting for cards. Press q to leave.{DIM:#}")?;
    let result =
        Watcher { control, terminal, current: None, postponed: Vec::new(), announced: Vec::new() }.run(&events);
    raw_mode.restore();
    match result {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Refused(Failure::Lapsed))) => {
            console::tell(error);
            restart()
        }
        result => result,
    }
}

/// Runs this command anew, to ask for the passphrase again. Nothing less stops the thread that reads keys, which would
/// take the passphrase for answers. It returns only on failure.
fn restart() -> Result<()> {
    let error = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).exec();
    Err(error.into())
}

impl Watcher {
    /// Handles events until the person leaves.
    fn run(&mut self, events: &Receiver<Event>) -> Result<()> {
        loop {
            match events.recv()? {
                Event::DaemonStopped => bail!("the daemon has stopped"),
                Event::Key { key: b'q' | CTRL_C | CTRL_D, .. } => return Ok(()),
                Event::Key { key, pressed_at } => self.handle_key(key, pressed_at)?,
                Event::News(News::Notice(notice)) => {
                    say!("\n{BAD}{}{BAD:#}\n  {}", notice.title, notice.lines.join("\n  "))?;
                }
                Event::News(News::Cards(_)) => self.refresh_current_card()?,
            }
            if self.current.is_none() {
                self.show_oldest_card()?;
            }
        }
    }

    /// Tells of what has happened to the card on the screen.
    fn refresh_current_card(&mut self) -> Result<()> {
        let Some(pager) = &mut self.current else { return Ok(()) };
        let cards: Vec<Card> = self.control.call(&Request::Cards)?;
        let Some(card) = cards.iter().find(|card| card.id == pager.card.id) else {
            self.current = None;
            return Ok(say_card_has_gone()?);
        };
        pager.update(card.clone())?;
        if card.kind == CardKind::Review {
            self.announce_requests(&cards)?;
        }
        Ok(())
    }

    /// The review stays on the screen, since the person may be about to press a key for it. The announcement does not
    /// describe the request, so that it cannot be taken for a card.
    fn announce_requests(&mut self, cards: &[Card]) -> io::Result<()> {
        let is_new = |card: &&Card| card.kind != CardKind::Review && !self.announced.contains(&card.id);
        let new_ids: Vec<String> = cards.iter().filter(is_new).map(|card| card.id.clone()).collect();
        if new_ids.is_empty() {
            return Ok(());
        }
        self.announced.extend(new_ids);
        say!("{BOLD}A request is waiting: [w] shows it first.{BOLD:#} Other keys answer the review above.")?;
        pager::ring_bell(&self.terminal)
    }

    fn show_oldest_card(&mut self) -> Result<()> {
        self.announced.clear();
        let cards: Vec<Card> = self.control.call(&Request::Cards)?;
        let waiting = cards.into_iter().filter(|card| !self.postponed.contains(&card.id));
        // An agent waits for each of the others.
        if let Some(card) = waiting.min_by_key(|card| card.kind == CardKind::Review) {
            self.current = Some(CardPager::show(card, &self.terminal)?);
        }
        Ok(())
    }

    fn handle_key(&mut self, key: u8, pressed_at: Instant) -> Result<()> {
        let Some(pager) = &mut self.current else {
            return Ok(());
        };
        if pressed_at < pager.shown_at + SETTLING_TIME {
            return Ok(pager.ignore_early_key()?);
        }
        let id = pager.card.id.clone();
        let key = key.to_ascii_lowercase();
        if let Some(approval) = pager.approval_for(key) {
            return self
                .answer(&Request::Approve { id, approval }, &format!("{GOOD}{}{GOOD:#}", confirmation(approval)));
        }
        match key {
            b'd' | b'n' => self.answer(&Request::Deny(id), &format!("{BAD}Denied.{BAD:#}"))?,
            b'l' if pager.card.kind == CardKind::Review => {
                self.current = None;
                self.postponed.push(id);
                say!("{DIM}Left for `garita review`.{DIM:#}")?;
            }
            b'w' if !self.announced.is_empty() => {
                self.current = None;
                say!("{DIM}The review will be shown again.{DIM:#}")?;
            }
            b' ' if !pager.is_fully_shown() => pager.show_next_page(&self.terminal)?,
            _ => {}
        }
        Ok(())
    }

    fn answer(&mut self, request: &Request, confirmation: &str) -> Result<()> {
        self.current = None;
        match self.control.call::<Option<String>>(request) {
            Ok(None) => say!("{confirmation}")?,
            Ok(Some(outcome)) => say!("{}", visible(&outcome))?,
            Err(Error::Refused(Failure::Other(reason))) => say!("{BAD}{}{BAD:#}", visible(&reason))?,
            Err(Error::Refused(Failure::NoSuchCard(_))) => say_card_has_gone()?,
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

fn say_card_has_gone() -> io::Result<()> {
    say!("{DIM}That card is no longer waiting.{DIM:#}")
}

fn forward_news(mut control: Control, events: &Sender<Event>) {
    // This returns only once the daemon has gone, or the receiver has.
    let _ = control.exchange::<()>(&Request::Follow, &[], |row| {
        let news = serde_json::from_str(row.get())?;
        events.send(Event::News(news)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    });
    let _ = events.send(Event::DaemonStopped);
}

fn forward_keys(mut terminal: File, events: &Sender<Event>) {
    let send_key = |key| {
        let _ = events.send(Event::Key { key, pressed_at: Instant::now() });
    };
    let mut buffer = [0; 64];
    while let Ok(length @ 1..) = terminal.read(&mut buffer) {
        // Several bytes at once are a paste or an arrow key, and no answer.
        if length == 1 {
            send_key(buffer[0]);
        }
    }
    // The terminal has closed.
    send_key(CTRL_D);
}
