//! Shows a card one screenful at a time.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use garita_gate::{Approval, Card, CardKind, Lifetime};
use rustix::termios;

use crate::console::{BAD, BOLD, DIM, say};

const BELL: &[u8] = b"\x07";
/// The rest of a long line is indented this far, so that an agent's text cannot pass for a line of Garita's own.
const CONTINUATION_INDENT: usize = 13;
const WARNING_LABELS: [&str; 3] = ["  Warning ", "  Client ", "  Note "];
const MIN_COLUMNS: usize = 40;
/// Room for the title, the line that lists the keys, the note on an early key, and the cursor.
const RESERVED_ROWS: usize = 4;

pub struct CardPager {
    pub card: Card,
    pub shown_at: Instant,
    /// The rows that have not been on the screen yet.
    unread: std::vec::IntoIter<String>,
    has_ignored_key: bool,
}

impl CardPager {
    /// Rings the bell, and shows the card's first page.
    pub fn show(card: Card, terminal: &File) -> io::Result<Self> {
        let columns = termios::tcgetwinsize(terminal).map_or(80, |size| usize::from(size.ws_col)).max(MIN_COLUMNS);
        let text = card.to_string();
        let (title, body) = text.split_once('\n').unwrap_or_default();
        let mut rows: Vec<String> = body.lines().flat_map(|line| wrap(line, columns)).collect();
        for choice in &card.choices()[1..] {
            rows.extend(wrap(&format!("[{}] {}", char::from(key_for(choice.approval)), choice.description()), columns));
        }

        say!("\n{BOLD}{title}{BOLD:#}")?;
        ring_bell(terminal)?;
        let mut pager = Self { card, shown_at: Instant::now(), unread: rows.into_iter(), has_ignored_key: false };
        pager.show_next_page(terminal)?;
        // A slow terminal may have taken a while over that.
        pager.shown_at = Instant::now();
        Ok(pager)
    }

    /// What the key approves. None does before the whole card has been on the screen.
    pub fn approval_for(&self, key: u8) -> Option<Approval> {
        let key = if key == b'y' { b'a' } else { key };
        let mut offered = self.card.choices().into_iter().map(|choice| choice.approval);
        offered.find(|approval| key_for(*approval) == key).filter(|_| self.is_fully_shown())
    }

    /// Says so only once, lest a paste push the card off the screen.
    pub fn ignore_early_key(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_ignored_key, true) {
            return Ok(());
        }
        say!("{DIM}A key came as the card appeared, and was ignored.{DIM:#}")
    }

    /// Takes the same card as it is now.
    pub fn update(&mut self, card: Card) -> io::Result<()> {
        if card.client_left && !self.card.client_left {
            say!("{BAD}The client has {}{BAD:#}", card.what_approving_does_now())?;
        } else if self.card.client_left && !card.client_left {
            say!("The client is waiting again.")?;
        }
        self.card = card;
        Ok(())
    }

    pub fn is_fully_shown(&self) -> bool {
        self.unread.len() == 0
    }

    pub fn show_next_page(&mut self, terminal: &File) -> io::Result<()> {
        let screen_rows = match termios::tcgetwinsize(terminal) {
            Ok(size) if size.ws_row > 0 => usize::from(size.ws_row),
            _ => 24,
        };
        let page_rows = screen_rows.saturating_sub(RESERVED_ROWS).max(1);
        for row in self.unread.by_ref().take(page_rows) {
            if WARNING_LABELS.iter().any(|label| row.starts_with(label)) {
                say!("{BAD}{row}{BAD:#}")?;
            } else {
                say!("{row}")?;
            }
        }
        let approve = self.card.approve_label().to_lowercase();
        let mut others = format!("{BOLD}[d]{BOLD:#} {}", self.card.deny_label().to_lowercase());
        if self.card.kind == CardKind::Review {
            others += &format!("  {BOLD}[l]{BOLD:#} later");
        }
        match self.unread.len() {
            0 => say!("{BOLD}[a]{BOLD:#} {approve}  {others}"),
            more => say!("CUT SHORT, {more} more lines: {BOLD}[space]{BOLD:#} read on  {others}"),
        }
    }
}

pub fn ring_bell(mut terminal: &File) -> io::Result<()> {
    terminal.write_all(BELL)
}

fn key_for(approval: Approval) -> u8 {
    match approval {
        Approval::Once => b'a',
        Approval::These(Lifetime::For(_)) => b't',
        Approval::These(Lifetime::Session) => b's',
        Approval::All(_) => b'e',
        Approval::Always => b'p',
    }
}

/// Breaks after a space where one is near the row's end. No character is dropped.
fn wrap(line: &str, columns: usize) -> Vec<String> {
    let characters: Vec<char> = line.chars().collect();
    let mut rest = &characters[..];
    let mut indent = String::new();
    let mut rows = Vec::new();
    while indent.len() + rest.len() > columns {
        let room = columns - indent.len();
        let last_space = (room / 2..room).rfind(|index| rest[*index] == ' ');
        let (row, after) = rest.split_at(last_space.map_or(room, |index| index + 1));
        rows.push(indent + &String::from_iter(row));
        indent = " ".repeat(CONTINUATION_INDENT);
        rest = after;
    }
    rows.push(indent + &String::from_iter(rest));
    rows
}
