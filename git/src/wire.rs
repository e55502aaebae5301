//! What git asks of a server, read from its packet lines. HTTPS and SSH share it.

use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use crate::object::is_object_id;
use crate::rejection::ExpectedReport;

/// The media type of a push over HTTP.
pub const PUSH_TYPE: &str = "application/x-git-receive-pack-request";

/// The start of a push.
pub enum Push {
    /// The commands have not all arrived yet.
    Incomplete,
    Malformed,
    Commands(Commands),
}

#[derive(Default)]
pub struct Commands {
    pub(crate) refs: Vec<RefCommand>,
    /// Every other line that asks for something, as a card shows it.
    pub(crate) extras: Vec<String>,
    pub(crate) is_signed: bool,
    /// Absent if the client asks for none, and so takes any reply with the status 200 for a success.
    pub expected_report: Option<ExpectedReport>,
    /// Where the pack begins.
    pub length: usize,
}

/// An id is absent where the ref does not exist.
pub(crate) struct RefCommand {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Commands {
    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.extras.is_empty()
    }

    /// git sends none if it only deletes.
    pub fn has_pack(&self) -> bool {
        self.refs.iter().any(|command| command.new.is_some())
    }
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
    match read_commands(body) {
        Ok(commands) => Push::Commands(commands),
        Err(push) => push,
    }
}

fn read_commands(body: &[u8]) -> Result<Commands, Push> {
    let mut rest = body;
    let mut commands = Commands::default();
    let mut has_options = false;
    let mut wants_report = false;
    let mut report = ExpectedReport::default();
    for line in section(&mut rest)? {
        let (line, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
        // As git reads it: after any white space, and with or without a value.
        let asks_for = |name| capabilities.split_whitespace().any(|word| word.split('=').next() == Some(name));
        has_options |= asks_for("push-options");
        wants_report |= asks_for("report-status") || asks_for("report-status-v2");
        report.has_side_band |= asks_for("side-band-64k") || asks_for("side-band");
        // The server joins a certificate's packets before it reads them, so they need not mean what each seems to.
        commands.is_signed |= line == "push-cert";
        let command = ref_command(line);
        report.ref_names.extend(command.as_ref().map(|command| command.name.clone()));
        match command {
            Some(command) if !commands.is_signed => commands.refs.push(command),
            // A shallow clone says where its history ends.
            _ if !commands.is_signed && line.strip_prefix("shallow ").is_some_and(is_object_id) => {}
            _ => commands.extras.push(format!("│ {line}")),
        }
    }
    if has_options {
        commands.extras.extend(section(&mut rest)?.iter().map(|option| format!("push option: {option}")));
    }
    commands.expected_report = (wants_report && !report.ref_names.is_empty()).then_some(report);
    commands.length = body.len() - rest.len();
    Ok(commands)
}

fn ref_command(line: &str) -> Option<RefCommand> {
    let [old, new, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
    let existing = |id: &str| id.bytes().any(|byte| byte != b'0').then(|| id.to_ascii_lowercase());
    // No ref's name has a space, and one that did could pass for Garita's own words.
    let is_command = is_object_id(old) && is_object_id(new) && !name.contains(char::is_whitespace);
    is_command.then(|| RefCommand { name: name.into(), old: existing(old), new: existing(new) })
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
            let Push::Commands(commands) = read_push(body.as_bytes()) else { panic!("it is a push") };
            assert_eq!(commands.extras, ["│ command", "push option: ci.skip"]);
        }
    }
}
