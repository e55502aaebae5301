//! Follows the structure of JSON that comes in pieces, in constant memory. It does not check that the JSON is valid.

/// Far beyond what any JSON library reads.
const MAX_DEPTH: usize = 1 << 16;
/// More than any key that is looked for takes, even with each character escaped.
const MAX_KEY_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("its JSON is nested too deeply")]
pub(crate) struct TooDeep;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Token {
    /// Some of what stands between a key's quotes.
    KeyText,
    /// A key's closing quote.
    KeyEnd,
    /// Some of what stands between the quotes of any other string.
    ValueText,
    Other,
}

#[derive(Default)]
pub(crate) struct JsonScanner {
    containers: Vec<Container>,
    position: Position,
    /// The last byte was a backslash that begins an escape.
    is_in_escape: bool,
    /// The start of the latest key, as it is written.
    key: Vec<u8>,
}

#[derive(PartialEq)]
enum Container {
    Object,
    Array,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    BeforeKey,
    InKey,
    #[default]
    OutsideStrings,
    InValue,
}

impl JsonScanner {
    /// Reads one token from the start of `input`, which must not be empty. Also gives the token's length.
    pub fn next(&mut self, input: &[u8]) -> Result<(Token, usize), TooDeep> {
        if matches!(self.position, Position::BeforeKey | Position::OutsideStrings) {
            let is_punctuation = |byte: &u8| matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b',');
            let Some(index) = input.iter().position(is_punctuation) else { return Ok((Token::Other, input.len())) };
            self.read_punctuation(input[index])?;
            return Ok((Token::Other, index + 1));
        }
        let is_key = self.position == Position::InKey;
        let length = self.length_of_text(input);
        if length == 0 {
            self.position = Position::OutsideStrings;
            return Ok((if is_key { Token::KeyEnd } else { Token::Other }, 1));
        }
        if !is_key {
            return Ok((Token::ValueText, length));
        }
        self.key.extend_from_slice(&input[..length.min(MAX_KEY_BYTES - self.key.len())]);
        Ok((Token::KeyText, length))
    }

    /// How many objects and arrays are open.
    pub fn depth(&self) -> usize {
        self.containers.len()
    }

    /// Whether the key that has just ended is one of these, however it is escaped.
    pub fn key_is_in(&self, names: &[&str]) -> bool {
        if !self.key.contains(&b'\\') {
            return names.iter().any(|name| name.as_bytes() == self.key);
        }
        let quoted = [b"\"", &self.key[..], b"\""].concat();
        serde_json::from_slice::<String>(&quoted).is_ok_and(|key| names.contains(&key.as_str()))
    }

    fn read_punctuation(&mut self, byte: u8) -> Result<(), TooDeep> {
        match byte {
            b'"' if self.position == Position::BeforeKey => {
                self.position = Position::InKey;
                self.key.clear();
            }
            b'"' => self.position = Position::InValue,
            b'{' | b'[' if self.depth() == MAX_DEPTH => return Err(TooDeep),
            b'{' => {
                self.containers.push(Container::Object);
                self.position = Position::BeforeKey;
            }
            b'[' => self.containers.push(Container::Array),
            b'}' | b']' => {
                self.containers.pop();
                self.position = Position::OutsideStrings;
            }
            b',' if self.containers.last() == Some(&Container::Object) => self.position = Position::BeforeKey,
            _ => {}
        }
        Ok(())
    }

    /// How much of `input` comes before the string's closing quote.
    fn length_of_text(&mut self, input: &[u8]) -> usize {
        let mut length = 0;
        while length < input.len() {
            if self.is_in_escape {
                self.is_in_escape = false;
                length += 1;
            }
            let Some(offset) = memchr::memchr2(b'"', b'\\', &input[length..]) else { return input.len() };
            length += offset;
            if input[length] == b'"' {
                break;
            }
            self.is_in_escape = true;
            length += 1;
        }
        length
    }
}
