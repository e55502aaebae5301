//! Fits a card into a notification, and into the pages of a dialog.

use garita_gate::{Approval, Card};
use garita_policy::text;

/// Even a roomy notification clips what is longer without a sign.
const COLUMNS: usize = 56;
const ROWS: usize = 16;
const DETAIL_LINES_WHEN_CUT: usize = 3;
const NOTABLE_AGE_SECONDS: u64 = 10;
/// An Assuan line holds 1,000 bytes, in which `%`, `\` and a line end take three each.
const PAGE_BYTES: usize = 900;
const PAGE_ROWS: usize = 24;
/// Dialogs grow as wide as their longest word.
const PAGE_COLUMNS: usize = 90;

/// As much of a card as a notification shows.
pub(crate) struct Excerpt {
    /// Each line with its label. A line with no label is a detail of the one above.
    pub lines: Vec<(&'static str, String)>,
    pub is_whole: bool,
}

impl Excerpt {
    /// For a notification that shows many lines.
    pub fn of(card: &Card) -> Self {
        let lines = card.lines();
        let rows_of = |(label, line): &(&str, String)| labelled(label, line).chars().count().div_ceil(COLUMNS);
        if lines.iter().map(rows_of).sum::<usize>() > ROWS {
            return Self::cut_short(card);
        }
        Self { lines, is_whole: true }
    }

    /// Says first that it is cut. Who and which credential stay, and the effect's details give way.
    pub fn cut_short(card: &Card) -> Self {
        let mut lines = vec![("CUT SHORT", "open it to read the whole request.".to_owned())];
        let mut detail_lines = 0;
        for (label, line) in card.lines() {
            if !label.is_empty() {
                lines.push((label, text::clipped(&line, 3 * COLUMNS).into()));
            } else if detail_lines < DETAIL_LINES_WHEN_CUT {
                detail_lines += 1;
                lines.push((label, text::clipped(&line, COLUMNS).into()));
            }
        }
        Self { lines, is_whole: false }
    }
}

/// A desktop shows when a notification came, which tells the card's age unless the card is older.
pub(crate) fn title_with_age(card: &Card) -> String {
    if card.age_seconds < NOTABLE_AGE_SECONDS { card.title() } else { format!("{} ({})", card.title(), card.age()) }
}

pub(crate) fn labelled(label: &str, line: &str) -> String {
    if label.is_empty() { format!("    {line}") } else { format!("{label}: {line}") }
}

/// The whole card, in pieces that each fit one dialog. It ends with what the approval does, if that is not the plain one.
pub(crate) fn dialog_pages(card: &Card, approval: Approval) -> Vec<String> {
    let mut rows = split_into_rows(&title_with_age(card));
    rows.push(String::new());
    for (label, line) in card.lines() {
        rows.extend(split_into_rows(&labelled(label, &line)));
    }
    if let Ok(Some(consequence)) = card.consequence_of(approval) {
        rows.push(String::new());
        rows.extend(split_into_rows(&format!("This approval {consequence}.")));
    }

    let mut pages = Vec::new();
    let mut page = String::new();
    for row in rows {
        if encoded_length(&page) + encoded_length(&row) >= PAGE_BYTES || page.lines().count() >= PAGE_ROWS {
            pages.push(std::mem::take(&mut page));
        }
        page.push_str(&row);
        page.push('\n');
    }
    pages.push(page);
    pages
}

fn split_into_rows(line: &str) -> Vec<String> {
    let characters: Vec<char> = line.chars().collect();
    characters.chunks(PAGE_COLUMNS).map(String::from_iter).collect()
}

fn encoded_length(text: &str) -> usize {
    text.len() + 2 * text.matches(['%', '\n', '\\']).count()
}
