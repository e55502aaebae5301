//! The steps that a reply's bytes go through: undo the content coding, follow gRPC's messages, mask the JSON fields
//! that a preset names, and mask secrets.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use garita_gate::Scrubber;
use http::HeaderMap;

use super::fields::FieldMasker;
use super::grpc::{GrpcError, GrpcMessages};
use super::head::scrub_fields;
use crate::message::json::TooDeep;
use crate::message::{Coding, Decoder};

/// More pieces than any secret is spread over, unless the host means to give it away.
const MAX_WITHHELD_PIECES: usize = 256;

/// The pieces that may go to the client, none of them empty.
pub(super) type Output = VecDeque<Bytes>;

#[derive(Debug, thiserror::Error)]
pub(super) enum ScrubError {
    #[error("it does not decode ({0})")]
    Undecodable(#[from] io::Error),
    #[error("its compressed bytes hold a secret")]
    SecretInCodedBytes,
    #[error(transparent)]
    Grpc(#[from] GrpcError),
    #[error(transparent)]
    Json(#[from] TooDeep),
}

pub(super) struct Scrubbing {
    scrubber: Scrubber,
    decoder: Option<Box<Decoder>>,
    grpc: Option<GrpcMessages>,
    fields: Option<Box<FieldMasker>>,
    /// Where the coded bytes must pass unchanged, they wait here until their decoding has shown no secret.
    withheld: Option<Vec<Bytes>>,
    input_has_ended: bool,
}

impl Scrubbing {
    /// With `is_verbatim` the client gets the coded bytes, and a secret in them cuts the reply.
    pub fn new(
        scrubber: Scrubber,
        coding: Option<Coding>,
        grpc: Option<GrpcMessages>,
        fields: Option<FieldMasker>,
        is_verbatim: bool,
    ) -> Self {
        let decoder = coding.map(|coding| Box::new(Decoder::new(coding)));
        Self {
            scrubber,
            decoder,
            grpc,
            fields: fields.map(Box::new),
            withheld: is_verbatim.then(Vec::new),
            input_has_ended: false,
        }
    }

    pub fn is_decoding(&self) -> bool {
        self.decoder.is_some()
    }

    /// Takes a piece from the host. Call it only once `decode_next` has found nothing more.
    pub fn push(&mut self, data: Bytes, is_last: bool, output: &mut Output) -> Result<(), ScrubError> {
        let Some(decoder) = &mut self.decoder else { return self.push_plain(data, is_last, output) };
        if let Some(withheld) = &mut self.withheld
            && !data.is_empty()
        {
            withheld.push(data.clone());
        }
        decoder.feed(data);
        if is_last {
            self.end_input(None);
        }
        Ok(())
    }

    pub fn end_input(&mut self, trailers: Option<&mut HeaderMap>) {
        self.input_has_ended = true;
        if let Some(decoder) = &mut self.decoder {
            decoder.end();
        }
        if let Some(trailers) = trailers {
            scrub_fields(trailers, &mut self.scrubber);
        }
    }

    /// Decodes and scrubs one bounded piece, and says whether there was one.
    pub fn decode_next(&mut self, output: &mut Output) -> Result<bool, ScrubError> {
        let Some(decoder) = &mut self.decoder else { return Ok(false) };
        if let Some(piece) = decoder.next()? {
            self.push_plain(piece, false, output)?;
            return Ok(true);
        }
        if !self.input_has_ended {
            self.release_checked(output);
        }
        Ok(false)
    }

    /// Gives up whatever is held back, once everything has been decoded.
    pub fn finish(&mut self, output: &mut Output) -> Result<(), ScrubError> {
        self.push_plain(Bytes::new(), true, output)?;
        output.extend(self.withheld.take().unwrap_or_default());
        Ok(())
    }

    fn push_plain(&mut self, mut piece: Bytes, is_last: bool, output: &mut Output) -> Result<(), ScrubError> {
        while !piece.is_empty()
            && let Some(messages) = &mut self.grpc
        {
            let part = messages.next(&mut piece)?;
            self.mask(part.bytes, part.ends_message, output)?;
        }
        if is_last && let Some(messages) = &self.grpc {
            messages.check_end()?;
        }
        self.mask(piece, is_last, output)
    }

    fn mask(&mut self, mut piece: Bytes, is_last: bool, output: &mut Output) -> Result<(), ScrubError> {
        if let Some(fields) = &mut self.fields {
            piece = fields.push(&piece, is_last)?;
        }
        let parts = self.scrubber.push_bytes(piece, is_last);
        if self.withheld.is_none() {
            output.extend(parts.into_iter().filter(|part| !part.is_empty()));
        } else if self.scrubber.found_any() {
            return Err(ScrubError::SecretInCodedBytes);
        }
        Ok(())
    }

    /// Lets the coded pieces go whose decoding has been checked in full.
    fn release_checked(&mut self, output: &mut Output) {
        let Some(withheld) = &mut self.withheld else { return };
        let lag = self.decoder.as_ref().map_or(0, |decoder| decoder.lag());
        let mut checked = withheld.len();
        let mut undecoded_bytes = 0;
        while checked > 0 && undecoded_bytes < lag {
            checked -= 1;
            undecoded_bytes += withheld[checked].len();
        }
        // The pieces also wait while the decoded text ends in what could begin a secret.
        if self.scrubber.held() > 0 {
            checked = checked.saturating_sub(MAX_WITHHELD_PIECES);
        }
        output.extend(withheld.drain(..checked));
    }
}
