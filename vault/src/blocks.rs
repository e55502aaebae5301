//! Encrypts long data in blocks of 1 MiB. Each block is bound to its index, so it opens nowhere else.
//!
//! A backup is a stream of such blocks. A request body that waits for approval is a [`BlockFile`].

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use crate::sealing::{DataKey, NONCE_BYTES, TAG_BYTES};

pub const BLOCK_BYTES: usize = 1 << 20;
const SEALED_BLOCK_BYTES: usize = NONCE_BYTES + BLOCK_BYTES + TAG_BYTES;

/// A scratch file of whole blocks, in any order. Its key is only in memory, so the file is useless once this is gone.
pub struct BlockFile {
    file: File,
    cipher: BlockCipher,
}

impl BlockFile {
    pub fn new(file: File) -> Self {
        Self { file, cipher: BlockCipher(DataKey::generate()) }
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Stores a block, which must have exactly [`BLOCK_BYTES`].
    pub fn write(&self, index: u64, block: Vec<u8>) -> io::Result<()> {
        assert_eq!(block.len(), BLOCK_BYTES, "a block's place in the file depends on its length");
        self.cipher.write_block(index, block, &mut self.cursor_at(index))
    }

    pub fn read(&self, index: u64) -> io::Result<Vec<u8>> {
        self.cipher.read_block(index, &mut self.cursor_at(index))
    }

    fn cursor_at(&self, index: u64) -> FileCursor<'_> {
        FileCursor { file: &self.file, offset: index * SEALED_BLOCK_BYTES as u64 }
    }
}

pub(crate) struct BlockCipher(pub DataKey);

impl BlockCipher {
    /// Writes the block's nonce, ciphertext and tag.
    pub fn write_block(&self, index: u64, mut block: Vec<u8>, output: &mut impl Write) -> io::Result<()> {
        let nonce = self.0.seal_in_place(&index.to_be_bytes(), &mut block);
        output.write_all(&nonce)?;
        output.write_all(&block)
    }

    /// Reads one block, which is short only if the input ends with it. Any damage is `InvalidData`.
    pub fn read_block(&self, index: u64, input: &mut impl Read) -> io::Result<Vec<u8>> {
        let mut nonce = [0; NONCE_BYTES];
        let mut block = vec![0; BLOCK_BYTES + TAG_BYTES];
        read_up_to(input, &mut nonce)?;
        let length = read_up_to(input, &mut block)?;
        block.truncate(length);
        self.0.open_in_place(&index.to_be_bytes(), nonce, &mut block).ok_or(io::ErrorKind::InvalidData)?;
        Ok(block)
    }
}

/// Fills the buffer unless the input ends first. Unlike `read_to_end`, it asks for everything in one call.
fn read_up_to(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// A position in a file that several threads use at once.
struct FileCursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FileCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Write for FileCursor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write_at(bytes, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_encrypted_on_disk_and_opens_only_in_its_own_place() {
        let blocks = BlockFile::new(tempfile::tempfile().unwrap());
        blocks.write(1, vec![b'b'; BLOCK_BYTES]).unwrap();
        blocks.write(0, vec![b'a'; BLOCK_BYTES]).unwrap();
        assert!(blocks.read(0).unwrap() == vec![b'a'; BLOCK_BYTES]);
        assert!(blocks.read(1).unwrap() == vec![b'b'; BLOCK_BYTES]);
        assert_eq!(blocks.read(2).unwrap_err().kind(), io::ErrorKind::InvalidData);

        let mut sealed = vec![0; SEALED_BLOCK_BYTES];
        blocks.file().read_exact_at(&mut sealed, 0).unwrap();
        assert_ne!(sealed[100..132], [b'a'; 32]);
        blocks.file().write_all_at(&sealed, SEALED_BLOCK_BYTES as u64).unwrap();
        assert_eq!(blocks.read(1).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
