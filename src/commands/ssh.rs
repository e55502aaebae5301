//! `ssh-proxy`, `ssh-config` and `ssh-trust`, and reading a key for `add`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, anyhow, bail, ensure};
use garita_admin::protocol::{Private, Request};
use garita_policy::{Name, Target};
use garita_ssh::KeyProblem;
use hyper_util::rt::TokioIo;

use crate::cli::KeyOptions;
use crate::console::{self, say};
use crate::exports;
use crate::link::Link;
use crate::proxied::Proxied;
use crate::ssh_config;

const KNOWN_HOSTS_BYTES: usize = 16 << 20;

/// Joins ssh to the daemon. It fails as ssh does, with 255.
pub fn proxy(host: &str, port: u16, alias: Option<String>) -> Result<ExitCode> {
    let joined =
        host.parse().map_err(anyhow::Error::msg).and_then(|host| match alias.and_then(|alias| jump_hosts(&alias)) {
            Some(jumps) => Err(through(&jumps, &Target { host, port }).into()),
            None => join(&Target { host, port }),
        });
    Ok(joined.map_err(|error| console::tell(format!("{error:#}"))).map_or(ExitCode::from(255), |()| ExitCode::SUCCESS))
}

fn join(target: &Target) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let upgraded = runtime.block_on(Proxied::find()?.open_ssh(target))?;
    let parts =
        upgraded.downcast::<TokioIo<tokio::net::TcpStream>>().map_err(|_| anyhow!("the connection is not TCP"))?;
    let mut socket = parts.io.into_inner().into_std()?;
    socket.set_nonblocking(false)?;
    // Standard output would otherwise wait for a line end.
    let [mut input, mut output] =
        [io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?].map(File::from);
    output.write_all(&parts.read_buf)?;
    let mut upward = socket.try_clone()?;
    std::thread::spawn(move || (pour(&mut input, &mut upward), upward.shutdown(Shutdown::Write)));
    let _ = pour(&mut socket, &mut output);
    Ok(())
}

fn pour(from: &mut impl io::Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}

/// The `ProxyJump` that the user's own configuration gives the alias.
fn jump_hosts(alias: &str) -> Option<String> {
    let own = Command::new("ssh").args(["-G", "--", alias]).env_remove(exports::PROXY_VARIABLE).output().ok()?;
    String::from_utf8_lossy(&own.stdout).lines().find_map(|line| line.strip_prefix("proxyjump ").map(Into::into))
}

/// Becomes the ssh that `ProxyJump` would have started, which comes back to the shim for its own host.
fn through(jumps: &str, target: &Target) -> io::Error {
    let mut ssh = Command::new("ssh");
    let (earlier, last) = jumps.rsplit_once(',').map_or((None, jumps), |(earlier, last)| (Some(earlier), last));
    ssh.args(earlier.iter().flat_map(|earlier| ["-J", earlier]));
    ssh.args(["-W", &target.to_string(), "--", &format!("ssh://{}", last.trim_start_matches("ssh://"))]).exec()
}

pub fn config(link: &Link) -> Result<()> {
    Ok(say!("{}", ssh_config::for_shells(&link.home.public(), &std::env::current_exe()?))?)
}

pub fn trust(link: &Link, file: Option<PathBuf>, forget: Option<String>) -> Result<()> {
    let read = |file: PathBuf| {
        let checked = garita_ssh::check_known_hosts(&console::read_text(&file, KNOWN_HOSTS_BYTES)?);
        checked.map_err(anyhow::Error::msg).with_context(|| file.display().to_string())
    };
    let lines = file.map(read).transpose()?.unwrap_or_default();
    let (pinned, forgotten): (usize, usize) = link.authorised_or_new()?.call(&Request::TrustHosts { lines, forget })?;
    Ok(say!("Host keys: {pinned} newly pinned, {forgotten} forgotten.")?)
}

/// The key to store, and its public half where it is new.
pub fn key(name: &Name, options: &KeyOptions) -> Result<(Private, Option<String>)> {
    if !options.generate && io::stdin().is_terminal() {
        ensure!(
            console::confirm("No key was given, as with `< ~/.ssh/id_ed25519`. Make a new one?")?,
            "nothing was stored"
        );
    }
    if options.generate || io::stdin().is_terminal() {
        let (key, public) = garita_ssh::generate_key(&format!("garita-{name}"));
        return Ok((key.expose().to_vec().into(), Some(public)));
    }
    let file = console::secret("the key")?;
    let imported = match (garita_ssh::import_key(&file, None), &options.key_passphrase_file) {
        (Err(KeyProblem::NeedsPassphrase), Some(path)) => {
            garita_ssh::import_key(&file, Some(&console::passphrase_in(path)?))
        }
        (Err(KeyProblem::NeedsPassphrase), None) if console::terminal().is_some() => {
            garita_ssh::import_key(&file, Some(&console::hidden("The key's own passphrase: ")?))
        }
        (imported, _) => imported,
    };
    match imported {
        Ok(key) => Ok((key.expose().to_vec().into(), None)),
        Err(KeyProblem::NeedsPassphrase) => {
            bail!("the key has a passphrase; run this at a terminal, or give --key-passphrase-file")
        }
        Err(KeyProblem::Unusable(why)) => bail!("{why}"),
    }
}
