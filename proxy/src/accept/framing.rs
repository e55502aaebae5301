//! Finds the HTTP/1 request that has both `Content-Length` and `Transfer-Encoding`.
//!
//! hyper reads such a request as chunked and drops its length without a trace. So the bytes are watched on their way
//! to hyper, and the header is put back, for `classify` to refuse. hyper alone decides what the requests are: on bytes
//! that it would reject, this may lose its way and do no harm.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue};
use tokio::io::AsyncRead;
use tokio_util::io::InspectReader;

/// Of a line that comes in several reads, only the start is kept, which holds its name and number.
const MAX_KEPT_LINE_BYTES: usize = 256;

/// What the watcher tells the server about one connection.
#[derive(Default)]
pub(super) struct FramingReport {
    /// The number of the first ambiguous request. hyper closes the connection after it.
    ambiguous_request: OnceLock<u64>,
    requests_served: AtomicU64,
}

impl FramingReport {
    /// Call it once for each request, in order.
    pub fn restore_length(&self, headers: &mut HeaderMap) {
        let number = self.requests_served.fetch_add(1, Ordering::Relaxed);
        if self.ambiguous_request.get() == Some(&number) && headers.contains_key(TRANSFER_ENCODING) {
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
    }
}

/// A client's connection. The type has a name, so that the socket can be taken back after a CONNECT.
pub(super) type WatchedIo<S> = InspectReader<S, Box<dyn FnMut(&[u8]) + Send>>;

/// It is watched for as long as the report exists, and so not after an upgrade.
pub(super) fn watch<S: AsyncRead>(io: S, report: &Arc<FramingReport>) -> WatchedIo<S> {
    let report = Arc::downgrade(report);
    let mut watcher = Watcher::default();
    let inspect = move |bytes: &[u8]| {
        if report.strong_count() > 0 {
            watcher.push(bytes);
            if let Some(number) = watcher.ambiguous_request
                && let Some(report) = report.upgrade()
            {
                let _ = report.ambiguous_request.set(number);
            }
        }
    };
    InspectReader::new(io, Box::new(inspect))
}

#[derive(Default)]
struct Watcher {
    expected: Expected,
    /// The bytes of a body to pass over before the next line.
    to_skip: u64,
    partial_line: Vec<u8>,
    requests_seen: u64,
    ambiguous_request: Option<u64>,
}

/// What the next line is.
#[derive(Default)]
enum Expected {
    #[default]
    RequestLine,
    Header {
        length: Option<u64>,
        is_chunked: bool,
    },
    ChunkSize,
    Trailer,
}

impl Watcher {
    fn push(&mut self, mut input: &[u8]) {
        loop {
            let skipped = self.to_skip.min(input.len() as u64);
            self.to_skip -= skipped;
            input = &input[skipped as usize..];
            let Some(end) = memchr::memchr(b'\n', input) else { return self.keep(input) };
            if self.partial_line.is_empty() {
                self.read_line(&input[..end]);
            } else {
                self.keep(&input[..end]);
                let line = std::mem::take(&mut self.partial_line);
                self.read_line(&line);
            }
            input = &input[end + 1..];
        }
    }

    fn keep(&mut self, part: &[u8]) {
        let room = MAX_KEPT_LINE_BYTES - self.partial_line.len();
        self.partial_line.extend_from_slice(&part[..part.len().min(room)]);
    }

    fn read_line(&mut self, line: &[u8]) {
        let is_blank = matches!(line, b"" | b"\r");
        match &mut self.expected {
            // Blank lines may come before a request, and one ends each chunk.
            Expected::RequestLine | Expected::ChunkSize if is_blank => {}
            Expected::RequestLine => self.expected = Expected::Header { length: None, is_chunked: false },
            Expected::Header { length, is_chunked } if is_blank => {
                if *is_chunked {
                    if length.is_some() {
                        self.ambiguous_request.get_or_insert(self.requests_seen);
                    }
                    self.expected = Expected::ChunkSize;
                } else {
                    self.to_skip = length.unwrap_or(0);
                    self.expected = Expected::RequestLine;
                }
                self.requests_seen += 1;
            }
            Expected::Header { length, is_chunked } => {
                if let Some(value) = value_of("content-length:", line) {
                    *length = Some(leading_number(value, 10));
                }
                *is_chunked |= value_of("transfer-encoding:", line).is_some();
            }
            Expected::ChunkSize => match leading_number(line, 16) {
                0 => self.expected = Expected::Trailer,
                size => self.to_skip = size,
            },
            Expected::Trailer if is_blank => self.expected = Expected::RequestLine,
            Expected::Trailer => {}
        }
    }
}

fn value_of<'a>(name: &str, line: &'a [u8]) -> Option<&'a [u8]> {
    let (start, value) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name.as_bytes()).then_some(value)
}

fn leading_number(text: &[u8], radix: u32) -> u64 {
    let digits = text.trim_ascii_start().iter().map_while(|byte| char::from(*byte).to_digit(radix));
    digits.fold(0, |number, digit| number.saturating_mul(radix.into()).saturating_add(digit.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AMBIGUOUS: &str = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nCONTENT-LENGTH:3\r\n\r\n";

    #[test]
    fn only_a_real_head_with_both_framings_is_found_under_every_chunking() {
        let length = AMBIGUOUS.len();
        let in_sized_body = format!("PUT / HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{AMBIGUOUS}");
        let in_chunks = format!(
            "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n\r\n\r\n{length:X};a=b\r\n{AMBIGUOUS}\r\n\
             0\r\nContent-Length: 1\r\n\r\n"
        );
        let cases = [
            (AMBIGUOUS.to_owned(), Some(0)),
            ("POST / HTTP/1.1\ncontent-length: 3\ntransfer-encoding: chunked\n\n".to_owned(), Some(0)),
            (format!("\r\nGET / HTTP/1.1\r\nX: {}\r\n\r\n\r\n{AMBIGUOUS}", "a".repeat(300)), Some(1)),
            (format!("{in_sized_body}{in_chunks}"), None),
            (format!("{in_sized_body}{in_chunks}{AMBIGUOUS}"), Some(2)),
        ];
        for (sent, expected) in cases {
            for size in 1..=sent.len() {
                let mut watcher = Watcher::default();
                for piece in sent.as_bytes().chunks(size) {
                    watcher.push(piece);
                }
                assert_eq!(watcher.ambiguous_request, expected, "{sent:?} in pieces of {size}");
            }
        }
    }
}
