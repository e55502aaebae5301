//! Undoes a content coding a bounded piece at a time, so that no body can grow to fill the memory.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::{Buf, Bytes, BytesMut};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};

use super::headers::list_items;

const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    pub fn named(name: &str) -> Option<Self> {
        let names = [
            ("gzip", Self::Gzip),
            ("x-gzip", Self::Gzip),
            ("deflate", Self::Deflate),
            ("br", Self::Brotli),
            ("zstd", Self::Zstd),
        ];
        names.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, coding)| coding)
    }

    /// The body's coding, or the name of one that cannot be undone.
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, String> {
        // Object stores repeat whatever an upload claimed, and these claim no compression.
        let is_plain =
            |name: &&str| ["identity", "none", "utf-8", "aws-chunked"].iter().any(|own| own.eq_ignore_ascii_case(name));
        match list_items(headers, &CONTENT_ENCODING).filter(|name| !is_plain(name)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [name] => Self::named(name).map(Some).ok_or_else(|| name.into()),
            ref several => Err(several.join(", ")),
        }
    }

    /// `None` where the body is malformed, or decodes to more than `limit`.
    pub fn decode_all(self, body: Bytes, limit: usize) -> Option<Vec<u8>> {
        let mut decoder = Decoder::new(self);
        let mut plain = Vec::new();
        decoder.feed(body);
        decoder.end();
        while let Some(piece) = decoder.next().ok()? {
            plain.extend_from_slice(&piece);
            if plain.len() > limit {
                return None;
            }
        }
        Some(plain)
    }
}

pub(crate) struct Decoder {
    codec: Codec,
    output: BytesMut,
}

enum Codec {
    Gzip(GzipDecoder<Feed>),
    Deflate(ZlibDecoder<Feed>),
    Brotli(BrotliDecoder<Feed>),
    Zstd(ZstdDecoder<Feed>),
}

macro_rules! each_codec {
    ($codec:expr, $inner:ident => $action:expr) => {
        match $codec {
            Codec::Gzip($inner) => $action,
            Codec::Deflate($inner) => $action,
            Codec::Brotli($inner) => $action,
            Codec::Zstd($inner) => $action,
        }
    };
}

impl Decoder {
    pub fn new(coding: Coding) -> Self {
        let mut codec = match coding {
            Coding::Gzip => Codec::Gzip(GzipDecoder::new(Feed::default())),
            Coding::Deflate => Codec::Deflate(ZlibDecoder::new(Feed::default())),
            Coding::Brotli => Codec::Brotli(BrotliDecoder::new(Feed::default())),
            Coding::Zstd => Codec::Zstd(ZstdDecoder::new(Feed::default())),
        };
        // Otherwise whatever follows the first member would go unread.
        each_codec!(&mut codec, inner => inner.multiple_members(true));
        Self { codec, output: BytesMut::new() }
    }

    /// How much input it may have taken and not decoded yet. zstd waits for the whole of a block.
    pub fn lag(&self) -> usize {
        if matches!(self.codec, Codec::Zstd(_)) { (128 << 10) + 32 } else { 0 }
    }

    /// Call it only once `next` has given `None`.
    pub fn feed(&mut self, input: Bytes) {
        let feed = each_codec!(&mut self.codec, inner => inner.get_mut());
        feed.was_fed |= !input.is_empty();
        feed.input = input;
    }

    pub fn end(&mut self) {
        let feed = each_codec!(&mut self.codec, inner => inner.get_mut());
        // Servers label empty bodies with a coding too.
        feed.has_ended = feed.was_fed;
    }

    /// The next piece, or `None` once the input is used up.
    pub fn next(&mut self) -> io::Result<Option<Bytes>> {
        if self.output.len() < PIECE_BYTES / 8 {
            self.output = BytesMut::zeroed(PIECE_BYTES);
        }
        let mut buffer = ReadBuf::new(&mut self.output);
        let mut context = Context::from_waker(Waker::noop());
        let _ = each_codec!(&mut self.codec, inner => Pin::new(inner).poll_read(&mut context, &mut buffer))?;
        let length = buffer.filled().len();
        Ok((length > 0).then(|| self.output.split_to(length).freeze()))
    }
}

/// Pending whenever it is empty. Its owner knows when there is more, so it needs no waker.
#[derive(Default)]
struct Feed {
    input: Bytes,
    was_fed: bool,
    has_ended: bool,
}

impl AsyncBufRead for Feed {
    fn poll_fill_buf(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<&[u8]>> {
        if self.input.is_empty() && !self.has_ended { Poll::Pending } else { Poll::Ready(Ok(&self.get_mut().input)) }
    }

    fn consume(mut self: Pin<&mut Self>, length: usize) {
        self.input.advance(length);
    }
}

impl AsyncRead for Feed {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let input = std::task::ready!(self.as_mut().poll_fill_buf(context))?;
        let length = input.len().min(buffer.remaining());
        buffer.put_slice(&input[..length]);
        self.consume(length);
        Poll::Ready(Ok(()))
    }
}
