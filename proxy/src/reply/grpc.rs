//! Follows the messages of a gRPC reply: to decompress them for scrubbing, and because a client that waits for one
//! must get its last bytes, whatever they could begin.

use bytes::{Bytes, BytesMut};
use http::HeaderMap;

use crate::message::{Coding, has_grpc_type};

/// Each message has a flag for compression and a length of four bytes before it.
const PREFIX_BYTES: usize = 5;
/// Sixteen times what gRPC's clients take by default. Only a compressed message is ever held whole.
const MAX_COMPRESSED_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum GrpcError {
    #[error("a compressed message is too large to scrub")]
    TooLarge,
    #[error("a compressed message cannot be decoded")]
    Undecodable,
    #[error("it ends inside a gRPC message")]
    Truncated,
}

pub(crate) struct GrpcMessages {
    coding: Option<Coding>,
    /// The current message's prefix, and if it is compressed, what has come of it.
    buffered: BytesMut,
    remaining: usize,
}

/// Some of a message, uncompressed.
pub(crate) struct MessagePart {
    pub bytes: Bytes,
    pub ends_message: bool,
}

impl GrpcMessages {
    /// `None` where the reply is not gRPC.
    pub fn of(reply: &HeaderMap) -> Option<Self> {
        if !has_grpc_type(reply) {
            return None;
        }
        let coding = reply.get("grpc-encoding").and_then(|name| Coding::named(name.to_str().ok()?));
        Some(Self { coding, buffered: BytesMut::new(), remaining: 0 })
    }

    pub fn check_end(&self) -> Result<(), GrpcError> {
        if self.buffered.is_empty() { Ok(()) } else { Err(GrpcError::Truncated) }
    }

    /// Takes the next part off the front of `input`.
    pub fn next(&mut self, input: &mut Bytes) -> Result<MessagePart, GrpcError> {
        let mut bytes = Bytes::new();
        if self.buffered.len() < PREFIX_BYTES {
            self.buffered.extend(take_up_to(input, PREFIX_BYTES - self.buffered.len()));
            let [_flag, a, b, c, d] = self.buffered[..] else { return Ok(MessagePart { bytes, ends_message: false }) };
            self.remaining = u32::from_be_bytes([a, b, c, d]) as usize;
            if !self.is_compressed() {
                bytes = Bytes::copy_from_slice(&self.buffered);
            } else if self.remaining > MAX_COMPRESSED_BYTES {
                return Err(GrpcError::TooLarge);
            }
        } else {
            let payload = take_up_to(input, self.remaining);
            self.remaining -= payload.len();
            if self.is_compressed() {
                self.buffered.extend_from_slice(&payload);
            } else {
                bytes = payload;
            }
        }
        let ends_message = self.remaining == 0;
        if ends_message {
            if self.is_compressed() {
                bytes = self.decompress()?;
            }
            self.buffered.clear();
        }
        Ok(MessagePart { bytes, ends_message })
    }

    fn is_compressed(&self) -> bool {
        self.buffered[0] != 0
    }

    /// The buffered message as an uncompressed one, with its prefix.
    fn decompress(&mut self) -> Result<Bytes, GrpcError> {
        let payload = self.buffered.split().freeze().slice(PREFIX_BYTES..);
        let decoded = self.coding.and_then(|coding| coding.decode_all(payload, MAX_COMPRESSED_BYTES));
        let decoded = decoded.ok_or(GrpcError::Undecodable)?;
        Ok([&[0][..], &(decoded.len() as u32).to_be_bytes(), &decoded].concat().into())
    }
}

fn take_up_to(input: &mut Bytes, length: usize) -> Bytes {
    input.split_to(length.min(input.len()))
}
