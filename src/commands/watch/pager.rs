//! Shows a card one screenful at a time.

use std::fs::File;
use std::io::{self, Write};
use std::time::Instant;

use garita_gate::{Card, CardKind};
use rustix::termios;

use crate::console::{BOLD, say};

const BELL: &[u8] = b"\x07";
/// The rest of a long line is indented this far, so that an agent's text cannot pass for a line of Garita's own.
const CONTINUATION_INDENT: usize = 13;
const MIN_COLUMNS: usize = 40;
/// Room for the title, the line that lists the keys, and the cursor.
const RESERVED_ROWS: usize = 3;

pub struct CardPager {
    pub card: Card,
    pub shown_at: Instant,
    /// The rows that have not been on the screen yet.
    unread: std::vec::IntoIter<String>,
}

impl CardPager {
    /// Rings the bell, and shows the card's first page.
    pub fn show(card: Card, mut terminal: &File) -> io::Result<Self> {
        let columns = termios::tcgetwinsize(terminal).map_or(80, |size| usize::from(size.ws_col)).max(MIN_COLUMNS);
        let text = card.to_string();
        let (title, body) = text.split_once('\n').unwrap_or_default();
        let rows: Vec<String> = body.lines().flat_map(|line| wrap(line, columns)).collect();

        say!("\n{BOLD}{title}{BOLD:#}")?;
        terminal.write_all(BELL)?;
        let mut pager = Self { card, shown_at: Instant::now(), unread: rows.into_iter() };
        pager.show_next_page(terminal)?;
        // A slow terminal may have taken a while over that.
        pager.shown_at = Instant::now();
        Ok(pager)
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
            say!("{row}")?;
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

fn wrap(line: &str, columns: usize) -> Vec<String> {
    let characters: Vec<char> = line.chars().collect();
    let (first, rest) = characters.split_at(characters.len().min(columns));
    let mut rows = vec![String::from_iter(first)];
    for chunk in rest.chunks(columns - CONTINUATION_INDENT) {
        rows.push(" ".repeat(CONTINUATION_INDENT) + &String::from_iter(chunk));
    }
    rows
}
