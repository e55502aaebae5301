//! Reads secrets and text from files and from standard input, each up to a limit.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use garita_admin::protocol::Private;
use garita_policy::{Secret, text};
use rustix::termios::{self, QueueSelector};
use zeroize::Zeroizing;

use super::prompt::ask_hidden;

/// More than a secret may have, so that one which is too long is refused and not silently cut.
const MAX_SECRET_INPUT: usize = 2 * Secret::MAX_BYTES;
/// How long a terminal may take to deliver the whole of a paste.
const PASTE_DURATION: Duration = Duration::from_millis(200);

/// The file's first line that is not blank.
pub fn read_passphrase_file(file: &Path) -> Result<Private> {
    garita_sandbox::forbid_inspection()?;
    let content = Zeroizing::new(read_text(file, Secret::MAX_BYTES)?);
    let line = content
        .trim_start_matches(text::BOM)
        .lines()
        .find(|line| !line.trim().is_empty())
        .with_context(|| format!("{} holds no passphrase", file.display()))?;
    Ok(line.as_bytes().to_vec().into())
}

/// A secret from a hidden prompt, or from standard input where that is no terminal.
pub fn read_secret(description: &str) -> Result<Private> {
    garita_sandbox::forbid_inspection()?;
    let input = if io::stdin().is_terminal() { read_pasted_secret(description)? } else { read_piped_secret()? };
    let secret = Secret::from_input(&input).map_err(anyhow::Error::msg)?;
    Ok(secret.expose().to_vec().into())
}

fn read_pasted_secret(description: &str) -> Result<Private> {
    let line = ask_hidden(&format!("Paste {description} (it stays hidden): "))?;
    let has_more_lines = line.starts_with(b"-----BEGIN") || line.trim_ascii() == b"{";
    if has_more_lines {
        // Discard the rest of the paste, which the shell would otherwise run and keep in its history.
        std::thread::sleep(PASTE_DURATION);
        termios::tcflush(io::stdin(), QueueSelector::IFlush)?;
        bail!("this secret has several lines; give it as a file, with `< FILE` after the command");
    }
    Ok(line)
}

fn read_piped_secret() -> Result<Private> {
    // The buffer never has to grow, which would leave a copy of the secret unwiped.
    let mut input = Private::new(Vec::with_capacity(MAX_SECRET_INPUT + 1));
    io::stdin().take(MAX_SECRET_INPUT as u64).read_to_end(&mut input).context("cannot read standard input")?;
    Ok(input)
}

/// A file as text. One that is larger than `limit` bytes is refused before it is read whole.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {} KiB", path.display(), limit / 1024);
    match String::from_utf8(bytes) {
        // NUL bytes are the sign of UTF-16.
        Ok(text) if !text.contains('\0') => Ok(text),
        _ => bail!("{} is not UTF-8 text; save it as UTF-8", path.display()),
    }
}
