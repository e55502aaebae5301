//! `audit verify`, `head`, `sessions` and `activity`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use garita_admin::protocol::Request;
use garita_audit::{ActivityRow, Checked, Filter, Head, SessionRow};
use garita_policy::text::visible;
use serde::de::DeserializeOwned;

use crate::cli::{ActivityOptions, Format};
use crate::client::Client;
use crate::console::{self, say};

const OUTPUT_BUFFER_BYTES: usize = 64 * 1024;

pub fn verify(client: &Client, folder: Option<PathBuf>, expected_head: Option<Head>) -> Result<ExitCode> {
    let mut folder = folder.unwrap_or_else(|| client.home.audit());
    // The person may have named a whole state folder.
    if folder.join("audit").is_dir() {
        folder.push("audit");
    }
    match console::working("Verifying", || garita_audit::verify(&folder, expected_head)) {
        Ok(verdict) => {
            say!("{verdict}")?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            // A closed pipe counts as success in `main`, so it must not be returned in place of this failure.
            let _ = say!("The log is NOT whole: {}.", visible(&error.to_string()));
            Ok(ExitCode::FAILURE)
        }
    }
}

pub fn head(client: &Client) -> Result<()> {
    let folder = client.home.audit();
    let head = garita_audit::head(&folder).with_context(|| format!("the log in {} has no head", folder.display()))?;
    say!("{head}")?;
    Ok(())
}

pub fn sessions(client: &Client, format: Format) -> Result<()> {
    let checked = print_rows(client, &Request::AuditSessions, format, session_line)?;
    if !checked.problems.is_empty() {
        console::tell(checked);
    }
    Ok(())
}

pub fn activity(client: &Client, options: ActivityOptions) -> Result<()> {
    let ActivityOptions { since, session, credential, host, writes, format } = options;
    let filter = Filter { since: since.map(|span| time_ago(span.0)), before: None, session, credential, host, writes };
    let is_filtered = filter != Filter::default();
    let checked = print_rows(client, &Request::AuditActivity(filter), format, activity_line)?;
    if is_filtered || !checked.problems.is_empty() {
        console::tell(checked);
    }
    Ok(())
}

/// As the log counts time, in milliseconds since 1970.
pub(super) fn time_ago(period: Duration) -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(period).as_millis() as u64
}

/// Prints each row as it arrives, since a log may be larger than memory.
fn print_rows<Row: DeserializeOwned>(
    client: &Client,
    request: &Request,
    format: Format,
    to_line: fn(Row) -> String,
) -> Result<Checked> {
    let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
    let checked = client.authenticate_or_recall()?.exchange(request, &[], |row| {
        if format.json {
            return console::json_line(&mut out, row.get());
        }
        let line = to_line(serde_json::from_str(row.get())?);
        writeln!(out, "{}", visible(line.trim_end()))
    })?;
    out.flush()?;
    Ok(checked)
}

fn session_line(row: SessionRow) -> String {
    let session = row.note.session.unwrap_or_default();
    let event = row.note.event.to_string();
    let caller = row.note.caller.map(|caller| format!("  [{caller}]")).unwrap_or_default();
    let warning = forgery_warning(row.could_be_forged);
    format!("{}  {session:11}  {event:18}  {}{caller}{warning}", row.time, row.note.detail)
}

fn activity_line(row: ActivityRow) -> String {
    let mut remarks = Vec::new();
    if let Some(credential) = row.credential {
        remarks.push(format!("with {credential}"));
    }
    for fingerprint in row.foreign_keys {
        remarks.push(format!("with the foreign key {fingerprint}"));
    }
    if let Some(card) = row.approval {
        remarks.push(format!("approved by {card}"));
    }
    remarks.push(row.caller);
    let session = row.session.unwrap_or_default();
    let result = row.result.to_string();
    let warning = forgery_warning(row.could_be_forged);
    let deed = row.deed.map(|deed| format!(" ({deed})")).unwrap_or_default();
    let remarks = remarks.join(", ");
    let message = row.message.map(|message| format!("  {message}")).unwrap_or_default();
    format!("{}  {session:11}  {result:10}  {}{deed}  [{remarks}]{warning}{message}", row.time, row.action)
}

fn forgery_warning(could_be_forged: bool) -> &'static str {
    if could_be_forged { "  (written while locked; could have been forged)" } else { "" }
}
