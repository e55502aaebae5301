//! Permission to send the log to the collector that the policy names. No session is behind it, only the policy.

use std::borrow::Cow;
use std::sync::Arc;

use garita_audit::{Backlog, Head};
use garita_policy::{Code, CollectorUrl, Export, Inject, Refusal};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::gate::Gate;
use crate::journal::ExportProgress;
use crate::scrub::encode_basic;
use crate::secrets::Snapshot;

/// It holds until the vault is locked or changed.
pub struct ExportPermit {
    pub(super) gate: Arc<Gate>,
    pub(super) snapshot: Arc<Snapshot>,
}

/// The header that carries the collector's credential.
pub struct SecretHeader<'a> {
    pub name: &'a str,
    pub value: Zeroizing<Vec<u8>>,
}

impl Gate {
    /// Waits until the vault is unlocked, with a policy that exports the log.
    pub async fn export_permit(self: &Arc<Self>) -> ExportPermit {
        loop {
            let advanced = self.epoch.next();
            if let Ok(snapshot) = self.secrets.snapshot() {
                if snapshot.policy.audit.export.is_some() {
                    return ExportPermit { gate: self.clone(), snapshot };
                }
                *self.journal.export.lock() = None;
            }
            advanced.await;
        }
    }
}

impl ExportPermit {
    pub fn collector(&self) -> &CollectorUrl {
        &self.settings().otlp
    }

    /// `None` where the policy names no credential.
    pub fn secret_header(&self) -> Result<Option<SecretHeader<'_>>, Refusal> {
        let Some(name) = &self.settings().credential else { return Ok(None) };
        let Some(secret) = self.snapshot.slot(name).and_then(|slot| slot.stored.load_full()) else {
            return Err(Code::Policy.because(format!("`{name}` has no secret yet; run `garita secret set {name}`")));
        };
        let secret = secret.expose();
        let http = self.snapshot.policy.credential(name.as_str()).and_then(|credential| credential.http());
        let (name, value) = match http.map(|http| &http.inject[0]) {
            Some(Inject::Bearer) => ("authorization", Zeroizing::new([b"Bearer ", secret].concat())),
            Some(Inject::Basic(user)) => ("authorization", encode_basic(user.as_bytes(), secret)),
            Some(Inject::Header(header)) => (header.as_str(), Zeroizing::new(secret.to_vec())),
            _ => return Err(Code::Policy.because(format!("`{name}` does not go into a header"))),
        };
        Ok(Some(SecretHeader { name, value }))
    }

    /// Masks every stored secret. The log has done so too, but not while the vault was locked or before one was stored.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.snapshot.masks_for_people().mask_text(text)
    }

    /// Gives the head up to which the collector has the log. If the log no longer passes through that head, its
    /// records have other numbers now, and the export starts again. Blocks.
    pub fn resume(&self) -> Result<Head, Error> {
        let mut exported = self.gate.secrets.exported_head()?;
        if exported.count > 0 && self.gate.journal.log.lost(Some(exported)).map_err(Error::Log)?.is_some() {
            exported = Head::default();
            self.gate.secrets.store_exported_head(exported)?;
        }
        let progress = ExportProgress { collector: self.collector().to_string(), exported, problem: None };
        *self.gate.journal.export.lock() = Some(progress);
        Ok(exported)
    }

    /// What has been logged after this head, if anything has. Blocks.
    pub fn backlog(&self, exported: Head) -> Result<Option<Backlog>, Error> {
        let log = &self.gate.journal.log;
        if log.head() == exported {
            return Ok(None);
        }
        let reader = log.reader().map_err(Error::Log)?;
        // A power cut must not take back a head that the collector holds, which would look like tampering.
        self.gate.journal.sync()?;
        reader.backlog(exported.count).map(Some).map_err(Error::Log)
    }

    /// Notes that the collector has the log up to this head. Blocks.
    pub fn confirm(&self, exported: Head) -> Result<(), Error> {
        self.gate.secrets.store_exported_head(exported)?;
        if let Some(progress) = &mut *self.gate.journal.export.lock() {
            progress.exported = exported;
        }
        Ok(())
    }

    /// Sets what `garita status` says is wrong with the export. Gives whether that has changed.
    pub fn set_problem(&self, problem: Option<&str>) -> bool {
        let problem = problem.map(|problem| self.mask(problem).into_owned());
        let mut progress = self.gate.journal.export.lock();
        let progress = progress.get_or_insert_with(|| ExportProgress {
            collector: self.collector().to_string(),
            exported: Head::default(),
            problem: None,
        });
        std::mem::replace(&mut progress.problem, problem.clone()) != problem
    }

    pub fn check(&self) -> Result<(), Refusal> {
        if Arc::ptr_eq(&self.gate.secrets.snapshot()?, &self.snapshot) {
            Ok(())
        } else {
            Err(Code::Policy.because("The vault has changed."))
        }
    }

    /// Resolves when the permit no longer holds.
    pub async fn cancellation(&self) -> Refusal {
        loop {
            let advanced = self.gate.epoch.next();
            if let Err(refusal) = self.check() {
                return refusal;
            }
            advanced.await;
        }
    }

    fn settings(&self) -> &Export {
        self.snapshot.policy.audit.export.as_ref().expect("the permit was given for it")
    }
}
