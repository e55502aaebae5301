//! A body that is kept whole until a decision, and the ways of looking into it.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use garita_policy::Refusal;
use garita_vault::blocks::{BLOCK_BYTES, BlockFile};
use http::HeaderMap;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::quota::Reservation;
use crate::error::bad_request;
use crate::message::Coding;

/// The most that is read back, or decoded, in order to understand a body.
const MAX_INSPECTED_BYTES: usize = 32 << 20;
/// Parsing more than this would hold up other requests, so it is done on another thread.
const MAX_INLINE_BYTES: u64 = 16 << 10;
static LARGE_INSPECTIONS: Semaphore = Semaphore::const_new(2);
static LARGE_STARTS: Semaphore = Semaphore::const_new(2);

#[derive(Clone)]
pub(crate) struct HeldBody {
    pub length: u64,
    pub sha256: [u8; 32],
    contents: Arc<Contents>,
}

/// Whole blocks in the file, and the rest in memory.
pub(super) struct Contents {
    pub file: Option<BlockFile>,
    pub blocks: u64,
    pub tail: Bytes,
    pub reservation: Reservation,
}

impl HeldBody {
    pub(super) fn new(contents: Contents, sha256: [u8; 32]) -> Self {
        let length = contents.blocks * BLOCK_BYTES as u64 + contents.tail.len() as u64;
        Self { length, sha256, contents: Arc::new(contents) }
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub fn in_memory(tail: Bytes) -> Self {
        let sha256 = <sha2::Sha256 as sha2::Digest>::digest(&tail).into();
        Self::new(Contents { file: None, blocks: 0, tail, reservation: Reservation::default() }, sha256)
    }

    /// Whether what is parsed from the body may be kept for its card. That is so where the session's quota counts the
    /// body's whole size, which it does not for a body that is compressed or on disk.
    pub fn may_keep_parsed(&self, headers: &HeaderMap) -> bool {
        self.contents.blocks == 0 && Coding::of(headers) == Ok(None)
    }

    pub fn stream(&self) -> BoxStream<'static, io::Result<Bytes>> {
        let contents = self.contents.clone();
        let pieces = stream::iter(0..=contents.blocks).then(move |index| {
            let contents = contents.clone();
            async move {
                if index == contents.blocks {
                    return Ok(contents.tail.clone());
                }
                run_blocking(move || contents.read_block(index)).await
            }
        });
        pieces.boxed()
    }

    /// The first megabyte or so, as it came.
    pub async fn first_block(&self) -> Result<Bytes, Refusal> {
        Ok(self.stream().try_next().await.map_err(unreadable)?.unwrap_or_default())
    }

    /// At most `limit` bytes from the start, decoded as `headers` say, or none if that fails. Only a few bodies are
    /// read back at a time, so the caller keeps the turn for as long as it keeps the bytes.
    pub async fn start(&self, headers: &HeaderMap, limit: usize) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let turn = LARGE_STARTS.acquire().await.expect("it is never closed");
        if Coding::of(headers) != Ok(None) {
            let start = self.inspect(headers, move |body| body[..body.len().min(limit)].to_vec()).await?;
            return Ok((start.unwrap_or_default(), turn));
        }
        let mut blocks = self.stream();
        let mut start = Vec::new();
        while start.len() < limit
            && let Some(block) = blocks.try_next().await.map_err(unreadable)?
        {
            start.extend_from_slice(&block[..block.len().min(limit - start.len())]);
        }
        Ok((start, turn))
    }

    /// Adds up what `count` finds in each block, as it came and with the `overlap` bytes before it.
    pub async fn count_in_blocks(
        &self,
        overlap: usize,
        mut count: impl FnMut(&[u8]) -> usize,
    ) -> Result<usize, Refusal> {
        let mut blocks = self.stream();
        let mut window = Vec::new();
        let mut found = 0;
        while let Some(block) = blocks.try_next().await.map_err(unreadable)? {
            window.drain(..window.len().saturating_sub(overlap));
            window.extend_from_slice(&block);
            found += count(&window);
        }
        Ok(found)
    }

    /// Applies `look` to the whole body, decoded as `headers` say. Gives `None` where that is too large or fails.
    pub async fn inspect<T: Send + 'static>(
        &self,
        headers: &HeaderMap,
        look: impl FnOnce(&[u8]) -> T + Send + 'static,
    ) -> Result<Option<T>, Refusal> {
        let coding = match Coding::of(headers) {
            Ok(None) if self.length <= MAX_INLINE_BYTES => return Ok(Some(look(&self.contents.tail))),
            Ok(coding) if self.length <= MAX_INSPECTED_BYTES as u64 => coding,
            _ => return Ok(None),
        };
        let turn = LARGE_INSPECTIONS.acquire().await;
        let contents = self.contents.clone();
        let inspection = run_blocking(move || {
            let _turn = turn;
            let whole = contents.read_all()?;
            Ok(match coding {
                Some(coding) => coding.decode_all(whole.into(), MAX_INSPECTED_BYTES).map(|plain| look(&plain)),
                None => Some(look(&whole)),
            })
        });
        inspection.await.map_err(unreadable)
    }
}

impl Contents {
    fn read_block(&self, index: u64) -> io::Result<Bytes> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.read(index).map(Bytes::from)
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut whole = Vec::new();
        for index in 0..self.blocks {
            whole.extend_from_slice(&self.read_block(index)?);
        }
        whole.extend_from_slice(&self.tail);
        Ok(whole)
    }
}

pub(super) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn unreadable(error: io::Error) -> Refusal {
    bad_request(format!("The held body cannot be read back: {error}. Nothing was sent."))
}
