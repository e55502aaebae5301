//! The control socket on an attached machine. It answers what `run` and `env` need, and passes no request on.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use garita_admin::protocol::{Failure, Prepared, Reply, Request, State, Status, VERSION};
use garita_caller::{ConfinementClaim, Owners, Process, ancestry, session_root};
use garita_policy::Name;
use garita_relay::Opening;
use garita_sandbox::NetworkLink;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::net::UnixListener;
use tokio::runtime::Handle;
use zeroize::Zeroizing;

use super::listeners::Listener;
use super::sessions::{self, Launch};
use super::state::{Relay, Session};
use crate::attachment::answers::Supplies;
use crate::client::relay::NO_AUTHORITY;
use crate::public;
use crate::stand_in::link_is_down;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

/// Each has a thread, since descriptors are passed with calls that block.
struct Connection {
    stream: UnixStream,
    peer_pid: u32,
    relay: Arc<Relay>,
    runtime: Handle,
    launched: Option<Session>,
    /// The shell or agent of a caller that has been given the shared port, and has launched no session.
    shell: Option<Process>,
}

pub(super) async fn serve(listener: UnixListener, relay: Arc<Relay>) {
    loop {
        match garita_admin::accept_own_user(&listener).await {
            Ok((stream, peer_pid)) => {
                let relay = relay.clone();
                let runtime = Handle::current();
                let connection = Connection { stream, peer_pid, relay, runtime, launched: None, shell: None };
                std::thread::spawn(move || connection.serve());
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
        }
    }
}

impl Connection {
    fn serve(mut self) -> io::Result<()> {
        for line in BufReader::new(self.stream.try_clone()?).split(b'\n') {
            let request = serde_json::from_slice(&Zeroizing::new(line?)).or(Err(Failure::UnknownRequest.into()));
            let reply = match request.and_then(|request| self.answer(request)) {
                Ok(value) => Reply::Done(value),
                Err(error) => Reply::Failed(Failure::Other(format!("{error:#}"))),
            };
            self.send(&reply)?;
        }
        let _in_runtime = self.runtime.enter();
        if let Some(shell) = self.shell {
            self.relay.users.spawn(shell.exit()?);
        }
        Ok(())
    }

    fn answer(&mut self, request: Request) -> Result<Box<RawValue>> {
        match request {
            Request::Status => done(self.status()),
            Request::Stop => {
                self.relay.stopping.notify_one();
                done(())
            }
            Request::Prepare { scope, .. } => {
                let prepared = self.runtime.block_on(prepare(&self.relay, scope))?;
                let ancestors = Process::of(self.peer_pid).map(|caller| ancestry(caller, None)).unwrap_or_default();
                self.shell = session_root(&ancestors).map(|root| root.process);
                done(prepared)
            }
            Request::Launch { pid, name, folder, scope, confined, logins, has_short_bundle, .. } => {
                let root = Process::of(pid).context("cannot start the session: its process is gone")?;
                // Only a session with mounts of its own is kept from the other agents' logins.
                let agents = logins.into_iter().map(|file| file.agent);
                let logins = (confined && cfg!(target_os = "linux")).then(|| agents.collect());
                self.launch(Launch { root, name, folder, confined, scope, logins, has_short_bundle })?;
                done(())
            }
            Request::Finish => {
                let session = self.launched.take().context("this connection has launched nothing")?;
                while self
                    .runtime
                    .block_on(session.ended.run_until_cancelled(session.card_is_missed.notified()))
                    .is_some()
                {
                    self.send(&Reply::Row(done(())?))?;
                }
                // The daemon would give the log's head and the session's report here.
                bail!(NO_AUTHORITY)
            }
            _ => bail!(NO_AUTHORITY),
        }
    }

    fn status(&self) -> Status {
        Status {
            state: if self.relay.is_unlocked() { State::Unlocked } else { State::Locked },
            pid: Some(std::process::id()),
            proxy: Some(self.relay.proxy_address),
            admin: None,
            version: Some(VERSION.into()),
            is_relay: true,
            export: None,
        }
    }

    fn launch(&mut self, launch: Launch) -> Result<()> {
        self.shell = None;
        self.send(&Reply::Ready)?;
        let mut descriptors = garita_fdpass::receive(&self.stream, &mut [0])?.into_iter();
        let listener = descriptors.next().context("no listener came with the launch")?;
        let netlink = descriptors.next();
        if launch.confined {
            let claim = ConfinementClaim {
                pid: launch.root.pid,
                listener: listener.as_fd(),
                netlink: netlink.as_ref().map(AsFd::as_fd),
                control_socket: &self.relay.home.control_socket(),
            };
            claim.check().map_err(|reason| Failure::NotConfined(reason.to_string()))?;
        }
        let owners = match netlink {
            Some(netlink) => Owners::through(netlink),
            None => Owners::here()?,
        };
        let session = self.runtime.block_on(sessions::launch(&self.relay, launch));
        let session = session.map_err(|refusal| anyhow!("cannot start the session: {}", refusal.message))?;
        self.serve_session(&session, owners, listener, descriptors.next())?;
        self.launched = Some(session);
        Ok(())
    }

    fn serve_session(&self, session: &Session, owners: Owners, socket: OwnedFd, link: Option<OwnedFd>) -> Result<()> {
        let _in_runtime = self.runtime.enter();
        let listener = Listener::of_session(self.relay.clone(), owners, session.clone());
        if let Some(link) = link {
            let link = NetworkLink::new(link)?;
            // The warden must have them before the session's first connection.
            listener.send_orders(&link);
            tokio::spawn(session.ended.clone().run_until_cancelled_owned(listener.clone().serve_network(link)));
        }
        let socket = TcpListener::from(socket);
        socket.set_nonblocking(true)?;
        let serving = listener.serve(tokio::net::TcpListener::from_std(socket)?);
        tokio::spawn(session.ended.clone().run_until_cancelled_owned(serving));
        Ok(())
    }

    fn send(&mut self, reply: &Reply) -> io::Result<()> {
        let mut line = serde_json::to_vec(reply)?;
        line.push(b'\n');
        self.stream.write_all(&line)
    }
}

async fn prepare(relay: &Relay, scope: Option<Vec<Name>>) -> Result<Prepared> {
    let mut known_files = relay.known_files.lock().await;
    let opening = Opening::Prepare { scope, known_files: known_files.clone() };
    let mut stream = relay.open(&opening).await.map_err(|refusal| anyhow!(refusal.message))?;
    let answer: Result<Supplies, String> =
        garita_relay::receive(&mut stream).await.map_err(|_| anyhow!(link_is_down().message))?;
    let mut supplies = answer.map_err(anyhow::Error::msg)?;
    for (name, content) in supplies.files {
        let path = relay.home.public().join(name);
        public::put(&path, &BASE64_STANDARD.decode(content)?, 0o644).context("cannot write the trust bundle")?;
    }
    *known_files = Some(supplies.files_digest);
    supplies.prepared.own_ports = vec![relay.proxy_address.port()];
    Ok(supplies.prepared)
}

fn done(value: impl Serialize) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&value)?)
}
