//! One connection to the control socket: it reads requests and answers them, one at a time.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use garita_caller::Process;
use garita_gate::{Authority, Change, Filter, Gate, Launch, PolicyChange, Reader, Roots, SessionHandle, Snapshot};
use garita_gate::{Lending, Machine};
use garita_policy::{AgentLogins, Name, Secret};
use rustix::net::RecvFlags;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::runtime::Handle;
use zeroize::Zeroizing;

use super::attach::serve_link;
use super::launch::{login_placeholders, start_session};
use super::waiting::next_missed_card;
use crate::daemon::{Daemon, answer_card};
use crate::edits;
use crate::failure::Failure;
use crate::protocol::{
    CredentialInfo, Finished, News, PolicyText, Prepared, Private, Reply, Request, State, Status, VERSION,
};

/// Room for the largest policy, however it is escaped, with its roots.
const MAX_LINE_BYTES: u64 = 32 << 20;
/// How often a follower that gets no news is checked for having left.
const FOLLOWER_CHECK: Duration = Duration::from_secs(1);

type Answer = Result<Box<RawValue>, Failure>;

pub(super) struct Connection<'a> {
    stream: &'a UnixStream,
    output: BufWriter<&'a UnixStream>,
    peer_pid: u32,
    /// As it was when the connection was made, so that a later process with its PID is not taken for it.
    peer: Option<Process>,
    daemon: Arc<dyn Daemon>,
    gate: Arc<Gate>,
    runtime: Handle,
    /// Present once this connection has shown the passphrase.
    authority: Option<Authority>,
    /// It has asked to go by a remembered passphrase.
    wants_recall: bool,
    /// The session that this connection launched.
    launched: Option<SessionHandle>,
    /// The machine that this connection has attached.
    machine: Option<Arc<Machine>>,
}

impl<'a> Connection<'a> {
    pub fn new(stream: &'a UnixStream, peer_pid: u32, daemon: Arc<dyn Daemon>, runtime: Handle) -> Self {
        let output = BufWriter::with_capacity(64 << 10, stream);
        let gate = daemon.gate().clone();
        let peer = Process::of(peer_pid);
        Self {
            stream,
            output,
            peer_pid,
            peer,
            daemon,
            gate,
            runtime,
            authority: None,
            wants_recall: false,
            launched: None,
            machine: None,
        }
    }

    pub fn serve(mut self) -> io::Result<()> {
        let mut input = BufReader::new(self.stream);
        loop {
            let mut line = Zeroizing::new(Vec::new());
            if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            // The parser's own message could quote a secret.
            let request = serde_json::from_slice(&line).or(Err(Failure::UnknownRequest));
            let reply = match request.and_then(|request| self.answer(request)) {
                Ok(value) => Reply::Done(value),
                Err(failure) => Reply::Failed(failure),
            };
            self.send(&reply)?;
            self.output.flush()?;
        }
    }

