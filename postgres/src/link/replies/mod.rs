//! Matches what the server sends to what is expected, and passes the client's share on with the password masked.

mod errors;
mod uncommitted;

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};
use garita_gate::{LiveMasks, Scrubber};
use garita_policy::{Code, Refusal, Secret};

use super::expected::{Audience, Expected, Outcome, Reply};
use super::state::{Ended, State, Transaction};
use crate::prepared::Call;
use crate::sql::settings::{self, LEXER_REFUSAL, SettingChange};
use crate::wire::{Fields, HEADER_BYTES, Header, error_field, to_client};
use uncommitted::Uncommitted;

/// A longer message is judged by this much of its beginning, and then streamed.
const WHOLE_MESSAGE_BYTES: usize = 64 << 10;
const HELD_ROWS_BYTES: usize = 64 << 10;
const ACTIVE_TRANSACTION: &[u8] = b"25001";

pub struct Replies {
    expected: VecDeque<Expected>,
    /// Set by an error in the current batch. The server skips all else up to the next Sync.
    pub failure: Option<Failure>,
    /// The server's transaction status at the last Sync.
    pub status: u8,
    pub is_copying_in: bool,
    /// The rows of Garita's own statements.
    pub own_rows: Vec<Vec<String>>,
    count_before: Bytes,
    /// How many batches are under way that the session has not waited for.
    early_batches: usize,
    /// Rows that are kept from the client while their statement may still be refused as a write.
    held_rows: BytesMut,
    scrubber: Scrubber,
    streaming: Option<Streaming>,
    uncommitted: Uncommitted,
}

pub struct Failure {
    pub state: State,
    pub step: usize,
    /// Present if the server refused a read as a write. The client has then been told nothing.
    pub retry: Option<(Call, Bytes)>,
}

/// The rest of a long message.
struct Streaming {
    bytes_left: usize,
    audience: Audience,
}

impl Replies {
    pub fn new(masks: LiveMasks) -> Self {
        Self {
            expected: VecDeque::new(),
            failure: None,
            status: b'I',
            is_copying_in: false,
            own_rows: Vec::new(),
            count_before: Bytes::new(),
            early_batches: 0,
            held_rows: BytesMut::new(),
            scrubber: Scrubber::new(masks),
            streaming: None,
            uncommitted: Uncommitted::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.expected.is_empty() && self.streaming.is_none()
    }

    pub fn len(&self) -> usize {
        self.expected.len()
    }

    /// Whether the client has been sent part of a message, so that no other can follow.
    pub fn is_in_mid_message(&self) -> bool {
        self.streaming.is_some()
    }

    /// Whether the server would keep its replies in its buffer.
    pub fn need_flush(&self) -> bool {
        self.expected.back().is_some_and(|last| !last.ends_batch())
    }

    pub fn has_early_batches(&self) -> bool {
        self.early_batches > 0
    }

    pub fn wants_retry(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.retry.is_some()) && self.streaming.is_none()
    }

    pub(super) fn expect(&mut self, expected: Expected) {
        self.early_batches += usize::from(matches!(expected.reply, Reply::RolledBack));
        self.expected.push_back(expected);
    }

    /// Fails once the statement that is running, or is next, is no longer allowed.
    pub fn check_permit(&mut self) -> Result<(), Refusal> {
        let running = self.expected.iter_mut().find_map(Expected::running);
        running.and_then(|running| running.permit.as_ref()).map_or(Ok(()), |permit| permit.check())
    }

    /// The server rolls back when its connection ends, unless a commit is on its way.
    pub fn note_end_of_connection(&mut self) {
        if !self.expected.iter().any(Expected::may_commit) {
            self.uncommitted.roll_back();
        }
    }

    /// Logs why the statements that are under way have no result.
    pub fn cut(&mut self, refusal: &Refusal) {
        for expected in self.expected.drain(..) {
            expected.finish(Outcome::Cut(refusal));
        }
    }

