//! Lays a card out for one service. Approve is offered only where that service is known to show all of the card.

use std::time::Duration;

use garita_gate::{Card, CardKind, Notice};

use super::bus::Notification;
use crate::service::{Buttons, Service};
use crate::wording::{Excerpt, labelled, title_with_age};

/// These grow with their text, or scroll it.
const SERVICES_WITH_ROOM: [&str; 2] = ["dunst", "Plasma"];
const NOTICE_TIMEOUT: Duration = Duration::from_secs(20);

/// GNOME runs the lines together into one paragraph, and shows six lines of that. One holds about 50 average letters.
const GNOME_ROWS: usize = 6;
const GNOME_COLUMNS: usize = 44;
const GNOME_SEPARATOR: &str = " · ";

pub(super) fn is_gnome(service: &Service) -> bool {
    service.name == "gnome-shell"
}

pub(super) fn of_card(card: &Card, service: &Service) -> (Notification, Buttons) {
    let has_room = SERVICES_WITH_ROOM.contains(&service.name.as_str());
    let excerpt = if has_room {
        Excerpt::of(card)
    } else if is_gnome(service) && gnome_shows_all_of(card) {
        Excerpt { lines: lines_for_gnome(card), is_whole: true }
    } else {
        Excerpt::cut_short(card)
    };
    let mut lines: Vec<String> = excerpt.lines.iter().map(|(label, line)| marked_up(label, line, service)).collect();
    lines.extend(if is_gnome(service) { footer_for_gnome(card) } else { Some(card.footer().into()) });
    if service.hides_buttons() {
        lines.push(format!("Use the menu, or: garita approve {}", card.id));
    }
    let buttons = Buttons::of(card, excerpt.is_whole, has_room);
    let notification = Notification {
        title: title_with_age(card),
        body: joined(&lines, service),
        buttons: buttons.labels(),
        timeout: None,
    };
    (notification, buttons)
}

pub(super) fn of_notice(notice: &Notice, service: &Service) -> Notification {
    let lines: Vec<String> = notice.lines.iter().map(|line| escaped(line, service)).collect();
    let body = joined(&lines, service);
    Notification { title: notice.title.clone(), body, buttons: Vec::new(), timeout: Some(NOTICE_TIMEOUT) }
}

fn joined(lines: &[String], service: &Service) -> String {
    if is_gnome(service) {
        lines.iter().map(|line| line.trim_start()).collect::<Vec<_>>().join(GNOME_SEPARATOR)
    } else {
        lines.join("\n")
    }
}

fn marked_up(label: &str, line: &str, service: &Service) -> String {
    let line = escaped(line, service);
    if service.has_markup && !label.is_empty() { format!("<b>{label}:</b> {line}") } else { labelled(label, &line) }
}

/// Markup is live and can make text invisible. A service that does not claim it may still strip tags.
fn escaped(line: &str, service: &Service) -> String {
    // dunst turns the two characters `\n` into a line break, so a backslash gets a look-alike.
    let line = line.replace("\\n", "⧵n");
    if service.has_markup {
        line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    } else {
        line.replace('<', "＜")
    }
}

/// GNOME has no button for "these", so the dialog says what they are.
fn lines_for_gnome(card: &Card) -> Vec<(&'static str, String)> {
    card.lines().into_iter().filter(|(label, _)| *label != "These").collect()
}

/// A call's footer says the obvious, and its card needs the room.
fn footer_for_gnome(card: &Card) -> Option<String> {
    (card.kind != CardKind::Call).then(|| card.footer().into())
}

fn gnome_shows_all_of(card: &Card) -> bool {
    let mut lines: Vec<String> =
        lines_for_gnome(card).iter().map(|(label, line)| labelled(label, line).trim_start().into()).collect();
    lines.extend(footer_for_gnome(card));
    gnome_rows(&lines.join(GNOME_SEPARATOR)).is_some_and(|rows| rows <= GNOME_ROWS)
}

/// How many rows a paragraph takes at most when it is wrapped at spaces, if that can be told.
fn gnome_rows(paragraph: &str) -> Option<usize> {
    let mut rows = 1;
    let mut column = 0;
    for word in paragraph.split_inclusive(' ') {
        let width: usize = word.chars().map(columns_of).sum::<Option<_>>()?;
        if column > 0 && column + width > GNOME_COLUMNS {
            rows += 1;
            column = 0;
        }
        column += width;
        while column > GNOME_COLUMNS {
            rows += 1;
            column -= GNOME_COLUMNS;
        }
    }
    Some(rows)
}

/// The font is proportional, and an agent could pad a card with wide letters. Some scripts have very wide ones.
fn columns_of(character: char) -> Option<usize> {
    match character {
        'A'..='Z' | 'm' | 'w' | '@' | '%' | '&' | '#' | '│' | '…' => Some(2),
        ' '..='~' | '·' => Some(1),
        '\u{a1}'..='\u{17f}' => Some(2),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_and_wasted_line_ends_count_against_a_paragraph() {
        let rows = [
            ("a".repeat(44), Some(1)),
            ("a".repeat(45), Some(2)),
            ("W".repeat(44), Some(2)),
            (format!("{} ", "a".repeat(23)).repeat(4), Some(4)),
            (" ".repeat(440), Some(10)),
            ("café".into(), Some(1)),
            ("\u{fdfd}".into(), None),
        ];
        for (paragraph, expected) in rows {
            assert_eq!(gnome_rows(&paragraph), expected, "{paragraph}");
        }
    }
}
