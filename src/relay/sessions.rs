//! Reports this machine's sessions to the daemon, each for as long as its process runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use garita_caller::{Process, Relative, ancestry, session_root};
use garita_policy::{Code, Name, Refusal, ReportedProcess, ReportedSession};
use garita_relay::{Opening, Stream};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::state::{Relay, Session};
use crate::stand_in::link_is_down;

/// A message has room for these with plenty to spare.
const MAX_ANCESTORS: usize = 64;

/// What `garita run` says of the process that it has started.
pub(super) struct Launch {
    pub root: Process,
    pub name: String,
    pub folder: Option<PathBuf>,
    pub confined: bool,
    pub scope: Option<Vec<Name>>,
    pub logins: Option<Vec<String>>,
    pub has_short_bundle: bool,
}

pub(super) async fn launch(relay: &Arc<Relay>, launch: Launch) -> Result<Session, Refusal> {
    let Launch { root, name, folder, confined, scope, logins, has_short_bundle } = launch;
    let mut sessions = relay.sessions.lock().await;
    // It came to the shared port while it had no relay, or its launcher has lost a connection.
    if let Some(session) = sessions.get(&root) {
        return Ok(session.clone());
    }
    // A revoked agent cannot launch its way out. A person can still launch from a shell that was revoked.
    let mut ancestors = ancestry(root, None);
    ancestors.retain(|relative| {
        relative.agent().is_some() || sessions.get(&relative.process).is_some_and(|session| session.is_launched)
    });
    let report = ReportedSession {
        id: relay.id_of(root),
        ancestors: ancestors.iter().take(MAX_ANCESTORS).map(|relative| relay.id_of(relative.process)).collect(),
        root: ReportedProcess { pid: root.pid, path: name },
        project: folder.and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned())),
        confined,
        scope,
        logins,
        has_short_bundle,
    };
    start(relay, &mut sessions, root, report, true).await
}

/// The session of a process that came to the shared port. `ancestors` runs upward from it.
pub(super) async fn around(relay: &Arc<Relay>, ancestors: &[Relative]) -> Result<Session, Refusal> {
    let mut sessions = relay.sessions.lock().await;
    let mut known = ancestors.iter().filter_map(|relative| sessions.get(&relative.process));
    if let Some(launched) = known.find(|session| session.is_launched) {
        return Ok(launched.clone());
    }
    let root = session_root(ancestors).ok_or_else(|| unidentified("its process has ended"))?;
    if let Some(session) = sessions.get(&root.process) {
        return Ok(session.clone());
    }
    let report = ReportedSession {
        id: relay.id_of(root.process),
        ancestors: ancestors.iter().rev().take(MAX_ANCESTORS).map(|relative| relay.id_of(relative.process)).collect(),
        root: describe(root),
        project: None,
        confined: false,
        scope: None,
        logins: None,
        has_short_bundle: false,
    };
    start(relay, &mut sessions, root.process, report, false).await
}

async fn start(
    relay: &Arc<Relay>,
    sessions: &mut HashMap<Process, Session>,
    root: Process,
    report: ReportedSession,
    is_launched: bool,
) -> Result<Session, Refusal> {
    let exit = root.last_of_session(report.confined).exit().map_err(unidentified)?;
    let session = Session {
        id: report.id,
        root,
        is_launched,
        confined: report.confined,
        ended: CancellationToken::new(),
        card_is_missed: Arc::default(),
    };
    let mut stream = relay.open(&Opening::Session(report)).await?;
    let answer: Result<(), Refusal> = garita_relay::receive(&mut stream).await.map_err(|_| link_is_down())?;
    answer?;
    sessions.insert(root, session.clone());

    relay.users.spawn(hold(relay.clone(), session.clone(), stream, exit));
    Ok(session)
}

/// Keeps the session's stream open until its process has ended, even if the link has dropped by then.
async fn hold(relay: Arc<Relay>, session: Session, mut stream: Stream, exit: impl Future<Output = ()>) {
    let hear_of_cards = async {
        while let Ok(()) = garita_relay::receive(&mut stream).await {
            session.card_is_missed.notify_one();
        }
        std::future::pending().await
    };
    tokio::select! {
        () = exit => {}
        () = hear_of_cards => {}
    }
    let _ = stream.write_u8(0).await;
    relay.sessions.lock().await.remove(&session.root);
    session.ended.cancel();
}

pub(super) fn describe(relative: &Relative) -> ReportedProcess {
    let path = relative.path.as_deref().unwrap_or("unknown".as_ref());
    ReportedProcess { pid: relative.process.pid, path: path.display().to_string() }
}

pub(super) fn unidentified(problem: impl std::fmt::Display) -> Refusal {
    Code::Unidentified.because(format!("Garita cannot tell who is calling: {problem}."))
}
