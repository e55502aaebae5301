//! An encrypted file with no name, which holds the whole blocks of a large body. Every call blocks.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use bytes::Bytes;
use zeroize::Zeroizing;

pub(super) const BLOCK_BYTES: usize = 1 << 20;
const STORED_BLOCK_BYTES: usize = BLOCK_BYTES + 16;
/// Left free for the log.
const DISK_RESERVE: u64 = 256 << 20;

pub(super) struct BlockFile {
    file: File,
    key: LessSafeKey,
}

impl BlockFile {
    pub fn create(dir: &Path) -> io::Result<Self> {
        let mut key = Zeroizing::new([0; 32]);
        aws_lc_rs::rand::fill(&mut *key).map_err(io::Error::other)?;
        let key = UnboundKey::new(&AES_256_GCM, &*key).map_err(io::Error::other)?;
        Ok(Self { file: tempfile::tempfile_in(dir)?, key: LessSafeKey::new(key) })
    }

    pub fn write(&self, index: u64, mut block: Vec<u8>) -> io::Result<()> {
        let disk = rustix::fs::fstatvfs(&self.file)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < DISK_RESERVE {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.key.seal_in_place_append_tag(nonce(index), Aad::empty(), &mut block).map_err(io::Error::other)?;
        self.file.write_all_at(&block, index * STORED_BLOCK_BYTES as u64)
    }

    pub fn read(&self, index: u64) -> io::Result<Bytes> {
        let mut block = vec![0; STORED_BLOCK_BYTES];
        self.file.read_exact_at(&mut block, index * STORED_BLOCK_BYTES as u64)?;
        self.key.open_in_place(nonce(index), Aad::empty(), &mut block).map_err(io::Error::other)?;
        Ok(Bytes::from(block).slice(..BLOCK_BYTES))
    }
}

/// Each file has a key of its own, so a block's index is nonce enough.
fn nonce(index: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&index.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}
