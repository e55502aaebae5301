//! Leaves a variable to the project's own env files, where they give it another value than Garita would.
//!
//! Programs that load such a file keep a variable that is already set. So a test that loads `.env.test` would
//! otherwise run against the stored database, or with the stored key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use garita_admin::protocol::{DatabaseExport, Exports};
use garita_policy::{DatabaseAccount, looks_like_placeholder, text};

use crate::console;
use crate::findings::{self, Setting};
use crate::project_secrets::{nearest_env_files, read_file};

const MIN_KEY_BYTES: usize = 16;

/// `is_stored` says whether a value holds one of the vault's secrets.
pub fn leave_to_files(
    exports: &mut Exports,
    folders: &[&Path],
    mut is_stored: impl FnMut(&str) -> Result<bool>,
) -> Result<()> {
    let databases = exports.databases.iter().map(|database| &database.variable);
    let mut variables = BTreeSet::from_iter(databases.chain(&exports.application_variables).cloned());
    // One that the person has exported comes before the files outside too.
    variables.retain(|variable| std::env::var_os(variable).is_none());
    if variables.is_empty() {
        return Ok(());
    }
    let mut left = BTreeMap::new();
    for file in nearest_env_files(folders) {
        let content = read_file(&file).unwrap_or_default();
        for setting in findings::settings(&content) {
            if !variables.contains(setting.name) || !gives_value(&setting) {
                continue;
            }
            let differs = match exports.databases.iter().find(|database| database.variable == setting.name) {
                Some(database) => !names_database(&setting, database),
                None => is_other_key(&setting, exports) && !is_stored(setting.value)?,
            };
            if differs {
                left.extend(variables.take(setting.name).map(|variable| (variable, file.clone())));
            }
        }
    }
    for (variable, file) in left {
        let name = file.strip_prefix(folders[0]).unwrap_or(&file).to_string_lossy();
        console::tell(format!(
            "{variable} is left to the project, since {} gives it another value",
            text::visible(&name)
        ));
        exports.left_to_project.push(variable);
    }
    Ok(())
}

/// A line such as `TOKEN=${TOKEN}` only passes the variable on.
fn gives_value(setting: &Setting) -> bool {
    let passes_on =
        setting.value.strip_prefix('$').is_some_and(|rest| rest.trim_start_matches('{').starts_with(setting.name));
    !setting.is_commented_out && !setting.value.is_empty() && !passes_on
}

fn names_database(setting: &Setting, database: &DatabaseExport) -> bool {
    let (Some(named), Ok(stored)) = (findings::named_account(setting), database.account.parse::<DatabaseAccount>())
    else {
        return false;
    };
    stored.is_at(&named.target) && named.database == stored.database && named.user == stored.user
}

/// Words such as `changeme` are no key, and should not cost the session its placeholder.
fn is_other_key(setting: &Setting, exports: &Exports) -> bool {
    let is_own = exports.placeholders.get(setting.name).is_some_and(|own| setting.value.contains(own));
    let is_key = setting.is_credential() && setting.value.len() >= MIN_KEY_BYTES;
    !is_own && (is_key || looks_like_placeholder(setting.value))
}
