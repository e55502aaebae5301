//! JSON as one line for each field, in the order sent and with repeated keys kept.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::summary::{MAX_SHOWN_BYTES, Summary, not_shown};

/// Deeper than this, the rest of a value is shown as it was written.
const MAX_DEPTH: usize = 12;
/// From this length, base64 is an attachment that nobody could read anyway.
const ATTACHMENT_BYTES: usize = 256;

pub(super) fn summary(text: &str) -> Option<Summary> {
    let lines = fields("", serde_json::from_str(text).ok()?)?;
    Some(match npm_publish(&lines) {
        Some(headline) => Summary::of_publish(headline, lines),
        None => Summary::of_kind("JSON", text.len() as u64, lines),
    })
}

/// `None` where there is more than a card can carry.
pub(super) fn fields(name: &str, value: &RawValue) -> Option<Vec<String>> {
    let mut lines = Vec::new();
    let mut room = MAX_SHOWN_BYTES;
    add_lines(name, value, 0, &mut lines, &mut room)?;
    Some(lines)
}

fn add_lines(name: &str, value: &RawValue, depth: usize, lines: &mut Vec<String>, room: &mut usize) -> Option<()> {
    let raw = value.get();
    let children: Vec<(String, &RawValue)> = match raw.as_bytes()[0] {
        b'{' if depth < MAX_DEPTH => serde_json::from_str::<Members>(raw).ok()?.0,
        // A list of plain values reads best on one line.
        b'[' if depth < MAX_DEPTH && (raw.len() > 120 || raw.contains(['{', '\n'])) && raw.len() <= MAX_SHOWN_BYTES => {
            let items = serde_json::from_str::<Vec<&RawValue>>(raw).ok()?;
            items.into_iter().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect()
        }
        _ => Vec::new(),
    };
    if children.is_empty() {
        let line = format!("{}: {}", if name.is_empty() { "value" } else { name }, shown(raw));
        *room = room.checked_sub(line.len())?;
        lines.push(line);
    }
    for (key, child) in children {
        let dot = if name.is_empty() || key.starts_with('[') { "" } else { "." };
        add_lines(&format!("{name}{dot}{key}"), child, depth + 1, lines, room)?;
    }
    Some(())
}

/// A string keeps its quotes and loses its escapes, so that `"\u0072m"` reads as what it is.
fn shown(raw: &str) -> String {
    let Ok(text) = serde_json::from_str::<String>(raw) else { return raw.into() };
    let is_base64 = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    if (is_base64 && text.len() > ATTACHMENT_BYTES) || text.len() > MAX_SHOWN_BYTES / 2 {
        return not_shown("content", text.len() as u64, &Sha256::digest(&text));
    }
    serde_json::to_string(&text).unwrap_or(text)
}

/// The headline, if the lines are those of an npm publish.
fn npm_publish(lines: &[String]) -> Option<String> {
    let values = |is_wanted: fn(&str) -> bool| {
        let fields = lines.iter().filter_map(|line| line.split_once(": "));
        fields
            .filter(|(name, _)| is_wanted(name))
            .map(|(_, value)| value.trim_matches('"'))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let versions = values(|name| name.starts_with("versions.") && name.ends_with(".version"));
    let is_publish = !versions.is_empty() && lines.iter().any(|line| line.starts_with("_attachments."));
    is_publish.then(|| format!("Publish the npm package {} {versions}", values(|name| name == "name")))
}

/// An object's members, in order and with repeated keys.
pub(super) struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if self.0.len() > MAX_SHOWN_BYTES / 4 {
                return Err(serde::de::Error::custom("it has more fields than a card can carry"));
            }
            // A key that could pass for a path or for a whole line is quoted.
            let is_plain = !key.is_empty() && !key.contains([':', ' ', '[', '"']);
            self.0.push((if is_plain { key } else { format!("{key:?}") }, value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_keys_exact_numbers_and_escaped_text_are_all_shown() {
        let body = r#"{"to":"a","n":1.10000000000000000001,"to":"\u0062","x":{"y":[{"z":null}],"e":{}},"a: b":[1,2]}"#;
        let expected =
            ["to: \"a\"", "n: 1.10000000000000000001", "to: \"b\"", "x.y[0].z: null", "x.e: {}", "\"a: b\": [1,2]"];
        assert_eq!(summary(body).unwrap().lines[1..], expected);
    }
}
