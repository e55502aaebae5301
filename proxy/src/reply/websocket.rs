//! Scrubs a WebSocket message by message, across its fragments. Masks keep lengths, so every frame keeps its header.

use std::collections::VecDeque;
use std::io::{self, Cursor};
use std::time::Duration;

use garita_gate::Scrubber;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::OpCode;

/// Frames that wait behind the possible beginning of a secret. Only a hostile host sends more.
const MAX_WAITING_FRAMES: usize = 1 << 18;
/// From RFC 6455, section 5.5.
const MAX_CONTROL_PAYLOAD: u64 = 125;

pub(crate) struct FrameScrubber {
    scrubber: Scrubber,
    is_websocket: bool,
    /// The part of a header, or of a control frame, that has come so far.
    partial: Vec<u8>,
    /// How much of the current frame's payload is yet to come from the host.
    payload_remaining: u64,
    frame_ends_message: bool,
    waiting: VecDeque<WaitingFrame>,
}

/// A frame that has not gone to the client in full.
struct WaitingFrame {
    /// Its header, or the whole of a control frame. It is empty once it has gone.
    header: Vec<u8>,
    /// How much of its payload has yet to come out of the scrubber.
    payload_due: u64,
}

impl FrameScrubber {
    /// Another protocol is treated as one endless frame.
    pub fn new(scrubber: Scrubber, is_websocket: bool) -> Self {
        let length = if is_websocket { 0 } else { u64::MAX };
        Self {
            scrubber,
            is_websocket,
            partial: Vec::new(),
            payload_remaining: length,
            frame_ends_message: false,
            waiting: [WaitingFrame { header: Vec::new(), payload_due: length }].into(),
        }
    }

    /// Takes bytes from the host, and gives those that may go to the client.
    pub fn push(&mut self, mut input: &[u8]) -> io::Result<Vec<u8>> {
        let mut output = Vec::with_capacity(input.len());
        while !input.is_empty() {
            if self.payload_remaining == 0 && !self.read_header_byte(&mut input)? {
                continue;
            }
            let payload = take_up_to(&mut input, self.payload_remaining);
            self.payload_remaining -= payload.len() as u64;
            let ends_message = self.payload_remaining == 0 && self.frame_ends_message;
            let scrubbed = self.scrubber.push_copying(payload, ends_message);
            self.write_frames(&scrubbed, &mut output);
        }
        Ok(output)
    }

    /// How long to hold bytes back in a protocol without messages, where nothing says that the host's turn is over.
    pub(super) fn patience(&self) -> Option<Duration> {
        self.scrubber.patience().filter(|_| !self.is_websocket)
    }

    /// Gives up the bytes that are held back, once that time has passed.
    pub(super) fn pause(&mut self) -> Vec<u8> {
        self.scrubber.pause()
    }

    /// Gives them up at the end of the stream.
    pub(super) fn flush(&mut self) -> Vec<u8> {
        let scrubbed = self.scrubber.push_copying(&[], true);
        let mut output = Vec::new();
        self.write_frames(&scrubbed, &mut output);
        output
    }

    /// Takes one byte, and says whether that completes a header, or the whole of a control frame.
    fn read_header_byte(&mut self, input: &mut &[u8]) -> io::Result<bool> {
        self.partial.extend(input.split_off_first());
        let mut cursor = Cursor::new(&self.partial);
        let Some((header, length)) = FrameHeader::parse(&mut cursor).map_err(io::Error::other)? else {
            return Ok(false);
        };
        let header_length = cursor.position() as usize;
        let is_control = matches!(header.opcode, OpCode::Control(_));
        let is_opaque = header.mask.is_some() || header.rsv1;
        if is_opaque || (is_control && length > MAX_CONTROL_PAYLOAD) || self.waiting.len() > MAX_WAITING_FRAMES {
            return Err(io::Error::other("the host sent a frame that cannot be scrubbed"));
        }
        if is_control {
            let payload = &mut self.partial[header_length..];
            if payload.len() < length as usize {
                return Ok(false);
            }
            if let Some(masked) = self.scrubber.masks().mask(payload) {
                payload.copy_from_slice(&masked);
            }
        }
        self.payload_remaining = if is_control { 0 } else { length };
        self.frame_ends_message = header.is_final && !is_control;
        let header = std::mem::take(&mut self.partial);
        self.waiting.push_back(WaitingFrame { header, payload_due: self.payload_remaining });
        Ok(true)
    }

    /// Shares scrubbed payload out among the waiting frames, each behind its header.
    fn write_frames(&mut self, mut scrubbed: &[u8], output: &mut Vec<u8>) {
        while let Some(frame) = self.waiting.front_mut() {
            output.append(&mut frame.header);
            let payload = take_up_to(&mut scrubbed, frame.payload_due);
            output.extend_from_slice(payload);
            frame.payload_due -= payload.len() as u64;
            if frame.payload_due > 0 {
                return;
            }
            self.waiting.pop_front();
        }
    }
}

fn take_up_to<'a>(input: &mut &'a [u8], length: u64) -> &'a [u8] {
    let (taken, rest) = input.split_at(length.min(input.len() as u64) as usize);
    *input = rest;
    taken
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use garita_gate::{LiveMasks, Masks};
    use garita_policy::Secret;

    use super::*;

    #[test]
    fn a_secret_split_over_fragments_is_masked_under_every_chunking() {
        let frames = |first: &[u8], ping: &[u8], rest: &[u8]| {
            let frame = |opening: u8, payload: &[u8]| [&[opening, payload.len() as u8], payload].concat();
            [frame(0x01, first), frame(0x89, ping), frame(0x00, b""), frame(0x80, rest), frame(0x81, b"sk-01")].concat()
        };
        let sent = frames(b"a sk-01", b"sk-0123456789", b"23456789 b");
        let masks = Arc::new(Masks::of_raw([&Secret::new(b"sk-0123456789")]));
        for size in 1..sent.len() {
            let mut scrubber = FrameScrubber::new(Scrubber::new(LiveMasks::fixed(masks.clone())), true);
            let got: Vec<u8> = sent.chunks(size).flat_map(|chunk| scrubber.push(chunk).unwrap()).collect();
            assert_eq!(got, frames(b"a *****", b"*************", b"******** b"), "in chunks of {size}");
        }
    }
}
