//! Reads a body to its end and keeps it: in memory while it is small, and otherwise in an encrypted file with no name.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bytes::Bytes;
use garita_gate::HeldBytes;
use garita_policy::{Code, Refusal};
use garita_vault::blocks::{BLOCK_BYTES, BlockFile};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use sha2::{Digest, Sha256};

use super::held::{Contents, HeldBody, run_blocking};
use super::quota::Reservation;
use crate::error::bad_request;

/// A client that stalls would hold its room for ever.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
/// Left free for the log.
const DISK_RESERVE: u64 = 256 << 20;

pub(crate) struct Spool {
    dir: PathBuf,
    disk_used: Arc<AtomicU64>,
}

impl Spool {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, disk_used: Arc::default() }
    }

    pub async fn hold(&self, body: &mut Incoming, session: Arc<HeldBytes>) -> Result<HeldBody, Refusal> {
        let reservation = Reservation::new(session, self.disk_used.clone(), body.size_hint().lower())?;
        let mut contents = Contents { file: None, blocks: 0, tail: Bytes::new(), reservation };
        let mut hasher = Sha256::new();
        let mut tail = Vec::new();
        while let Some(data) = next_data(body).await? {
            hasher.update(&data);
            contents.reservation.grow_memory_to((tail.len() + data.len()).min(BLOCK_BYTES) as u64)?;
            tail.extend_from_slice(&data);
            while tail.len() > BLOCK_BYTES {
                let rest = tail.split_off(BLOCK_BYTES);
                self.write_block(&mut contents, tail).await?;
                tail = rest;
            }
        }
        contents.tail = tail.into();
        Ok(HeldBody::new(contents, hasher.finalize().into()))
    }

    async fn write_block(&self, contents: &mut Contents, block: Vec<u8>) -> Result<(), Refusal> {
        contents.reservation.add_disk(BLOCK_BYTES as u64)?;
        let file = contents.file.take();
        let index = contents.blocks;
        let dir = self.dir.clone();
        let written = run_blocking(move || {
            let file = match file {
                Some(file) => file,
                None => BlockFile::new(tempfile::tempfile_in(dir)?),
            };
            let disk = rustix::fs::fstatvfs(file.file())?;
            if disk.f_bavail.saturating_mul(disk.f_frsize) < DISK_RESERVE {
                return Err(io::ErrorKind::StorageFull.into());
            }
            file.write(index, block)?;
            Ok(file)
        });
        contents.file = Some(written.await.map_err(cannot_keep)?);
        contents.blocks += 1;
        Ok(())
    }
}

async fn next_data(body: &mut Incoming) -> Result<Option<Bytes>, Refusal> {
    let problem = match tokio::time::timeout(STALL_TIMEOUT, body.frame()).await {
        Ok(None) => return Ok(None),
        Ok(Some(Ok(frame))) => match frame.into_data() {
            Ok(data) => return Ok(Some(data)),
            Err(_trailers) => "has trailers, which a card cannot show",
        },
        Ok(Some(Err(_))) => "was cut short",
        Err(_elapsed) => "stalled",
    };
    Err(bad_request(format!("The request's body {problem}. Nothing was sent.")))
}

fn cannot_keep(error: io::Error) -> Refusal {
    Code::TooLarge.because(format!("The body cannot be kept for approval: {error}. Nothing was sent."))
}