    fn answer(&mut self, request: Request) -> Answer {
        let gate = self.gate.clone();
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
            Request::Unlock(passphrase) => self.unlock(&Secret::new(&passphrase)),
            Request::Remember => self.remember(),
            Request::Recall => {
                self.wants_recall = true;
                done(self.recalled().is_some())
            }
            Request::ChangePassphrase(new) => {
                done(gate.secrets.change_passphrase(&Secret::new(&new), self.authority()?)?)
            }
            Request::Policy => self.policy(),
            Request::Credentials => done(CredentialInfo::all(&*self.snapshot()?)),
            Request::EditCredential(edit) => done(edits::edit_credential(&gate, edit, self.authority()?)?),
            Request::Change { policy, roots, secrets } => self.change(policy, roots, secrets),
            Request::Prepare { scope, texts } => self.prepare(scope.as_deref(), &texts),
            Request::Launch { pid, name, folder, scope, confined, logins, desktop, own_keys, has_short_bundle } => self
                .launch(Launch {
                    launcher: self.peer_pid,
                    pid,
                    name,
                    folder,
                    scope,
                    confined,
                    logins,
                    desktop,
                    own_keys,
                    has_short_bundle,
                    netlink: None,
                }),
            Request::Attach { command, credentials, logins } => self.attach(Lending { command, credentials, logins }),
            Request::Link => self.link(),
            Request::TrustHosts { lines, forget } => {
                done(edits::trust_hosts(&gate, &lines, forget.as_deref(), self.authority()?)?)
            }
            Request::CountNewHostKeys(lines) => {
                let known = gate.secrets.known_hosts(self.authority()?)?;
                done(garita_sshkeys::merge_known_hosts(&known, &lines, None).added)
            }
            Request::OwnersOf(secret) => done(gate.secrets.owners_of(&Secret::new(&secret), self.authority()?)?),
            Request::CheckRoles(name) => {
                done(self.runtime.block_on(garita_postgres::warnings_about_roles(&gate, &name, self.authority()?)))
            }
            Request::CopyVault => self.copy_vault(),
            Request::Cards => done(gate.cards()),
            Request::Approve { id, approval } => {
                self.answer_card(&id, || Ok(gate.approve(&id, approval, self.authority()?)?))
            }
            Request::Deny(id) => self.answer_card(&id, || Ok(gate.deny(&id)?)),
            Request::UpdateReviewCards(scope) => {
                self.daemon.update_review_cards(self.peer_pid, &scope);
                done(())
            }
            Request::Sessions => done(gate.list_sessions()),
            Request::Revoke(id) => done(gate.sessions.revoke(id.as_deref())?),
            Request::Grants => done(gate.grants()),
            Request::RevokeGrant(id) => done(gate.revoke_grant(&id)?),
            Request::Follow => self.follow(),
            Request::Finish => self.finish(),
            Request::AuditSessions => {
                let reader = self.read_log(Filter::default())?;
                self.send_rows(reader.sessions())?;
                done(reader.checked())
            }
            Request::AuditActivity(filter) => {
                let reader = self.read_log(filter)?;
                self.send_rows(reader.activity())?;
                done(reader.checked())
            }
            Request::Report(filter) => done(self.read_log(filter)?.report()),
        }
    }

    fn answer_card(&self, id: &str, answer: impl FnOnce() -> Result<(), Failure>) -> Answer {
        done(answer_card(&*self.daemon, id, answer)?)
    }

    fn authority(&self) -> Result<&Authority, Failure> {
        self.authority.as_ref().ok_or(Failure::NeedsPassphrase)
    }

    /// A remembered passphrase is enough for this.
    fn read_log(&self, filter: Filter) -> Result<Reader, Failure> {
        let authority = self.authority.clone().or_else(|| self.recalled()).ok_or(Failure::NeedsPassphrase)?;
        Ok(self.gate.secrets.read_log(&authority)?.with_filter(filter))
    }

    /// It is looked up at each use, so that no connection can keep it past its end.
    fn recalled(&self) -> Option<Authority> {
        self.gate.recall(self.peer.filter(|_| self.wants_recall)?)
    }

    fn remember(&self) -> Answer {
        let authority = self.authority()?;
        if let Some(command) = self.peer {
            self.gate.remember(command, authority)?;
        }
        done(())
    }

    fn snapshot(&self) -> Result<Arc<Snapshot>, Failure> {
        self.gate.secrets.snapshot().or(Err(Failure::Locked))
    }

    fn status(&self) -> Status {
        Status {
            state: if self.snapshot().is_ok() { State::Unlocked } else { State::Locked },
            pid: Some(std::process::id()),
            proxy: Some(self.daemon.proxy_address()),
            admin: Some(self.daemon.admin_address()),
            version: Some(VERSION.into()),
            is_relay: false,
            export: self.gate.journal.export_status(),
        }
    }

    fn unlock(&mut self, passphrase: &Secret) -> Answer {
        let authority = self.gate.secrets.unlock(passphrase)?;
        let log_was_altered = authority.log_was_altered;
        self.authority = Some(authority);
        done(log_was_altered)
    }

    fn policy(&self) -> Answer {
        let snapshot = self.snapshot()?;
        let policy = &snapshot.policy;
        done(PolicyText { text: policy.text.clone(), version: policy.version.clone(), roots: snapshot.roots.clone() })
    }

    fn change(&self, policy: Option<PolicyChange>, roots: Roots, secrets: Vec<(Name, Option<Private>)>) -> Answer {
        let mut change = Change { policy, roots, secrets: Vec::new() };
        for (name, value) in secrets {
            let secret = value.map(|value| Secret::from_input(&value)).transpose().map_err(Failure::other)?;
            change.secrets.push((name, secret));
        }
        done(self.gate.secrets.change(change, self.authority()?)?)
    }

    fn copy_vault(&self) -> Answer {
        let vault = self.gate.secrets.copy_vault(self.authority()?)?;
        // The command copies the log next, which must hold the head that this copy of the vault keeps.
        self.gate.journal.sync()?;
        done(vault)
    }

    fn prepare(&self, scope: Option<&[Name]>, texts: &[String]) -> Answer {
        let snapshot = self.snapshot()?;
        for name in scope.unwrap_or_default() {
            if snapshot.policy.credential(name.as_str()).is_none() {
                let message = format!("there is no credential `{name}`; `garita list` shows those there are");
                return Err(Failure::Other(message));
            }
        }
        let exports = self.daemon.exports(&snapshot, scope);
        if let Err(error) = self.daemon.write_public_files(&snapshot, &exports) {
            return Err(Failure::Other(format!("cannot write the trust bundle: {error}")));
        }
        done(Prepared {
            exports,
            sandbox: snapshot.policy.sandbox.clone(),
            shares_logins: snapshot.policy.agent_logins == AgentLogins::Shared,
            login_placeholders: login_placeholders(&snapshot.policy),
            lent_logins: Default::default(),
            own_ports: self.gate.own_ports.list(),
            has_tunnels: snapshot.policy.has_tunnels,
            holds_secret: texts.iter().map(|text| snapshot.finds_secret_in(text)).collect(),
            can_show_cards: self.gate.journal.has_viewer() || self.daemon.can_notify(),
        })
    }

    fn launch(&mut self, launch: Launch) -> Answer {
        self.send(&Reply::Ready)?;
        self.output.flush()?;
        let descriptors = garita_fdpass::receive(self.stream, &mut [0])?;
        // The launcher lives as long as the agent, which must not find any authority in it.
        let authority = self.authority.take().or_else(|| self.recalled().filter(|_| launch.confined));
        self.wants_recall = false;
        self.launched = start_session(&*self.daemon, launch, descriptors, authority.as_ref())?;
        done(self.launched.as_ref().map(SessionHandle::id))
    }

    fn attach(&mut self, lending: Lending) -> Answer {
        // `attach` runs for days, and needs no authority to make the link again.
        let authority = self.authority.take().ok_or(Failure::NeedsPassphrase)?;
        self.machine = Some(self.gate.attach(lending, &authority)?);
        done(())
    }

    fn link(&mut self) -> Answer {
        let machine = self.machine.clone().ok_or(Failure::NeedsPassphrase)?;
        self.send(&Reply::Ready)?;
        self.output.flush()?;
        let socket = garita_fdpass::receive(self.stream, &mut [0])?.pop();
        let socket = socket.ok_or_else(|| Failure::other("no socket came with the link"))?;
        let daemon = self.daemon.clone();
        let runtime = self.runtime.clone();
        done(runtime.block_on(serve_link(&*daemon, machine, socket, self.peer_pid, || {
            // If `attach` has gone, the link ends anyway.
            let _ = self.send_rows([()]);
            let _ = self.output.flush();
        }))?)
    }

    fn finish(&mut self) -> Answer {
        let session = self.launched.take().ok_or_else(|| Failure::other("this connection has launched nothing"))?;
        let mut announced = HashSet::new();
        while self.runtime.block_on(next_missed_card(&self.gate, &session, &mut announced)) {
            self.send_rows([()])?;
            self.output.flush()?;
        }
        let report = self.gate.report_on(&session);
        done(Finished { head: self.gate.journal.sync()?.to_string(), report })
    }

    /// Ends only when the client has gone.
    fn follow(&mut self) -> Answer {
        let mut changes = self.gate.journal.changes();
        let mut notices = self.gate.journal.notices();
        let _viewer = self.gate.journal.viewer();
        let mut news = Some(News::Cards(self.gate.card_ids()));
        // Reading no bytes is how a socket tells that its other end has closed.
        while rustix::net::recv(self.stream, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) != Ok((0, 0)) {
            self.send_rows(news)?;
            self.output.flush()?;
            news = self.runtime.block_on(async {
                tokio::select! {
                    Ok(notice) = notices.recv() => Some(News::Notice(notice)),
                    _ = changes.changed() => Some(News::Cards(self.gate.card_ids())),
                    () = tokio::time::sleep(FOLLOWER_CHECK) => None,
                }
            });
        }
        done(())
    }

    fn send_rows(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Answer {
        for row in rows {
            self.send(&Reply::Row(to_raw_value(&row).map_err(Failure::other)?))?;
        }
        done(())
    }

    fn send(&mut self, reply: &Reply) -> io::Result<()> {
        serde_json::to_writer(&mut self.output, reply)?;
        self.output.write_all(b"\n")
    }
}

fn done(value: impl Serialize) -> Answer {
    to_raw_value(&value).map_err(Failure::other)
}