    /// Takes what it can off the server's input.
    pub fn pass_on(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> Result<(), Ended> {
        loop {
            if !self.stream(input, output) {
                return Ok(());
            }
            let Some(header) = Header::peek(input) else { return Ok(()) };
            let length = header.body_bytes.ok_or_else(Ended::out_of_step)?;
            let Some(body) = input.get(HEADER_BYTES..HEADER_BYTES + length.min(WHOLE_MESSAGE_BYTES)) else {
                return Ok(());
            };
            if body.len() == length {
                let masked = if length < Secret::MIN_BYTES { None } else { self.scrubber.masks().mask(body) };
                let body = masked.as_deref().unwrap_or(body);
                if self.take(header.kind, body, true, output)? == Audience::Client {
                    self.forward(header.kind, body, output);
                }
                input.advance(HEADER_BYTES + length);
            } else {
                let audience = self.take(header.kind, body, false, output)?;
                if audience == Audience::Client {
                    self.release_rows(header.kind == b'D', output);
                    output.extend_from_slice(&input[..HEADER_BYTES]);
                }
                input.advance(HEADER_BYTES);
                self.streaming = Some(Streaming { bytes_left: length, audience });
            }
        }
    }

    /// Passes on what has come of a long message. Gives whether the next message can be read.
    fn stream(&mut self, input: &mut BytesMut, output: &mut BytesMut) -> bool {
        let Some(streaming) = &mut self.streaming else { return true };
        let length = input.len().min(streaming.bytes_left);
        streaming.bytes_left -= length;
        let is_last = streaming.bytes_left == 0;
        if streaming.audience == Audience::Client && length > 0 {
            output.extend_from_slice(&self.scrubber.push_copying(&input[..length], is_last));
        }
        input.advance(length);
        if is_last {
            self.streaming = None;
        }
        is_last
    }

    fn forward(&mut self, kind: u8, body: &[u8], output: &mut BytesMut) {
        let running = self.expected.front_mut().and_then(Expected::running);
        let may_hold = running.is_some_and(|running| running.holds_rows && running.retry.is_some());
        let is_due_for_holding = kind == b'D' || (kind == b'N' && !self.held_rows.is_empty());
        if may_hold && is_due_for_holding && self.held_rows.len() < HELD_ROWS_BYTES {
            return to_client::message(&mut self.held_rows, kind, body);
        }
        self.release_rows(matches!(kind, b'D' | b'H'), output);
        to_client::message(output, kind, body);
    }

    /// A statement whose results have reached the client cannot be run again.
    fn release_rows(&mut self, more_results_follow: bool, output: &mut BytesMut) {
        if (more_results_follow || !self.held_rows.is_empty())
            && let Some(running) = self.expected.front_mut().and_then(Expected::running)
        {
            running.retry = None;
        }
        output.extend_from_slice(&std::mem::take(&mut self.held_rows));
    }

    /// Acts on one message, and says whether the client is to get it as it is.
    fn take(&mut self, kind: u8, body: &[u8], is_whole: bool, output: &mut BytesMut) -> Result<Audience, Ended> {
        match kind {
            b'E' => return Ok(self.take_error(body, is_whole, output)),
            b'N' => return Ok(self.audience_of_notice(body)),
            b'S' => return check_setting(body).map(|()| Audience::Client),
            b'A' => return Ok(Audience::Client),
            _ => {}
        }
        let first = self.expected.front_mut().ok_or_else(Ended::out_of_step)?;
        let mut audience = first.audience;
        let fields = || Fields(Bytes::copy_from_slice(body));
        let mut tag = "";
        match (&first.reply, kind) {
            (Reply::Execution(_), b'D' | b'H' | b'd' | b'c') => return Ok(audience),
            (Reply::Execution(_), b'G') if !first.state.is_guarded => {
                self.is_copying_in = true;
                return Ok(audience);
            }
            (Reply::Description(prepared), b't') => {
                if let Some((prepared, types)) = prepared.as_ref().zip(fields().list(Fields::number)) {
                    let _ = prepared.described_types.set(types);
                }
                return Ok(audience);
            }
            (Reply::OwnExecution, b'D') => {
                let values = fields().list(Fields::value).ok_or_else(Ended::out_of_step)?;
                let text = |value: Option<Bytes>| String::from_utf8_lossy(&value.unwrap_or_default()).into_owned();
                self.own_rows.push(values.into_iter().map(text).collect());
                return Ok(audience);
            }
            (Reply::CountBefore, b'D') => {
                self.count_before = fields().0;
                return Ok(audience);
            }
            (Reply::CountAfter, b'D') if self.count_before == body => return Ok(audience),
            (Reply::CountAfter, b'D') => {
                let message = "Opening this cursor wrote to the database, so its transaction has been rolled back.";
                return Err(Ended::Refused(Code::Policy.because(message)));
            }
            (Reply::Execution(_), b'C') if is_whole => tag = str::from_utf8(body).unwrap_or("").trim_end_matches('\0'),
            (Reply::Execution(_), b's') => tag = "more rows are left",
            (Reply::Columns, b'n') => audience = Audience::Garita,
            (Reply::Ready, b'Z') => self.status = *body.first().ok_or_else(Ended::out_of_step)?,
            (Reply::EarlyReady, b'Z') => to_client::ready(output, b'I'),
            (Reply::RolledBack, b'Z') if body == b"I" => self.early_batches -= 1,
            (Reply::Parsed(_), b'1')
            | (Reply::Bound, b'2')
            | (Reply::Closed, b'3')
            | (Reply::Description(_) | Reply::Columns, b'T' | b'n')
            | (Reply::Execution(_), b'I')
            | (Reply::OwnExecution | Reply::CountBefore | Reply::CountAfter, b'C')
            | (Reply::FunctionResult, b'V') => {}
            _ => return Err(Ended::out_of_step()),
        }
        if kind == b'Z' {
            self.uncommitted.note_status(body);
        }
        if let Some(mut expected) = self.expected.pop_front() {
            if let Some(running) = expected.running() {
                self.uncommitted.add(running, tag);
            }
            expected.finish(Outcome::Done(tag));
        }
        Ok(audience)
    }

    /// The server warns of a `BEGIN` inside a block, and of a `ROLLBACK` outside one. Garita's own cause both.
    fn audience_of_notice(&self, body: &[u8]) -> Audience {
        let Some(first) = self.expected.front() else { return Audience::Client };
        let is_in_own_block = first.state.transaction == Transaction::Borrowed;
        let is_own = matches!(first.reply, Reply::OwnExecution)
            || (is_in_own_block && error_field(body, b'C') == Some(ACTIVE_TRANSACTION));
        if is_own { Audience::Garita } else { Audience::Client }
    }
}

/// The server reports these settings whenever they change, however that came about.
fn check_setting(body: &[u8]) -> Result<(), Ended> {
    let mut parts = body.split(|byte| *byte == 0).map(String::from_utf8_lossy);
    let name = parts.next().unwrap_or_default();
    if settings::judge(&name, parts.next().as_deref()) == SettingChange::Lexer {
        return Err(Ended::Refused(Code::Policy.because(LEXER_REFUSAL)));
    }
    Ok(())
}
