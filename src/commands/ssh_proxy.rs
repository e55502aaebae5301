//! `ssh-proxy`: the ProxyCommand that connects ssh's standard input and output to the daemon.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use garita_policy::Target;
use hyper_util::rt::TokioIo;

use crate::proxy_client::ProxyClient;
use crate::{console, exports};

/// The status with which ssh itself reports a failure to connect.
const SSH_FAILURE: u8 = 255;
const COPY_BUFFER_BYTES: usize = 256 * 1024;
const TIME_TO_READ_REASON: Duration = Duration::from_secs(1);

pub fn ssh_proxy(host: &str, port: u16, alias: Option<&str>) -> ExitCode {
    match connect(host, port, alias) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console::tell(format!("{error:#}"));
            ExitCode::from(SSH_FAILURE)
        }
    }
}

fn connect(host: &str, port: u16, alias: Option<&str>) -> Result<()> {
    let target = Target { host: host.parse().map_err(anyhow::Error::msg)?, port };
    match alias.and_then(configured_jump_hosts) {
        Some(jump_hosts) => Err(exec_jump(&jump_hosts, &target).into()),
        None => relay_to_daemon(&target),
    }
}

fn relay_to_daemon(target: &Target) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let upgraded = runtime.block_on(ProxyClient::find()?.open_ssh(target))?;
    let parts =
        upgraded.downcast::<TokioIo<tokio::net::TcpStream>>().map_err(|_| anyhow!("the connection is not TCP"))?;
    let mut from_daemon = parts.io.into_inner().into_std()?;
    from_daemon.set_nonblocking(false)?;
    let mut to_daemon = from_daemon.try_clone()?;

    // The bare descriptors are used because Rust's standard output holds bytes back until a line ends.
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(&parts.read_buf)?;

    // A failure in either direction ends the stream, which ssh then reports in its own words.
    let (input_has_ended, end_of_input) = mpsc::channel();
    std::thread::spawn(move || {
        let _ = copy(&mut input, &mut to_daemon);
        let _ = to_daemon.shutdown(Shutdown::Write);
        let _ = copy(&mut input, &mut io::sink());
        let _ = input_has_ended.send(());
    });
    let _ = copy(&mut from_daemon, &mut output);
    // If one of its writes fails first, ssh reports a broken pipe, and not the reason that it has just been sent.
    let _ = end_of_input.recv_timeout(TIME_TO_READ_REASON);
    Ok(())
}

/// Like `io::copy`, with a buffer that is large enough for bulk transfers.
fn copy(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = vec![0; COPY_BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer)?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length])?;
    }
}

/// The `ProxyJump` that the user's own configuration gives the alias.
fn configured_jump_hosts(alias: &str) -> Option<String> {
    // Without the variable, Garita's block of the configuration does not apply.
    let output = Command::new("ssh").args(["-G", "--", alias]).env_remove(exports::PROXY_VARIABLE).output().ok()?;
    let settings = String::from_utf8_lossy(&output.stdout);
    settings.lines().find_map(|line| line.strip_prefix("proxyjump ")).map(str::to_owned)
}

/// Replaces this process with the ssh that `ProxyJump` would have started, which reaches the jump host through
/// `ssh-proxy` in turn. It returns only on failure.
fn exec_jump(jump_hosts: &str, target: &Target) -> io::Error {
    let mut ssh = Command::new("ssh");
    let mut last_host = jump_hosts;
    if let Some((earlier_hosts, last)) = jump_hosts.rsplit_once(',') {
        ssh.args(["-J", earlier_hosts]);
        last_host = last;
    }
    let destination = format!("ssh://{}", last_host.trim_start_matches("ssh://"));
    ssh.args(["-W", &target.to_string(), "--", &destination]).exec()
}
