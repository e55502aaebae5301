//! What git asks of a server, read from its packet lines. HTTPS and SSH share it.

use garita_policy::text;
use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use crate::object::is_object_id;

/// The start of a push.
pub enum Push {
    /// The commands have not all arrived yet.
    Incomplete,
    Malformed,
    Commands {
        /// One fact a line. It is empty where nothing is pushed.
        lines: Vec<String>,
        /// Where the pack begins.
        length: usize,
    },
}

/// Whether the body is a whole request of `git-upload-pack`, and nothing more.
pub fn is_fetch(mut body: &[u8]) -> bool {
    const OPENINGS: [&[u8]; 5] =
        [b"want ", b"command=ls-refs", b"command=fetch", b"command=object-info", b"command=bundle-uri"];
    match next_line(&mut body) {
        Ok(PacketLineRef::Data(first)) if OPENINGS.iter().any(|opening| first.starts_with(opening)) => {}
        Ok(PacketLineRef::Flush) => return body.is_empty(),
        _ => return false,
    }
    while !body.is_empty() {
        if next_line(&mut body).is_err() {
            return false;
        }
    }
    true
}

pub fn read_push(body: &[u8]) -> Push {
    let mut rest = body;
    let mut lines = Vec::new();
    let commands = match section(&mut rest) {
        Ok(commands) => commands,
        Err(push) => return push,
    };
    let mut has_options = false;
    for command in &commands {
        let (command, capabilities) = command.split_once('\0').unwrap_or((command, ""));
        // As git reads it: after any white space, and with or without a value.
        has_options |= capabilities.split_whitespace().any(|word| word.split('=').next() == Some("push-options"));
        lines.push(describe(command));
    }
    if has_options {
        match section(&mut rest) {
            Ok(options) => lines.extend(options.iter().map(|option| format!("push option: {option}"))),
            Err(push) => return push,
        }
    }
    Push::Commands { lines, length: body.len() - rest.len() }
}

/// A card's lines for a push. `pack_bytes` is unknown where the pack follows the approval.
pub fn push_detail(repository: &str, lines: Vec<String>, pack_bytes: Option<u64>) -> Vec<String> {
    let pack = pack_bytes.filter(|bytes| *bytes > 0).map(|bytes| format!(" ({} of objects)", text::size(bytes)));
    [vec![format!("git push to {repository}{}", pack.unwrap_or_default())], lines].concat()
}

/// A line that is no plain command, such as a part of a signed push, is shown as it is.
fn describe(command: &str) -> String {
    let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
    match command.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [old, new, name] if is_object_id(old) && is_object_id(new) => match (is_zero(old), is_zero(new)) {
            (_, true) => format!("DELETE {name} (was {})", &old[..12]),
            (true, false) => format!("create {name} at {}", &new[..12]),
            (false, false) => format!("update {name} {} → {}", &old[..12], &new[..12]),
        },
        _ => command.into(),
    }
}

/// The lines up to the next flush packet.
fn section(rest: &mut &[u8]) -> Result<Vec<String>, Push> {
    let mut lines = Vec::new();
    loop {
        match next_line(rest)? {
            PacketLineRef::Data(line) => {
                lines.push(String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)).into())
            }
            PacketLineRef::Flush => return Ok(lines),
            _ => return Err(Push::Malformed),
        }
    }
}

fn next_line<'a>(rest: &mut &'a [u8]) -> Result<PacketLineRef<'a>, Push> {
    match streaming(rest).map_err(|_| Push::Malformed)? {
        Stream::Complete { line, bytes_consumed } => {
            *rest = &rest[bytes_consumed..];
            Ok(line)
        }
        Stream::Incomplete { .. } => Err(Push::Incomplete),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn push_options_are_shown_under_each_spelling_that_git_takes() {
        let packet = |line: &str| format!("{:04x}{line}", line.len() + 4);
        for capabilities in [" push-options", "a\tpush-options=1 b"] {
            let body = packet(&format!("command\0{capabilities}")) + "0000" + &packet("ci.skip") + "0000";
            let Push::Commands { lines, .. } = read_push(body.as_bytes()) else { panic!("it is a push") };
            assert_eq!(lines, ["command", "push option: ci.skip"]);
        }
    }
}
