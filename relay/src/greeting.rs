//! The line with which a relay begins. It keeps its form in every version, so that a mismatch can be named.

use std::io::{self, Read};

const MARK: &str = "garita-relay ";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A shell's startup files may print before the relay does.
const MAX_BYTES_BEFORE: u64 = 64 << 10;

#[derive(Debug, PartialEq)]
pub enum GreetingError {
    /// The command's output ended, or went on too long, without one.
    Missing,
    /// The relay chose this text.
    OtherVersion(String),
}

pub fn greeting() -> String {
    format!("\n{MARK}{VERSION}\n")
}

/// Reads up to the end of the greeting, and not a byte further.
pub fn read_greeting(input: impl Read) -> Result<(), GreetingError> {
    let mut input = input.take(MAX_BYTES_BEFORE);
    loop {
        let line = read_line(&mut input).or(Err(GreetingError::Missing))?;
        match line.strip_prefix(MARK) {
            Some(VERSION) => return Ok(()),
            Some(other) => return Err(GreetingError::OtherVersion(other.into())),
            None => {}
        }
    }
}

fn read_line(input: &mut impl Read) -> io::Result<String> {
    let mut line = Vec::new();
    loop {
        let mut byte = [0];
        input.read_exact(&mut byte)?;
        if byte == *b"\n" {
            return Ok(String::from_utf8_lossy(&line).into_owned());
        }
        line.extend(byte);
    }
}
