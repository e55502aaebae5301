//! The daemon's end of the control socket. Each connection has a thread, since the vault's calls block.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use garita_gate::{Authority, Change, Gate, Launch, Snapshot};
use garita_policy::{Name, Secret};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::runtime::Handle;
use zeroize::Zeroizing;

use crate::protocol::{CredentialInfo, Failure, News, PolicyText, Prepared, Reply, Request, State, Status, VERSION};
use crate::{Daemon, edits};

/// Room for the largest policy, however it is escaped, with its roots.
const LINE_BYTES: u64 = 32 << 20;

type Answer = Result<Box<RawValue>, Failure>;

pub async fn serve_control(listener: tokio::net::UnixListener, daemon: Arc<dyn Daemon>) {
    loop {
        let accepted = listener.accept().await.and_then(|(stream, _)| {
            let peer = stream.peer_cred()?;
            let pid = peer.pid().filter(|_| peer.uid() == rustix::process::geteuid().as_raw());
            let peer = pid.ok_or_else(|| io::Error::other("it is another user's"))? as u32;
            let (stream, daemon, runtime) = (stream.into_std()?, daemon.clone(), Handle::current());
            stream.set_nonblocking(false)?;
            std::thread::Builder::new().name("control".into()).spawn(move || {
                let out = BufWriter::with_capacity(64 << 10, &stream);
                Connection { daemon, runtime, peer, out, authority: None, launched: None }
                    .serve(BufReader::new(&stream))
            })
        });
        if let Err(error) = accepted {
            tracing::debug!("dropped a control connection: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

struct Connection<'a> {
    daemon: Arc<dyn Daemon>,
    runtime: Handle,
    peer: u32,
    out: BufWriter<&'a UnixStream>,
    authority: Option<Authority>,
    launched: Option<garita_gate::Ending>,
}

impl Connection<'_> {
    fn serve(mut self, mut input: BufReader<&UnixStream>) -> io::Result<()> {
        loop {
            let mut line = Zeroizing::new(Vec::new());
            if input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            // The parser's own message could quote a secret.
            let request = serde_json::from_slice(&line).or(Err(Failure::UnknownRequest));
            let answer = request.and_then(|request| self.answer(request));
            self.send(&answer.map_or_else(Reply::Failed, Reply::Done))?;
            self.out.flush()?;
        }
    }

    fn answer(&mut self, request: Request) -> Answer {
        let gate = self.daemon.gate().clone();
        match request {
            Request::Status => done(self.status()),
            Request::Lock => {
                gate.lock("a command asked for it");
                done(())
            }
            Request::Stop => {
                self.daemon.stop();
                done(())
            }
            Request::Unlock(passphrase) => {
                done(self.authority.insert(gate.unlock(&Secret::new(&passphrase))?).log_was_altered)
            }
            Request::ChangePassphrase(new) => done(gate.change_passphrase(&Secret::new(&new), self.authority()?)?),
            Request::Policy => {
                let Snapshot { policy, roots, .. } = &*unlocked(&gate)?;
                done(PolicyText { text: policy.text.clone(), version: policy.version.clone(), roots: roots.clone() })
            }
            Request::Credentials => done(CredentialInfo::all(&*unlocked(&gate)?)),
            Request::EditCredential(edit) => done(edits::edit_credential(&gate, edit, self.authority()?)?),
            Request::Change { policy, roots, secrets } => {
                let secrets = secrets
                    .into_iter()
                    .map(|(name, value)| Ok((name, value.map(|v| Secret::from_input(&v)).transpose()?)));
                let change =
                    Change { policy, roots, secrets: secrets.collect::<Result<_, String>>().map_err(Failure::Other)? };
                done(gate.change(change, self.authority()?)?)
            }
            Request::Prepare { scope, texts } => self.prepare(scope, &texts),
            Request::Launch { pid, name, scope, confined } => {
                let mut descriptors = self.receive_descriptors()?.into_iter();
                let (listener, netlink) =
                    (descriptors.next().ok_or_else(|| Failure::other("no listener came"))?, descriptors.next());
                let on_host = netlink.is_none();
                let entrance = gate.launch(
                    Launch { launcher: self.peer, pid, name, scope, confined, netlink },
                    self.authority.as_ref(),
                )?;
                // The launcher lives as long as the agent, which must not find any authority in it.
                (self.authority, self.launched) = (None, entrance.ending());
                let session = entrance.session();
                self.daemon.serve_session(listener.into(), entrance, on_host)?;
                done(session)
            }
            Request::TrustHosts { lines, forget } => {
                done(edits::trust_hosts(&gate, &lines, forget.as_deref(), self.authority()?)?)
            }
            Request::OwnerOf(secret) => done(gate.owner_of(&Secret::new(&secret), self.authority()?)?),
            Request::CopyVault => done((gate.copy_vault(self.authority()?)?, gate.sync_log()?).0),
            Request::Cards => done(gate.cards()),
            Request::Approve(id) => done(gate.approve(&id, self.authority()?)?),
            Request::Deny(id) => done(gate.deny(&id)?),
            Request::Sessions => done(gate.sessions()),
            Request::Revoke(id) => done(gate.revoke(id.as_deref())?),
            Request::Follow => self.follow(&gate),
            Request::Finish => {
                self.runtime.block_on(
                    self.launched.take().ok_or_else(|| Failure::other("this connection has launched nothing"))?.wait(),
                );
                done(gate.sync_log()?.to_string())
            }
            Request::AuditSessions => self.rows(gate.read_log(self.authority()?)?.sessions()),
            Request::AuditActivity => self.rows(gate.read_log(self.authority()?)?.activity()),
        }
    }

    fn authority(&self) -> Result<&Authority, Failure> {
        self.authority.as_ref().ok_or(Failure::NeedsPassphrase)
    }

    fn status(&self) -> Status {
        Status {
            state: if self.daemon.gate().snapshot().is_ok() { State::Unlocked } else { State::Locked },
            pid: Some(std::process::id()),
            proxy: Some(self.daemon.proxy_address()),
            admin: Some(self.daemon.admin_address()),
            version: Some(VERSION.into()),
        }
    }

    fn prepare(&self, scope: Option<Vec<Name>>, texts: &[String]) -> Answer {
        let snapshot = unlocked(self.daemon.gate())?;
        if let Some(name) = scope.iter().flatten().find(|name| snapshot.policy.credential(name.as_str()).is_none()) {
            return Err(Failure::Other(format!(
                "there is no credential `{name}`; `garita list` shows those there are"
            )));
        }
        self.daemon
            .write_public_files(&snapshot)
            .map_err(|error| Failure::Other(format!("cannot write the trust bundle: {error}")))?;
        done(Prepared {
            exports: self.daemon.exports(&snapshot, scope.as_deref()),
            sandbox: snapshot.policy.sandbox.clone(),
            own_ports: self.daemon.gate().own_ports(),
            holds_secret: texts.iter().map(|text| snapshot.finds_secret_in(text)).collect(),
        })
    }

    fn follow(&mut self, gate: &Gate) -> Answer {
        let (mut changes, mut notices) = (gate.changes(), gate.notices());
        let mut news = News::Cards(gate.card_ids());
        loop {
            self.rows([news])?;
            self.out.flush()?;
            news = self.runtime.block_on(async {
                tokio::select! {
                    Ok(notice) = notices.recv() => News::Notice(notice),
                    _ = changes.changed() => News::Cards(gate.card_ids()),
                }
            });
        }
    }

    fn rows(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Answer {
        for row in rows {
            self.send(&Reply::Row(to_raw_value(&row).map_err(Failure::other)?))?;
        }
        done(())
    }

    fn send(&mut self, reply: &Reply) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, reply)?;
        self.out.write_all(b"\n")
    }

    fn receive_descriptors(&mut self) -> io::Result<Vec<OwnedFd>> {
        self.send(&Reply::Ready)?;
        self.out.flush()?;
        garita_fdpass::receive(self.out.get_ref(), &mut [0])
    }
}

fn unlocked(gate: &Gate) -> Result<Arc<Snapshot>, garita_gate::Error> {
    gate.snapshot().or(Err(garita_gate::Error::Locked))
}

fn done(value: impl Serialize) -> Answer {
    to_raw_value(&value).map_err(Failure::other)
}
