//! A stream of any length sealed under a passphrase, for backups. Each block is bound to its place, and a short one
//! ends the stream, so nothing can be reordered or cut unnoticed.

use std::io::{self, Read, Write};

use garita_policy::Secret;

use crate::blocks::{BLOCK_BYTES, BlockCipher};
use crate::error::Error;
use crate::sealing::{DataKey, KEY_BYTES, NONCE_BYTES, TAG_BYTES, Wrapping};

/// It names the format's version, which fixes the Argon2 settings too.
const MAGIC: &[u8; 16] = b"garita-backup-1\n";

pub struct Sealer<W> {
    output: W,
    cipher: BlockCipher,
    block: Vec<u8>,
    next_index: u64,
}

impl<W: Write> Sealer<W> {
    pub fn new(mut output: W, passphrase: &Secret) -> Result<Self, Error> {
        let key = DataKey::generate();
        let wrapping = Wrapping::generate();
        output.write_all(MAGIC)?;
        output.write_all(&wrapping.salt)?;
        output.write_all(&wrapping.wrap(passphrase, MAGIC, &key)?)?;
        Ok(Self { output, cipher: BlockCipher(key), block: Vec::new(), next_index: 0 })
    }

    /// Writes the short block that ends the stream.
    pub fn finish(mut self) -> io::Result<W> {
        self.write_block()?;
        Ok(self.output)
    }

    fn write_block(&mut self) -> io::Result<()> {
        let block = std::mem::take(&mut self.block);
        self.cipher.write_block(self.next_index, block, &mut self.output)?;
        self.next_index += 1;
        Ok(())
    }
}

impl<W: Write> Write for Sealer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..taken]);
        if self.block.len() == BLOCK_BYTES {
            self.write_block()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

pub struct Opener<R> {
    input: R,
    cipher: BlockCipher,
    block: io::Cursor<Vec<u8>>,
    /// Absent after the last block.
    next_index: Option<u64>,
}

impl<R: Read> Opener<R> {
    pub fn new(mut input: R, passphrase: &Secret) -> Result<Self, Error> {
        if read_header_field(&mut input)? != *MAGIC {
            return Err(Error::NoBackup);
        }
        let salt = read_header_field(&mut input)?;
        let wrapped_key: [u8; NONCE_BYTES + KEY_BYTES + TAG_BYTES] = read_header_field(&mut input)?;
        let key = Wrapping::with_salt(salt).open(passphrase, MAGIC, &wrapped_key)?;
        Ok(Self { input, cipher: BlockCipher(key), block: io::Cursor::default(), next_index: Some(0) })
    }
}

impl<R: Read> Read for Opener<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_used_up = self.block.position() == self.block.get_ref().len() as u64;
        if is_used_up && let Some(index) = self.next_index {
            let block = self.cipher.read_block(index, &mut self.input)?;
            self.next_index = (block.len() == BLOCK_BYTES).then_some(index + 1);
            self.block = io::Cursor::new(block);
        }
        self.block.read(buffer)
    }
}

fn read_header_field<const N: usize>(input: &mut impl Read) -> Result<[u8; N], Error> {
    let mut field = [0; N];
    input.read_exact(&mut field).or(Err(Error::NoBackup))?;
    Ok(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(sealed: &[u8]) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        Opener::new(sealed, &Secret::new(b"passphrase")).unwrap().read_to_end(&mut content)?;
        Ok(content)
    }

    #[test]
    fn a_stream_that_is_cut_between_two_blocks_does_not_open() {
        let content = vec![7; 2 * BLOCK_BYTES];
        let mut sealer = Sealer::new(Vec::new(), &Secret::new(b"passphrase")).unwrap();
        sealer.write_all(&content).unwrap();
        let sealed = sealer.finish().unwrap();
        assert!(open(&sealed).unwrap() == content);

        let without_last_block = &sealed[..sealed.len() - NONCE_BYTES - TAG_BYTES];
        assert_eq!(open(without_last_block).unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
