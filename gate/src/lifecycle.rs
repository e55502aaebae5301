//! Opens and closes the gate, and does its periodic work.

use std::sync::{Arc, Weak};
use std::time::Duration;

use garita_audit::{Happening, Log, Note, PublicKeys};
use garita_policy::file::Span;
use garita_vault::Vault;

use crate::approvals::Approvals;
use crate::clock::Clock;
use crate::epoch::Epoch;
use crate::error::Error;
use crate::gate::Gate;
use crate::home::Home;
use crate::journal::{Journal, LogBudget};
use crate::own_ports::OwnPorts;
use crate::rate::RateLimits;
use crate::remembered::RememberedShells;
use crate::secrets::Secrets;
use crate::sessions::Sessions;

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_secs(1);

impl Gate {
    /// Opens the log, and the vault in its locked state. Call it inside the runtime.
    pub fn open(home: &Home, clock: Arc<dyn Clock>) -> Result<Arc<Self>, Error> {
        let vault = Vault::open(&home.vault())?;
        let keys = PublicKeys::from_bytes(&vault.public()?);
        let keys = keys.ok_or_else(|| garita_vault::Error::Damaged("its public keys are malformed".into()))?;
        let journal = Arc::new(Journal::new(Log::open(&home.audit(), &home.audit_index(), keys).map_err(Error::Log)?));
        journal.note(Note::new(Happening::DaemonStarted, format!("Garita {}", env!("CARGO_PKG_VERSION"))));
        let epoch = Arc::new(Epoch::default());
        let gate = Arc::new(Self {
            sessions: Arc::new(Sessions::new(home, journal.clone(), epoch.clone())),
            approvals: Arc::new(Approvals::new(journal.clone(), clock.clone())),
            secrets: Secrets::new(vault, journal.clone(), epoch.clone(), clock.clone()),
            journal,
            own_ports: OwnPorts::default(),
            rates: RateLimits::default(),
            remembered: RememberedShells::default(),
            unidentified_budget: LogBudget::default(),
            epoch: epoch.clone(),
            clock,
        });
        tokio::spawn(keep_house(Arc::downgrade(&gate)));
        tokio::spawn(follow_epoch(Arc::downgrade(&gate), epoch));
        Ok(gate)
    }

    /// Ends every session, then signs and syncs the log. Blocks.
    pub fn close(&self) {
        for agent in self.sessions.all() {
            self.sessions.end(&agent, "the daemon stopped");
        }
        self.withdraw_outdated_cards();
        self.note_counted_refusals();
        self.journal.note(Note::new(Happening::DaemonStopped, ""));
        self.lock("the daemon stopped");
    }

    /// Blocks.
    fn do_housekeeping(&self) {
        self.approvals.lock().expire_cards();
        self.note_counted_refusals();
        self.secrets.store_audit_head();
        self.journal.measure_disk();
        if let Err(error) = self.prune_log() {
            tracing::debug!("cannot prune the log: {error}");
        }
        if let Err(error) = self.journal.log.update_index() {
            tracing::debug!("cannot index the log: {error}");
        }
        if self.secrets.is_idle() {
            self.lock("no request came within `lock_after`");
        }
    }

    fn prune_log(&self) -> Result<(), Error> {
        let Ok(snapshot) = self.secrets.snapshot() else { return Ok(()) };
        let settings = &snapshot.policy.audit;
        let Some(Span(keep)) = settings.keep else { return Ok(()) };
        let exported = if settings.export.is_some() { self.secrets.exported_head()?.count } else { u64::MAX };
        self.journal.log.retain(keep, exported).map_err(Error::Log)
    }

    fn note_counted_refusals(&self) {
        self.journal.note_counted_refusals(&self.unidentified_budget, Note::new);
        for agent in self.sessions.all() {
            self.journal.note_counted_refusals(&agent.log_budget, |event, detail| agent.note(event, detail));
        }
    }
}

async fn keep_house(gate: Weak<Gate>) {
    loop {
        tokio::time::sleep(HOUSEKEEPING_INTERVAL).await;
        let Some(gate) = gate.upgrade() else { return };
        let _ = tokio::task::spawn_blocking(move || gate.do_housekeeping()).await;
    }
}

/// Takes an outdated card off the desktop at once, and not only when somebody next looks at the list.
async fn follow_epoch(gate: Weak<Gate>, epoch: Arc<Epoch>) {
    loop {
        let advanced = epoch.next();
        match gate.upgrade() {
            Some(gate) => gate.withdraw_outdated_cards(),
            None => return,
        }
        advanced.await;
    }
}
