//! A client's connection and its connection to the server, with the replies that are due from one to the other.
//!
//! Sending only appends to a buffer. The bytes move while the session waits for something, so whatever it has sent
//! since the last wait reaches the server together, and costs one round trip.

mod socket;
mod state;

mod expected;

mod replies;

mod send;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use garita_gate::{Cancellation, LiveMasks};

use crate::wire::{ClientMessage, Header, to_server};
pub use expected::{Audience, Running, TransactionStep};
pub use replies::Failure;
use replies::Replies;
pub use send::OWN_PORTAL;
pub use socket::Socket;
pub use state::{Ended, State, Transaction};

/// Once this much waits to be written to one side, nothing more is taken from the other.
const HIGH_WATER_BYTES: usize = 64 << 10;

pub struct Link {
    pub client: Socket,
    pub server: Socket,
    pub replies: Replies,
    /// The server's state once it has carried out all that was sent, provided that none of it fails. If something
    /// does, the server skips the rest up to the next Sync, so nothing ever runs in another state than this.
    pub state: State,
    /// The number of the client's message that is being served.
    pub step: usize,
    /// The client has left rows in the unnamed portal, so Garita's own statements must not use that.
    pub keeps_unnamed_portal: bool,
    /// The session has found room for a message that does not fit the usual buffer.
    pub reads_long_message: bool,
    cancellation: Cancellation,
}

impl Link {
    pub fn new(client: Socket, server: Socket, masks: LiveMasks, cancellation: Cancellation) -> Self {
        Self {
            client,
            server,
            replies: Replies::new(masks),
            state: State::default(),
            step: 0,
            keeps_unnamed_portal: false,
            reads_long_message: false,
            cancellation,
        }
    }

    /// Carries bytes both ways until the condition holds.
    pub async fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), Ended> {
        poll_fn(|context| {
            loop {
                self.check_permits(context)?;
                self.replies.pass_on(&mut self.server.input, &mut self.client.output)?;
                if is_done(self) {
                    return Poll::Ready(Ok(()));
                }
                if !self.move_bytes(context)? {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// Waits until the server has answered all that was sent, or wants the rows of a `COPY`.
    pub async fn settle(&mut self) -> Result<(), Ended> {
        if self.replies.need_flush() {
            self.flush();
        }
        self.wait_until(|link| link.replies.is_empty() || link.replies.is_copying_in).await
    }

    pub fn flush(&mut self) {
        to_server::message(&mut self.server.output, b'H', &[]);
    }

    /// Whether the client has sent a message, and the server is not too far behind to be sent another.
    pub fn can_take_message(&self) -> bool {
        self.server.output.len() < HIGH_WATER_BYTES && ClientMessage::has_come(&self.client.input)
    }

    /// The size of the client's next message, if the buffer is full and holds only its beginning.
    pub fn long_message(&self) -> Option<usize> {
        let input = &self.client.input;
        if input.len() < HIGH_WATER_BYTES || ClientMessage::has_come(input) {
            return None;
        }
        Header::peek(input)?.body_bytes
    }

    fn check_permits(&mut self, context: &mut Context) -> Result<(), Ended> {
        // This also has the task woken by a new policy, which may forbid only the running statement.
        if let Poll::Ready(refusal) = Pin::new(&mut self.cancellation).poll(context) {
            return Err(Ended::Refused(refusal));
        }
        self.replies.check_permit().map_err(Ended::Refused)
    }

    /// Gives whether anything has moved.
    fn move_bytes(&mut self, context: &mut Context) -> Result<bool, Ended> {
        let has_message = ClientMessage::has_come(&self.client.input);
        if self.server.has_ended {
            return Err(Ended::ServerLeft);
        }
        if self.client.has_ended && !has_message {
            return Err(Ended::ClientLeft);
        }
        // A server that has gone may have said why, so its end is noticed by reading.
        let mut has_moved = self.server.write(context).unwrap_or(false);
        has_moved |= self.client.write(context).or(Err(Ended::ClientLeft))?;
        if self.client.output.len() < HIGH_WATER_BYTES {
            has_moved |= self.server.read(context);
        }
        if self.client.input.len() < HIGH_WATER_BYTES || (self.reads_long_message && !has_message) {
            has_moved |= self.client.read(context);
        }
        Ok(has_moved)
    }
}
