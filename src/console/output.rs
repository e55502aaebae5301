//! Messages, tables and JSON. Text that may come from an agent is made harmless before it reaches a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use garita_policy::text;
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

const ERASE_LINE: &str = "\r\x1b[K";

/// Prints a line on standard output, in colour only where that is wanted. Unlike `println!`, it returns a failure.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        writeln!(anstream::stdout(), $($argument)*)
    }};
}
pub(crate) use say;

/// Prints one line on standard error. The message may hold an agent's text.
pub fn tell(message: impl Display) {
    let _ = try_tell(message);
}

/// The same, for a caller that must know whether the message could be written.
pub fn try_tell(message: impl Display) -> io::Result<()> {
    // A full-screen program may have turned the terminal's own carriage returns off.
    let line_end = if io::stderr().is_terminal() { "\r\n" } else { "\n" };
    let line = format!("garita: {}{line_end}", text::visible(&message.to_string()));
    io::stderr().write_all(line.as_bytes())
}

/// Runs long work. At a terminal, it shows the label and the seconds that have passed meanwhile.
pub fn working<T>(label: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        // The sender is dropped when this closure ends, which stops the thread.
        let (_sender, receiver) = mpsc::channel();
        scope.spawn(move || show_elapsed_time(label, &receiver));
        work()
    })
}

fn show_elapsed_time(label: &str, done: &Receiver<()>) {
    let mut seconds = 0;
    while done.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
        seconds += 1;
        let _ = write!(io::stderr(), "\r{label}… {seconds} s");
    }
    if seconds > 0 {
        let _ = write!(io::stderr(), "{ERASE_LINE}");
    }
}

/// Prints a value as one line of JSON.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    json_line(&mut io::stdout(), &serde_json::to_string(value)?)
}

/// Prints each value as one line of JSON.
pub fn json_lines(values: &[impl Serialize]) -> io::Result<()> {
    for value in values {
        json(value)?;
    }
    Ok(())
}

/// Writes JSON text with its bidi and C1 controls escaped. JSON allows them unescaped, but a terminal would obey them.
pub fn json_line(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut rest = json;
    while let Some((index, character)) = rest.char_indices().find(|(_, character)| text::is_hidden(*character)) {
        out.write_all(&rest.as_bytes()[..index])?;
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(out, "\\u{unit:04x}")?;
        }
        rest = &rest[index + character.len_utf8()..];
    }
    writeln!(out, "{rest}")
}

/// Prints rows in aligned columns, under a bold heading.
pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let heading = heading.map(String::from);
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| text::visible(&cell).into_owned())).collect();

    let mut widths = [0; N];
    for row in rows.iter().chain([&heading]) {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    say!("{BOLD}{}{BOLD:#}", align(&heading, &widths))?;
    for row in &rows {
        say!("{}", align(row, &widths))?;
    }
    Ok(())
}

fn align(row: &[String], widths: &[usize]) -> String {
    let cells: Vec<String> = row.iter().zip(widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
    cells.join("  ").trim_end().to_owned()
}

/// The text as one word for a POSIX shell.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
