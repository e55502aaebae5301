//! Makes a YAML text hold another value, by changing only the places where the two differ.

use std::ops::Range;

use serde_yaml::{Mapping, Value};

use crate::error::PolicyError;
use crate::layout::{Item, Node, line_start};

/// The text, changed so that it reads as `wanted`. A comment goes only with the entry that it stands in or beside.
pub(super) fn rewrite(text: &str, wanted: &Value) -> Result<String, PolicyError> {
    let old: Value = serde_yaml::from_str(text)?;
    let mut text = text.to_owned();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    let patched = if old.is_null() { Some(format!("{text}{}", block(wanted, 0))) } else { patch(&text, &old, wanted) };
    let reads_as_wanted = |patched: &String| serde_yaml::from_str::<Value>(patched).is_ok_and(|new| new == *wanted);
    // Some changes cannot be made in place, such as one to a value that an alias repeats.
    Ok(patched.filter(reads_as_wanted).unwrap_or_else(|| comments_of(&text) + &block(wanted, 0)))
}

fn patch(text: &str, old: &Value, new: &Value) -> Option<String> {
    let root = Node::parse(text)?;
    let mut patch = Patch { text, splices: Vec::new() };
    patch.change_items(&root, &Plan::new(&root, old, new)?);
    patch.apply()
}

/// What becomes of the items of a map or a list.
struct Plan<'a> {
    /// For each written item, its old and its new value, or `None` if it goes.
    kept: Vec<Option<(&'a Value, &'a Value)>>,
    /// A map or a list of what is new.
    added: Value,
}

impl<'a> Plan<'a> {
    /// `None` where there is nothing to keep, so that the value is better written anew.
    fn new(node: &Node, old: &'a Value, new: &'a Value) -> Option<Self> {
        let plan = match (old, new) {
            (Value::Mapping(old), Value::Mapping(new)) => Self::for_map(old, new),
            (Value::Sequence(old), Value::Sequence(new)) => Self::for_list(old, new),
            _ => return None,
        };
        // An alias has no items of its own.
        let is_written_here = plan.kept.len() == node.items.len();
        (is_written_here && plan.kept.iter().any(Option::is_some)).then_some(plan)
    }

    fn for_map(old: &'a Mapping, new: &'a Mapping) -> Self {
        let kept = old.iter().map(|(key, value)| Some((value, new.get(key)?))).collect();
        let mut added = new.clone();
        added.retain(|key, _| !old.contains_key(key));
        Self { kept, added: added.into() }
    }

    fn for_list(old: &'a [Value], new: &'a [Value]) -> Self {
        let mut rest = new.iter().peekable();
        let kept = old.iter().map(|value| Some((value, rest.next_if_eq(&value)?))).collect();
        Self { kept, added: rest.cloned().collect() }
    }
}

struct Patch<'a> {
    text: &'a str,
    /// What goes in the place of each range of the text.
    splices: Vec<(Range<usize>, String)>,
}

