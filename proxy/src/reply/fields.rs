//! Masks the fields of a JSON reply that a preset names, as the reply streams and without changing its length.
//!
//! Every string in such a field's value is masked. So is a long key in it, since some services key a map by a secret.

use bytes::Bytes;

use crate::message::json::{JsonScanner, Token, TooDeep};

const MASK: u8 = b'*';
const MIN_MASKED_KEY_BYTES: usize = 24;

pub(crate) struct FieldMasker {
    names: Vec<&'static str>,
    scanner: JsonScanner,
    /// While a named field's value passes, the depth of the object that has the field.
    masked_depth: Option<usize>,
    /// The start of a key inside that value, until it is known to be long or short.
    withheld_key: Vec<u8>,
    /// How much of such a key has come.
    key_length: usize,
}

impl FieldMasker {
    pub fn new(names: Vec<&'static str>) -> Self {
        Self { names, scanner: JsonScanner::default(), masked_depth: None, withheld_key: Vec::new(), key_length: 0 }
    }

    /// Takes the next piece, and gives what may go on. After the last, nothing is withheld.
    pub fn push(&mut self, piece: &[u8], is_last: bool) -> Result<Bytes, TooDeep> {
        let mut output = std::mem::take(&mut self.withheld_key);
        let mut start = output.len();
        output.extend_from_slice(piece);
        while start < output.len() {
            let (token, length) = self.scanner.next(&output[start..])?;
            let end = start + length;
            self.follow(token);
            match token {
                Token::ValueText if self.masked_depth.is_some() => output[start..end].fill(MASK),
                Token::KeyText if self.masked_depth.is_some() => {
                    self.key_length += length;
                    if self.key_length >= MIN_MASKED_KEY_BYTES {
                        output[end.saturating_sub(self.key_length)..end].fill(MASK);
                    }
                }
                _ => self.key_length = 0,
            }
            start = end;
        }
        if !is_last && self.key_length < MIN_MASKED_KEY_BYTES {
            self.withheld_key = output.split_off(output.len().saturating_sub(self.key_length));
        }
        Ok(output.into())
    }

    /// Masking begins after a named key, and ends with its object or at that object's next key.
    fn follow(&mut self, token: Token) {
        let depth = self.scanner.depth();
        if let Some(masked_depth) = self.masked_depth {
            let is_next_key = depth == masked_depth && matches!(token, Token::KeyText | Token::KeyEnd);
            if depth < masked_depth || is_next_key {
                self.masked_depth = None;
            }
        } else if token == Token::KeyEnd && self.scanner.key_is_in(&self.names) {
            self.masked_depth = Some(depth);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_field_and_nothing_else_is_masked_under_every_chunking() {
        let cases = [
            (r#"{"token":"abc","name":"x"}"#, r#"{"token":"***","name":"x"}"#),
            (r#"[{"a": {"token" : "a\"b\\"}, "b": "c"}]"#, r#"[{"a": {"token" : "******"}, "b": "c"}]"#),
            (r#"{"\u0074oken":"abc"}"#, r#"{"\u0074oken":"***"}"#),
            (r#"{"token":null,"":"x","token":"y"}"#, r#"{"token":null,"":"x","token":"*"}"#),
            (r#"{"token":["a",{"url":"b","n":1},{}],"c":"d"}"#, r#"{"token":["*",{"url":"*","n":1},{}],"c":"d"}"#),
            (r#"[{"token":"a"},"b"]"#, r#"[{"token":"*"},"b"]"#),
            (
                r#"{"token":{"abcdefghijklmnopqrstuvwx":{"abcdefghijklmnopqrstuvw":"y"}}}"#,
                r#"{"token":{"************************":{"abcdefghijklmnopqrstuvw":"*"}}}"#,
            ),
            ("{\"token\":\"a\"}\n{\"token\":\"b\"}\n", "{\"token\":\"*\"}\n{\"token\":\"*\"}\n"),
            (r#"{"token":{"cut"#, r#"{"token":{"cut"#),
        ];
        let unchanged = [
            r#"{"a":"token","b":"c"}"#,
            r#"["token","b"]"#,
            r#"{"tokens":"a","my_token":"b"}"#,
            r#"{"a":"{\"token\":\"b\"}"}"#,
            "<p>no \"JSON}</p>",
        ];
        for (sent, expected) in cases.into_iter().chain(unchanged.map(|text| (text, text))) {
            for size in 1..=sent.len() {
                let mut masker = FieldMasker::new(vec!["token"]);
                let mut got = Vec::new();
                for piece in sent.as_bytes().chunks(size) {
                    got.extend(masker.push(piece, false).unwrap());
                }
                got.extend(masker.push(&[], true).unwrap());
                assert_eq!(String::from_utf8(got).unwrap(), expected, "in pieces of {size}");
            }
        }
    }

    #[test]
    fn endless_nesting_is_an_error() {
        assert!(FieldMasker::new(vec!["token"]).push(&[b'['; 100_000], false).is_err());
    }
}
