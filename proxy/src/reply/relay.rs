//! Streams a reply's body from the host to the client, for as long as its permit lasts.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use garita_gate::Permit;
use garita_policy::{Code, Refusal};
use http::HeaderMap;
use http_body::{Body, Frame};

use super::failures::FailureReader;
use super::scrubbing::{Output, ScrubError, Scrubbing};
use crate::send::HostBody;
use garita_egress::root_cause;

pub(crate) struct Relay {
    body: HostBody,
    permit: Permit,
    /// Absent where the host has no secrets.
    scrubbing: Option<Scrubbing>,
    failures: Option<Box<FailureReader>>,
    /// How much of the declared length has yet to arrive.
    remaining: Option<u64>,
    output: Output,
    trailers: Option<HeaderMap>,
    state: State,
}

enum State {
    Receiving,
    /// The host has sent everything, but some of it is still to be decoded or is held back.
    Draining,
    /// Only `output` and `trailers` remain.
    Done,
    /// The reply is cut, once what came before has had its turn to leave.
    Failed(Refusal),
}

impl Relay {
    pub(super) fn new(
        body: HostBody,
        permit: Permit,
        scrubbing: Option<Scrubbing>,
        failures: Option<Box<FailureReader>>,
    ) -> Self {
        let remaining = body.declared_length();
        Self {
            body,
            permit,
            scrubbing,
            failures,
            remaining,
            output: Output::new(),
            trailers: None,
            state: State::Receiving,
        }
    }

    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        if let State::Failed(refusal) = &self.state {
            return Poll::Ready(Some(Err(refusal.clone())));
        }
        match ready!(self.poll_next(context)) {
            Ok(frame) => Poll::Ready(frame.map(Ok)),
            // hyper writes the head while it waits. A client that has had no byte of a reply sends its request again.
            Err(refusal) => {
                self.state = State::Failed(self.permit.fail(refusal));
                yield_now(context)
            }
        }
    }

    pub fn is_end_stream(&self) -> bool {
        matches!(self.state, State::Done) && self.output.is_empty() && self.trailers.is_none()
    }

    fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Option<Frame<Bytes>>, Refusal>> {
        self.permit.check()?;
        loop {
            if let Some(data) = self.output.pop_front() {
                if let Some(failures) = &mut self.failures {
                    failures.push(&data, &mut self.permit);
                }
                return Poll::Ready(Ok(Some(Frame::data(data))));
            }
            if matches!(self.state, State::Done) {
                return Poll::Ready(Ok(self.trailers.take().map(Frame::trailers)));
            }
            if let Some(scrubbing) = &mut self.scrubbing {
                let has_decoded = scrubbing.decode_next(&mut self.output).map_err(cut)?;
                if !self.output.is_empty() {
                    continue;
                }
                // Much may decode to nothing that leaves, and other requests must get their turn.
                if has_decoded {
                    return yield_now(context);
                }
            }
            if matches!(self.state, State::Draining) {
                self.finish().map_err(cut)?;
                continue;
            }
            match Pin::new(&mut self.body).poll_frame(context) {
                Poll::Ready(frame) => self.receive(frame.transpose().map_err(|error| cut(root_cause(&error)))?)?,
                Poll::Pending => return self.permit.poll_cancelled(context).map(Err),
            }
        }
    }

    fn receive(&mut self, frame: Option<Frame<Bytes>>) -> Result<(), Refusal> {
        match frame.map(Frame::into_data) {
            Some(Ok(data)) => self.receive_data(data).map_err(cut),
            Some(Err(trailers)) => self.receive_end(trailers.into_trailers().ok()),
            None => self.receive_end(None),
        }
    }

    fn receive_data(&mut self, data: Bytes) -> Result<(), ScrubError> {
        if let Some(remaining) = &mut self.remaining {
            *remaining = remaining.saturating_sub(data.len() as u64);
        }
        let is_end = self.body.is_end_stream();
        match &mut self.scrubbing {
            // Trailers may follow the declared length, and the last bytes must not wait for them.
            Some(scrubbing) => scrubbing.push(data, is_end || self.remaining == Some(0), &mut self.output)?,
            None if data.is_empty() => {}
            None => self.output.push_back(data),
        }
        if is_end {
            // Where it can, the last piece leaves with the end of the stream, which saves an HTTP/2 frame.
            let is_decoding = self.scrubbing.as_ref().is_some_and(Scrubbing::is_decoding);
            self.state = if is_decoding { State::Draining } else { State::Done };
        }
        Ok(())
    }

    fn receive_end(&mut self, mut trailers: Option<HeaderMap>) -> Result<(), Refusal> {
        if self.remaining.is_some_and(|remaining| remaining > 0) {
            return Err(cut("it is shorter than it said"));
        }
        if let Some(scrubbing) = &mut self.scrubbing {
            scrubbing.end_input(trailers.as_mut());
        }
        self.trailers = trailers;
        self.state = State::Draining;
        Ok(())
    }

    fn finish(&mut self) -> Result<(), ScrubError> {
        if let Some(scrubbing) = &mut self.scrubbing {
            scrubbing.finish(&mut self.output)?;
        }
        self.state = State::Done;
        Ok(())
    }
}

fn yield_now<T>(context: &mut Context) -> Poll<T> {
    context.waker().wake_by_ref();
    Poll::Pending
}

fn cut(problem: impl std::fmt::Display) -> Refusal {
    Code::Upstream.because(format!("The reply was cut: {problem}."))
}
