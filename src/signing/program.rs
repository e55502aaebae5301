//! `garita -Y …`, which git runs as its `gpg.ssh.program` with the arguments that it would give `ssh-keygen`.

use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use garita_policy::Name;

use super::settings::KEY_PREFIX;
use crate::proxy_client::ProxyClient;

/// `arguments` are those after `-Y`. Verifying, and signing with any key that is not Garita's, go to `ssh-keygen`.
pub fn run_as_ssh_keygen(arguments: &[OsString]) -> Result<()> {
    let key = value_of("-f", arguments).and_then(|key| key.strip_prefix(KEY_PREFIX));
    let (Some(name), [operation, .., file]) = (key, arguments) else {
        let error = Command::new("ssh-keygen").arg("-Y").args(arguments).exec();
        return Err(error).context("cannot run ssh-keygen");
    };
    ensure!(operation == "sign" && value_of("-n", arguments) == Some("git"), "the key `{name}` signs only for git");
    let name: Name = name.parse().map_err(anyhow::Error::msg)?;
    let file = Path::new(file);
    let object = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signature = runtime.block_on(ProxyClient::find()?.sign(&name, object))?;
    let signature_file = file.with_added_extension("sig");
    fs::write(&signature_file, signature).with_context(|| format!("cannot write {}", signature_file.display()))
}

fn value_of<'a>(option: &str, arguments: &'a [OsString]) -> Option<&'a str> {
    arguments.iter().skip_while(|argument| *argument != option).nth(1)?.to_str()
}
