//! A message's frame, and the fields inside it.

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A byte for the kind, and four for the length.
pub const HEADER_BYTES: usize = 5;

#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u8,
    /// `None` where the length is too small to count its own four bytes.
    pub body_bytes: Option<usize>,
}

impl Header {
    /// It gives `None` until the whole header has come.
    pub fn peek(input: &[u8]) -> Option<Self> {
        let [kind, length @ ..] = *input.first_chunk::<HEADER_BYTES>()?;
        Some(Self { kind, body_bytes: (u32::from_be_bytes(length) as usize).checked_sub(4) })
    }
}

/// Appends a message whose body `write_body` appends.
pub(super) fn put_message(output: &mut BytesMut, kind: u8, write_body: impl FnOnce(&mut BytesMut)) {
    output.put_u8(kind);
    put_with_length(output, write_body);
}

pub(super) fn put_with_length(output: &mut BytesMut, write_body: impl FnOnce(&mut BytesMut)) {
    let start = output.len();
    output.put_u32(0);
    write_body(output);
    let length = (output.len() - start) as u32;
    output[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub(super) fn put_string(output: &mut BytesMut, text: &[u8]) {
    output.put_slice(text);
    output.put_u8(0);
}

/// What is left of a message's body. Each call gives `None` if the body ends too soon.
#[derive(Clone)]
pub struct Fields(pub Bytes);

impl Fields {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    pub fn number(&mut self) -> Option<u32> {
        self.0.try_get_u32().ok()
    }

    pub fn count(&mut self) -> Option<u16> {
        self.0.try_get_u16().ok()
    }

    pub fn string(&mut self) -> Option<Bytes> {
        let text = self.0.split_to(memchr::memchr(0, &self.0)?);
        self.0.advance(1);
        Some(text)
    }

    /// A count, and that many of whatever `item` reads.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    /// A value with its length before it. The inner `None` is SQL's null.
    pub fn value(&mut self) -> Option<Option<Bytes>> {
        match self.number()? {
            u32::MAX => Some(None),
            length => (length as usize <= self.0.len()).then(|| Some(self.0.split_to(length as usize))),
        }
    }

    pub fn end(&self) -> Option<()> {
        self.0.is_empty().then_some(())
    }
}
