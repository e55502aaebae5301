//! Where each value stands in a YAML text, which serde does not tell. Both are ports of libyaml, so they read alike.

use std::iter::Peekable;
use std::ops::Range;

use libyaml_safer::{Event, EventData, MappingStyle, Parser, SequenceStyle};

pub(crate) struct Node {
    /// In bytes. It is empty for a value that is left out, as in `key:`.
    pub span: Range<usize>,
    /// A map's entries or a list's items, in their written order.
    pub items: Vec<Item>,
    /// It is a map in braces, or a list in brackets.
    pub is_flow: bool,
}

pub(crate) struct Item {
    /// A list's item has none.
    key: Option<String>,
    /// From the key to the end of the value.
    pub span: Range<usize>,
    /// The byte after the key's colon. For a list's item it is the start.
    pub after_key: usize,
    pub value: Node,
}

impl Node {
    /// The first document's value. Call it only for a text that serde has read, which bounds its depth.
    pub fn parse(text: &str) -> Option<Self> {
        // The parser wants the last line ended.
        let text = format!("{text}\n");
        let mut parser = Parser::new();
        parser.set_input(text.as_bytes());
        let events: Vec<Event> = parser.collect::<Result<_, _>>().ok()?;
        let mut reader = Reader { text: &text, events: events.into_iter().peekable() };
        // The stream's start and the document's.
        reader.events.nth(1)?;
        reader.node()
    }

    /// The item at this path of keys and indexes, or else the last one on the way there.
    pub fn nearest(&self, path: &[&str]) -> Option<&Item> {
        let (name, rest) = path.split_first()?;
        let has_key = |item: &&Item| item.key.as_ref().is_some_and(|key| key.trim().eq_ignore_ascii_case(name));
        let item = self.items.iter().find(has_key).or_else(|| self.items.get(name.parse::<usize>().ok()?))?;
        Some(item.value.nearest(rest).unwrap_or(item))
    }
}

struct Reader<'a> {
    text: &'a str,
    events: Peekable<std::vec::IntoIter<Event>>,
}

impl Reader<'_> {
    fn node(&mut self) -> Option<Node> {
        let event = self.events.next()?;
        let start = event.start_mark.index as usize;
        match event.data {
            EventData::MappingStart { style, .. } => self.collection(start, style == MappingStyle::Flow, Self::entry),
            EventData::SequenceStart { style, .. } => {
                self.collection(start, style == SequenceStyle::Flow, Self::list_item)
            }
            EventData::Scalar { .. } | EventData::Alias { .. } => {
                let written = self.text.get(start..event.end_mark.index as usize)?.trim_end();
                Some(Node { span: start..start + written.len(), items: Vec::new(), is_flow: false })
            }
            _ => None,
        }
    }

    fn collection(&mut self, start: usize, is_flow: bool, item: fn(&mut Self) -> Option<Item>) -> Option<Node> {
        let mut items = Vec::new();
        while !matches!(self.events.peek()?.data, EventData::MappingEnd | EventData::SequenceEnd) {
            items.push(item(self)?);
        }
        let end = self.events.next()?.end_mark.index as usize;
        let span = if is_flow { start..end } else { items.first()?.span.start..items.last()?.span.end };
        Some(Node { span, items, is_flow })
    }

    fn entry(&mut self) -> Option<Item> {
        let name = match &self.events.peek()?.data {
            EventData::Scalar { value, .. } => Some(value.clone()),
            _ => None,
        };
        let key = self.node()?.span;
        let after_key = key.end + self.text[key.end..].find(':')? + 1;
        let mut value = self.node()?;
        if value.span.is_empty() {
            value.span = after_key..after_key;
        }
        Some(Item { key: name, span: key.start..value.span.end, after_key, value })
    }

    fn list_item(&mut self) -> Option<Item> {
        let value = self.node()?;
        Some(Item { key: None, span: value.span.clone(), after_key: value.span.start, value })
    }
}

/// The byte at which the line with this byte begins.
pub(crate) fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
}