impl Patch<'_> {
    fn change_items(&mut self, node: &Node, plan: &Plan) {
        for (item, kept) in node.items.iter().zip(&plan.kept) {
            if let Some((old, new)) = kept
                && old != new
            {
                self.change_value(item, old, new, node.is_flow);
            }
        }
        if node.is_flow {
            self.add_and_remove_in_flow(node, plan);
        } else {
            self.add_and_remove_lines(node, plan);
        }
    }

    fn change_value(&mut self, entry: &Item, old: &Value, new: &Value, is_in_flow: bool) {
        if let Some(plan) = Plan::new(&entry.value, old, new) {
            return self.change_items(&entry.value, &plan);
        }
        let key_line_end = self.line_end(entry.after_key);
        let is_beside_key = entry.value.span.start < key_line_end;
        let was_inline = is_beside_key && !old.is_null() && !is_empty(old);
        let is_block = (new.is_mapping() || new.is_sequence()) && !is_empty(new) && !is_in_flow && !was_inline;

        let inline = if is_block || new.is_null() { String::new() } else { format!(" {}", flow(new)) };
        let lines = if is_block { block(new, self.indent(entry.span.start) + 2) } else { String::new() };
        if is_beside_key || is_in_flow {
            let next_line = self.line_end(entry.span.end);
            self.splices.push((entry.after_key..entry.span.end, inline));
            if is_block {
                self.splices.push((next_line..next_line, lines));
            }
        } else {
            self.splices.push((entry.after_key..entry.after_key, inline));
            self.splices.push((self.whole_lines(&entry.value.span), lines));
        }
    }

    fn add_and_remove_lines(&mut self, node: &Node, plan: &Plan) {
        for (item, kept) in node.items.iter().zip(&plan.kept) {
            if kept.is_none() {
                self.splices.push((self.whole_lines(&item.span), String::new()));
            }
        }
        if !is_empty(&plan.added) {
            let end = self.line_end(node.span.end);
            self.splices.push((end..end, block(&plan.added, self.indent(node.span.start))));
        }
    }

    fn add_and_remove_in_flow(&mut self, node: &Node, plan: &Plan) {
        let last_kept = plan.kept.iter().rposition(Option::is_some).expect("a plan keeps an item");
        for (index, item) in node.items.iter().enumerate() {
            if index == last_kept && !is_empty(&plan.added) {
                self.splices.push((item.span.end..item.span.end, format!(", {}", flow_items(&plan.added))));
            }
            if plan.kept[index].is_some() {
                continue;
            }
            // An item takes the comma after it along. The last ones take the comma before them, if it is on their line.
            let before = self.text[..item.span.start].trim_end_matches(' ').strip_suffix(',');
            let after = self.text[item.span.end..].trim_start_matches(' ').strip_prefix(',');
            let removed = match (before, after) {
                (Some(before), _) if index > last_kept => before.len()..item.span.end,
                (_, Some(after)) => item.span.start..self.text.len() - after.trim_start_matches(' ').len(),
                _ => item.span.clone(),
            };
            self.splices.push((removed, String::new()));
        }
    }

    /// `None` if two splices overlap.
    fn apply(mut self) -> Option<String> {
        // The sort is stable, so what is added to an inner map stays before what is added to the outer one.
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        let mut patched = String::new();
        let mut copied = 0;
        for (range, replacement) in self.splices {
            patched += self.text.get(copied..range.start)?;
            patched += &replacement;
            copied = range.end;
        }
        Some(patched + &self.text[copied..])
    }

    fn whole_lines(&self, span: &Range<usize>) -> Range<usize> {
        line_start(self.text, span.start)..self.line_end(span.end)
    }

    /// The byte after the line's newline.
    fn line_end(&self, offset: usize) -> usize {
        self.text[offset..].find('\n').map_or(self.text.len(), |newline| offset + newline + 1)
    }

    fn indent(&self, offset: usize) -> usize {
        self.text[line_start(self.text, offset)..].bytes().take_while(|byte| *byte == b' ').count()
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_mapping().is_some_and(Mapping::is_empty) || value.as_sequence().is_some_and(Vec::is_empty)
}

fn block(value: &Value, indent: usize) -> String {
    let written = serde_yaml::to_string(value).expect("the value came from YAML");
    written.lines().map(|line| format!("{:indent$}{line}\n", "")).collect()
}

fn flow(value: &Value) -> String {
    let is_plain = |text: &str| {
        text.chars().all(|character| character.is_ascii_alphanumeric() || "._-/".contains(character))
            && serde_yaml::from_str::<Value>(text).is_ok_and(|read| read == *value)
    };
    match value {
        Value::Mapping(_) => format!("{{{}}}", flow_items(value)),
        Value::Sequence(_) => format!("[{}]", flow_items(value)),
        Value::String(text) if is_plain(text) => text.clone(),
        // JSON's scalars are YAML's too.
        _ => serde_json::to_string(value).expect("a scalar is JSON"),
    }
}

fn flow_items(collection: &Value) -> String {
    let entries = collection.as_mapping().into_iter().flatten();
    let mut items: Vec<String> = entries.map(|(key, value)| format!("{}: {}", flow(key), flow(value))).collect();
    items.extend(collection.as_sequence().into_iter().flatten().map(flow));
    items.join(", ")
}

/// Each comment on a line of its own.
fn comments_of(text: &str) -> String {
    let mut comments = String::new();
    for line in text.lines() {
        if let Some((_, comment)) = format!(" {line}").replace('\t', " ").split_once(" #") {
            comments += &format!("#{comment}\n");
        }
    }
    comments
}
