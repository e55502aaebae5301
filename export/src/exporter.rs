//! The task that keeps the collector up to date, for as long as the daemon runs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use garita_audit::{Head, SignedHead};
use garita_gate::{ExportPermit, Gate};
use http::StatusCode;
use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::batch::Batch;
use crate::collector::Collector;
use crate::error::Error;
use crate::otlp::Attributes;

/// The log is signed this often too, so looking more often would only add signatures.
const INTERVAL: Duration = Duration::from_secs(1);
/// The pause doubles after each failure, up to this.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// With the record that crosses it, a request stays under 1 MiB, which is the usual limit of a reverse proxy.
const BATCH_BYTES: usize = 512 << 10;

struct Exporter {
    permit: Arc<ExportPermit>,
    collector: Collector,
    /// The collector has the log up to this head. It is unknown until the vault has been read.
    exported: Option<Head>,
    batch_bytes: usize,
    /// How many records the collector has rejected for good.
    rejected: u64,
}

pub async fn run(gate: Arc<Gate>) {
    loop {
        let permit = Arc::new(gate.export_permit().await);
        let exporter = Exporter {
            permit: permit.clone(),
            collector: Collector::default(),
            exported: None,
            batch_bytes: BATCH_BYTES,
            rejected: 0,
        };
        // A lock drops the exporter, and with it the keys, the credential and the connection.
        tokio::select! {
            biased;
            _ = permit.cancellation() => {}
            _ = Box::pin(exporter.keep_up()) => {}
        }
    }
}

impl Exporter {
    /// Every failure is tried again, even one that OTLP calls final, since giving up would lose the records.
    async fn keep_up(mut self) -> Infallible {
        let mut pause_after_failure = INTERVAL;
        loop {
            let Err(error) = self.catch_up().await else {
                pause_after_failure = INTERVAL;
                tokio::time::sleep(INTERVAL).await;
                continue;
            };
            self.set_problem(Some(error.to_string()));
            let pause = match error {
                Error::Status { status: StatusCode::PAYLOAD_TOO_LARGE, .. } if self.batch_bytes > 1 => {
                    self.batch_bytes /= 2;
                    continue;
                }
                Error::Status { retry_after: Some(wanted), .. } => wanted.clamp(INTERVAL, MAX_RETRY_AFTER),
                _ => pause_after_failure,
            };
            tokio::time::sleep(pause).await;
            pause_after_failure = MAX_PAUSE.min(pause_after_failure * 2);
        }
    }

    /// Sends all that has been logged so far.
    async fn catch_up(&mut self) -> Result<(), Error> {
        let exported = match self.exported {
            Some(head) => head,
            None => self.blocking(ExportPermit::resume).await??,
        };
        self.exported = Some(exported);
        let Some(mut backlog) = self.blocking(move |permit| permit.backlog(exported)).await?? else { return Ok(()) };
        let resource = resource(&backlog.end).await;
        let max_bytes = self.batch_bytes;
        let mut is_first = true;
        loop {
            let take = move |permit: &ExportPermit| (Batch::take(&mut backlog, is_first, max_bytes, permit), backlog);
            let (batch, rest) = self.blocking(take).await?;
            if batch.records.bytes() > 0 {
                let rejected = self.collector.post(&self.permit, batch.records.into_request(&resource)).await?;
                self.rejected = self.rejected.saturating_add(rejected);
            }
            if let Some(head) = batch.reaches {
                self.exported = Some(head);
                self.blocking(move |permit| permit.confirm(head)).await??;
            }
            let rejected = self.rejected;
            self.set_problem((rejected > 0).then(|| format!("the collector has rejected {rejected} of the records")));
            if batch.is_last {
                return Ok(());
            }
            backlog = rest;
            is_first = false;
        }
    }

    fn set_problem(&self, problem: Option<String>) {
        if self.permit.set_problem(problem.as_deref())
            && let Some(problem) = problem
        {
            tracing::warn!("cannot export the log: {}", self.permit.mask(&problem));
        }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ExportPermit) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let permit = self.permit.clone();
        Ok(spawn_blocking(move || work(&permit)).await?)
    }
}

/// Says whose log this is.
async fn resource(end: &SignedHead) -> Attributes {
    static HOST_NAME: OnceCell<Option<String>> = OnceCell::const_new();
    let mut attributes = Attributes::default();
    attributes.text("service.name", "garita");
    attributes.text("service.version", env!("CARGO_PKG_VERSION"));
    attributes.text("service.instance.id", hex::encode(end.public_key));
    attributes.optional_text("host.name", HOST_NAME.get_or_init(host_name).await.as_deref());
    attributes.optional_text("process.owner", std::env::var("USER").ok());
    attributes
}

async fn host_name() -> Option<String> {
    let output = Command::new("uname").arg("-n").output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}
