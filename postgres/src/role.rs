//! Finds what a role can do that no rollback undoes, so that the person hears of it when they add the credential.

use std::sync::Arc;
use std::time::Duration;

use garita_gate::{Authority, Client, Gate, Outcome};
use garita_policy::{Code, Name, Refusal};

use crate::link::Socket;
use crate::login::Login;
use crate::wire::{Fields, error_field, to_server};

/// One row, in words, for each such power that the role has or can take on with `SET ROLE`.
const POWERS: &str = "\
    SET LOCAL search_path = pg_catalog; \
    WITH own AS (SELECT * FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')) \
    SELECT 'is a superuser' FROM own WHERE rolsuper \
    UNION SELECT power FROM ( \
        SELECT 'can create roles' FROM own WHERE rolcreaterole \
        UNION SELECT 'can manage replication slots' FROM own WHERE rolreplication \
        UNION SELECT 'is a member of ' || rolname FROM own WHERE rolname IN \
            ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files', 'pg_signal_backend') \
        UNION SELECT 'can call ' || proname FROM pg_proc WHERE has_function_privilege(oid, 'EXECUTE') AND proname IN \
            ('dblink_exec', 'http', 'lo_export', 'pg_read_file', 'pg_file_write', 'pg_reload_conf') \
        UNION SELECT 'can call functions in ' || lanname FROM pg_language l, pg_proc p WHERE p.prolang = l.oid \
            AND lanispl AND NOT lanpltrusted AND has_function_privilege(p.oid, 'EXECUTE') \
    ) others (power) WHERE NOT EXISTS (SELECT FROM own WHERE rolsuper) ORDER BY 1\0";
const MAX_POWERS: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Logs in to each of the credential's accounts. Gives a sentence for each that fails, or whose role has such a power.
pub async fn warnings_about_roles(gate: &Arc<Gate>, name: &Name, authority: &Authority) -> Vec<String> {
    let credential =
        gate.secrets.snapshot().ok().and_then(|snapshot| snapshot.policy.credential(name.as_str()).cloned());
    let Some(credential) = credential.filter(|credential| credential.postgres().is_some()) else { return Vec::new() };
    let errand = match gate.start_errand("Garita's check of a database's role", authority) {
        Ok(errand) => errand,
        Err(error) => return vec![format!("Garita could not check the role's rights: {error}")],
    };
    let mut warnings = Vec::new();
    for account in credential.database_accounts() {
        let login = Login { credential: name.clone(), account: account.clone() };
        let timed_out = |_| Err(Code::Upstream.because(format!("No answer in {} s.", TIMEOUT.as_secs())));
        match tokio::time::timeout(TIMEOUT, inspect(gate, &errand.client, &login)).await.unwrap_or_else(timed_out) {
            Ok(powers) if powers.is_empty() => {}
            Ok(powers) => warnings.push(format!(
                "The role {} {}. No rollback undoes what such a right does. Garita asks when a statement plainly uses \
                 it, and cannot see it used inside a function or a view. A role with fewer rights is safer.",
                account.user,
                powers.join(", and ")
            )),
            Err(refusal) => warnings.push(format!("Garita could not check the role's rights. {}", refusal.message)),
        }
    }
    warnings
}

async fn inspect(gate: &Arc<Gate>, client: &Arc<Client>, login: &Login) -> Result<Vec<String>, Refusal> {
    let (mut permit, mut upstream) = login.open(gate, client, &[]).await?;
    let powers = powers(&mut upstream.socket).await.map_err(|refusal| permit.fail(refusal))?;
    let mut masks = permit.masks();
    permit.finish(Outcome::DONE, "Read the role's rights.".into());
    upstream.socket.terminate().await;
    Ok(powers.iter().map(|power| masks.current().mask_text(power).into()).collect())
}

/// Each power completes a sentence that begins with the role's name.
async fn powers(server: &mut Socket) -> Result<Vec<String>, Refusal> {
    let failed = |why: &str| Code::Upstream.because(format!("Cannot read the role's rights: {why}"));
    to_server::message(&mut server.output, b'Q', POWERS.as_bytes());
    let mut powers = Vec::new();
    loop {
        match server.exchange().await.map_err(|error| failed(&error.to_string()))? {
            (b'D', row) if powers.len() < MAX_POWERS => {
                let values = Fields(row).list(Fields::value).unwrap_or_default();
                powers.extend(values.iter().flatten().map(|value| String::from_utf8_lossy(value).into_owned()));
            }
            (b'E', error) => {
                return Err(failed(&String::from_utf8_lossy(error_field(&error, b'M').unwrap_or_default())));
            }
            (b'Z', _) => return Ok(powers),
            _ => {}
        }
    }
}
