//! Reads the fields of a JSON object that holds secrets, and leaves no copy of them that is not wiped.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use zeroize::Zeroizing;

pub type SecretText = Zeroizing<String>;

/// The values stay in the text that was parsed, which its owner wipes.
#[derive(Default)]
pub struct JsonFields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> JsonFields<'a> {
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().map(Self)
    }

    /// A field's value as it is written.
    pub fn raw(&self, name: &str) -> Option<&'a RawValue> {
        self.0.get(name).copied()
    }

    /// A field that is a string. serde_json would undo its escapes in a buffer that it does not wipe, so it is given
    /// only the escapes.
    pub fn text(&self, name: &str) -> Option<SecretText> {
        let mut rest = self.raw(name)?.get().strip_prefix('"')?.strip_suffix('"')?;
        let mut text = Zeroizing::new(String::with_capacity(rest.len()));
        while let Some(start) = rest.find('\\') {
            let end = start + length_of_escapes(&rest[start..]);
            text.push_str(&rest[..start]);
            text.push_str(&serde_json::from_str::<String>(&format!("\"{}\"", rest.get(start..end)?)).ok()?);
            rest = &rest[end..];
        }
        text.push_str(rest);
        Some(text)
    }

    /// The object as JSON, with one field set.
    pub fn with_field(mut self, name: &str, value: &'a RawValue) -> Zeroizing<Vec<u8>> {
        self.0.insert(name.to_owned(), value);
        // Enough for the longest escape of each byte of a key, since a buffer that grows leaves a copy behind.
        let capacity: usize = self.0.iter().map(|(key, value)| 6 * key.len() + value.get().len() + 5).sum();
        let mut json = Zeroizing::new(Vec::with_capacity(capacity));
        serde_json::to_writer(&mut *json, &self.0).expect("the fields are JSON already");
        json
    }
}

/// The length of the run of escapes that `text` begins with. A surrogate pair is two, and must be decoded together.
fn length_of_escapes(text: &str) -> usize {
    let mut length = 0;
    while let Some([b'\\', kind, ..]) = text.as_bytes().get(length..) {
        length += if *kind == b'u' { r"\u0000".len() } else { r"\n".len() };
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_reads_as_it_does_with_serde() {
        for string in [r#""""#, r#""plain é""#, r#""a\nb\\\"\/""#, r#""\ud83d\ude00\u003d=""#, r#""\\u0041\\""#] {
            let object = format!(r#"{{"key": {string}}}"#);
            let text = JsonFields::parse(object.as_bytes()).unwrap().text("key").unwrap();
            assert_eq!(*text, serde_json::from_str::<String>(string).unwrap());
        }
    }

    #[test]
    fn setting_a_field_keeps_the_others() {
        let fields = JsonFields::parse(br#"{"a": [1, 2], "b": "old"}"#).unwrap();
        let new = serde_json::from_str(r#""new""#).unwrap();
        assert_eq!(&**fields.with_field("b", new), br#"{"a":[1, 2],"b":"new"}"#);
    }
}
