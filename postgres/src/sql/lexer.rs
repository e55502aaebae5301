//! Splits SQL into tokens where the server's lexer does, given that `standard_conforming_strings` is on.

use memchr::memmem;

/// The server cuts longer names off.
pub const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A keyword or a name.
    Word,
    QuotedName,
    /// `U&"…"`, whose escapes are not read.
    EscapedName,
    String,
    Number,
    Parameter,
    /// One character of punctuation or of an operator.
    Symbol,
    /// A string, name or comment that the text ends in.
    Unterminated,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// Where it begins in the SQL.
    pub start: u32,
}

impl<'a> Token<'a> {
    /// Whether it is this keyword, which is given in lower case, or this symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::QuotedName)
    }

    /// The name that the server would look up.
    pub fn name(&self) -> Option<String> {
        let mut name = match self.kind {
            Kind::Word => self.text.to_ascii_lowercase(),
            Kind::QuotedName => self.text[1..self.text.len() - 1].replace("\"\"", "\""),
            _ => return None,
        };
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        Some(name)
    }

    /// The value of a string in plain quotes that holds no further quote.
    pub fn plain_string(&self) -> Option<&'a str> {
        let value = self.text.strip_prefix('\'')?.strip_suffix('\'')?;
        (self.kind == Kind::String && !value.contains('\'')).then_some(value)
    }

    pub fn end(&self) -> usize {
        self.start as usize + self.text.len()
    }
}

pub struct Lexer<'a> {
    sql: &'a str,
    position: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self { sql, position: 0 }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let start = self.position;
            let rest = &self.sql.as_bytes()[start..];
            let (kind, length) = match rest {
                [] => return None,
                [first, ..] if is_space(*first) => (None, Some(1)),
                [b'-', b'-', ..] => (None, Some(line_length(rest))),
                [b'/', b'*', ..] => (None, comment_length(rest)),
                _ => {
                    let (kind, length) = token_at(rest);
                    (Some(kind), length)
                }
            };
            self.position += length.unwrap_or(rest.len());
            if let Some(kind) = if length.is_some() { kind } else { Some(Kind::Unterminated) } {
                return Some(Token { kind, text: &self.sql[start..self.position], start: start as u32 });
            }
        }
    }
}

/// The length is `None` where the token does not end.
fn token_at(rest: &[u8]) -> (Kind, Option<usize>) {
    match rest {
        [b'\'', ..] => (Kind::String, string_end(rest, 1, false)),
        [b'e' | b'E', b'\'', ..] => (Kind::String, string_end(rest, 2, true)),
        [b'"', ..] => (Kind::QuotedName, quoted_name_end(rest, 1)),
        [b'u' | b'U', b'&', b'"', ..] => (Kind::EscapedName, quoted_name_end(rest, 3)),
        [b'$', b'0'..=b'9', ..] => (Kind::Parameter, Some(run_end(rest, 1, |byte| byte.is_ascii_digit()))),
        [b'$', ..] => dollar_string(rest),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, Some(number_length(rest))),
        [first, ..] if begins_word(*first) => {
            (Kind::Word, Some(run_end(rest, 1, |byte| continues_tag(byte) || byte == b'$')))
        }
        _ => (Kind::Symbol, Some(1)),
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c)
}

fn begins_word(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn continues_tag(byte: u8) -> bool {
    begins_word(byte) || byte.is_ascii_digit()
}

fn run_end(rest: &[u8], start: usize, belongs: impl Fn(u8) -> bool) -> usize {
    start + rest[start..].iter().take_while(|byte| belongs(**byte)).count()
}

fn line_length(rest: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())
}

/// Comments nest.
fn comment_length(rest: &[u8]) -> Option<usize> {
    let mut depth = 1_usize;
    let mut position = 2;
    while depth > 0 {
        match rest.get(position..position + 2)? {
            b"/*" => depth += 1,
            b"*/" => depth -= 1,
            _ => {
                position += 1;
                continue;
            }
        }
        position += 2;
    }
    Some(position)
}

fn string_end(rest: &[u8], mut position: usize, has_escapes: bool) -> Option<usize> {
    loop {
        position += memchr::memchr2(b'\'', b'\\', rest.get(position..)?)?;
        if rest[position] == b'\\' {
            position += if has_escapes { 2 } else { 1 };
        } else if rest.get(position + 1) == Some(&b'\'') {
            position += 2;
        } else if let Some(next_part) = continuation(rest, position + 1) {
            position = next_part;
        } else {
            return Some(position + 1);
        }
    }
}

/// A string goes on, with the same kind of escapes, if a line break and another quote follow it.
fn continuation(rest: &[u8], mut position: usize) -> Option<usize> {
    let mut has_line_break = false;
    loop {
        match &rest[position..] {
            [b'\'', ..] if has_line_break => return Some(position + 1),
            [b'-', b'-', ..] => position += line_length(&rest[position..]),
            [byte, ..] if is_space(*byte) => {
                has_line_break |= matches!(byte, b'\n' | b'\r');
                position += 1;
            }
            _ => return None,
        }
    }
}

fn quoted_name_end(rest: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += memchr::memchr(b'"', &rest[position..])? + 1;
        if rest.get(position) != Some(&b'"') {
            return Some(position);
        }
        position += 1;
    }
}

fn dollar_string(rest: &[u8]) -> (Kind, Option<usize>) {
    let tag_end = run_end(rest, 1, continues_tag);
    if rest.get(tag_end) != Some(&b'$') {
        return (Kind::Symbol, Some(1));
    }
    let (delimiter, body) = rest.split_at(tag_end + 1);
    (Kind::String, memmem::find(body, delimiter).map(|length| length + 2 * delimiter.len()))
}

fn number_length(rest: &[u8]) -> usize {
    let digits_end = |start| run_end(rest, start, |byte| byte.is_ascii_digit());
    let mut end = digits_end(0);
    if rest.get(end) == Some(&b'.') {
        end = digits_end(end + 1);
    }
    match rest[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_end(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_end(end + 2),
        _ => end,
    }
}
