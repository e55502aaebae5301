//! Questions at the terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};
use garita_admin::protocol::Private;
use garita_policy::{Secret, text};
use rustix::termios::OptionalActions;

use super::output::tell;
use super::raw_mode::{CTRL_C, RawMode};

/// The terminal, if a person can be asked at one.
pub fn terminal() -> Option<File> {
    if !io::stdin().is_terminal() && !io::stderr().is_terminal() {
        return None;
    }
    File::options().read(true).write(true).open("/dev/tty").ok()
}

pub fn ask(question: &str) -> Result<String> {
    let mut terminal = terminal().context("there is no terminal to ask at")?;
    write!(terminal, "{} ", text::visible(question))?;
    let mut answer = String::new();
    let length = BufReader::new(terminal).read_line(&mut answer)?;
    ensure!(length > 0, "no answer was given");
    Ok(answer.trim().to_owned())
}

pub fn confirm(question: &str) -> Result<bool> {
    let answer = ask(&format!("{question} [y/N]"))?.to_lowercase();
    Ok(answer == "y" || answer == "yes")
}

/// Asks for a line, and does not show what is typed.
pub fn ask_hidden(prompt: &str) -> Result<Private> {
    garita_sandbox::forbid_inspection()?;
    let terminal = terminal().context("there is no terminal to ask at")?;
    let line = read_hidden_line(&terminal, prompt).context("cannot read from the terminal")?;
    Ok(line.into_bytes().into())
}

/// Asks until the person has typed an acceptable passphrase twice, or has typed none.
pub fn ask_new_passphrase() -> Result<Private> {
    // To exit at the first mistake would hand the shell whatever is typed next, which is likely a passphrase.
    loop {
        let passphrase = ask_hidden("New passphrase: ")?;
        ensure!(!passphrase.is_empty(), "no passphrase was given");
        if let Err(error) = garita_gate::check_new_passphrase(&Secret::new(&passphrase)) {
            tell(error);
            continue;
        }
        if ask_hidden("Again: ")? == passphrase {
            return Ok(passphrase);
        }
        tell("the two passphrases differ");
    }
}

/// rpassword does the line editing only. Its own prompt appears before the echo is off, so a fast answer would show.
fn read_hidden_line(mut terminal: &File, prompt: &str) -> io::Result<String> {
    let raw_mode = RawMode::enter(terminal, OptionalActions::Now)?;
    terminal.write_all(prompt.as_bytes())?;
    let mut input = HiddenInput { terminal, raw_mode };
    let config = rpassword::ConfigBuilder::new().input_reader(&mut input).output_discard().build();
    let line = rpassword::read_password_with_config(config)?;
    writeln!(terminal)?;
    Ok(line)
}

struct HiddenInput<'a> {
    terminal: &'a File,
    raw_mode: RawMode,
}

impl Read for HiddenInput<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.terminal.read(buffer)?;
        // rpassword answers Ctrl-C by raising SIGINT, which ends the process without running destructors.
        if buffer[..length].contains(&CTRL_C) {
            self.raw_mode.restore();
        }
        Ok(length)
    }
}
