//! `grants`, and `revoke` for a grant.

use std::time::Duration;

use anyhow::{Context, Result};
use garita_admin::protocol::Request;
use garita_gate::{GrantInfo, Lifetime};

use crate::cli::Format;
use crate::client::Client;
use crate::console::{self, say};

pub fn list(client: &Client, format: Format) -> Result<()> {
    let grants: Vec<GrantInfo> = client.list(&Request::Grants)?;
    if format.json {
        console::json_lines(&grants)?;
    } else if grants.is_empty() {
        say!("No grant is in force.")?;
    } else {
        console::table(["ID", "SESSION", "USES", "EXPIRES", "COVERS"], grants.into_iter().map(table_row))?;
    }
    Ok(())
}

fn table_row(grant: GrantInfo) -> [String; 5] {
    let expires = match grant.seconds_left {
        Some(seconds) => format!("in {}", Lifetime::For(Duration::from_secs(seconds))),
        None => "with the session".into(),
    };
    [grant.id, grant.session_name, grant.uses.to_string(), expires, grant.covers]
}

/// A session's id begins with `s`.
pub fn is_grant_id(id: &str) -> bool {
    id.starts_with(['g', 'G'])
}

pub fn revoke(client: &Client, id: String) -> Result<()> {
    let mut daemon = client.find_daemon()?.context("there is no such grant, since the daemon is not running")?;
    daemon.control.call::<()>(&Request::RevokeGrant(id))?;
    say!("Revoked the grant.")?;
    Ok(())
}
