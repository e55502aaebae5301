//! Makes an agent's text safe to show, and reads a person's text however it was saved.

use std::borrow::Cow;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

pub const BOM: &str = "\u{feff}";

/// The text on one line, with each character that could hide or reorder others spelled out.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        match character {
            '\n' => shown.push('⏎'),
            _ if is_hidden(character) => shown += &format!("‹U+{:04X}›", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown.into()
}

pub fn is_hidden(character: char) -> bool {
    match character {
        ' '..='~' => false,
        // Letters and marks that fonts draw as nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' => true,
        '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}' => true,
        _ => matches!(
            get_general_category(character),
            Category::Control
                | Category::Format
                | Category::LineSeparator
                | Category::ParagraphSeparator
                | Category::SpaceSeparator
                | Category::PrivateUse
                | Category::Unassigned
        ),
    }
}

/// At most `limit` characters, with an ellipsis where some are left out.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Hosts for a person to read. A cloud has too many to name them all.
pub fn host_list(hosts: &[String]) -> String {
    const SHOWN: usize = 6;
    if hosts.len() <= 2 * SHOWN {
        return hosts.join(", ");
    }
    format!("{} and {} more", hosts[..SHOWN].join(", "), hosts.len() - SHOWN)
}

/// The lines of an agent's text for a card, each marked so that it cannot pass for one of Garita's own.
pub fn quoted_lines(text: &str) -> impl Iterator<Item = String> {
    text.split_terminator('\n').map(|line| format!("│ {line}"))
}

/// A file's text with no byte order mark and with Unix line ends.
pub fn clean(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n")
}

/// As in "1 commit" and "3 commits".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".into(),
        ..10_000 => format!("{bytes} bytes"),
        10_000..10_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{} MB", bytes / 1_000_000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_bidi_characters_are_spelled_out() {
        assert_eq!(visible("a\x1b[2J\u{202e}b\nñ"), "a‹U+001B›[2J‹U+202E›b⏎ñ");
    }
}
