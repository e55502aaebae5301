//! From the client to the host.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use bytes::Bytes;
use garita_gate::BodyDigest;
use garita_policy::Refusal;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, client};
use sha2::{Digest, Sha256};

use super::ends::{Ends, connection_lost};
use crate::push::{HeldPush, PushInput, PushReader};
use crate::request::SessionRequest;

/// git may count and compress for a while before it sends a pack. After this, the card does without the rest.
const PACK_PAUSE: Duration = Duration::from_secs(20);

/// Once the host has closed the channel, sending to it fails. Those failures are ignored, since what the host sent
/// before is still due to the client.
pub(super) struct ToHost<'a> {
    client: &'a mut ChannelReadHalf,
    host: &'a ChannelWriteHalf<client::Msg>,
    ends: &'a Ends,
    /// Input that was read before the host was ready.
    early: VecDeque<ChannelMsg>,
    hasher: Option<Sha256>,
    digest: BodyDigest,
}

impl<'a> ToHost<'a> {
    pub fn new(
        client: &'a mut ChannelReadHalf,
        host: &'a ChannelWriteHalf<client::Msg>,
        ends: &'a Ends,
        digest: BodyDigest,
    ) -> Self {
        Self { client, host, ends, early: VecDeque::new(), hasher: None, digest }
    }

    /// Starts the command.
    pub async fn start(&mut self, request: SessionRequest) -> Result<(), Refusal> {
        for message in request.messages {
            self.send_request(message).await.map_err(connection_lost)?;
        }
        self.early.extend(request.input.into_iter().map(|data| ChannelMsg::Data { data }));
        if request.input_has_ended {
            self.early.push_back(ChannelMsg::Eof);
        }
        Ok(())
    }

    /// Reads a push's commands and the start of its pack, and gives them with the input that is held back. It is
    /// `None` where the client closes the channel without any commands.
    pub async fn read_push(&mut self, mut push: PushReader) -> Result<Option<(HeldPush, Bytes)>, Refusal> {
        while let Some(data) = self.next_input().await {
            match push.feed(&data)? {
                PushInput::Harmless(data) => self.send_input(data).await,
                PushInput::Commands(commands) => {
                    let is_whole = commands.has_pack() && self.read_pack(&mut push).await;
                    return Ok(Some(push.finish(commands, is_whole)));
                }
            }
        }
        Ok(None)
    }

    /// Gives the first input without sending it. It is `None` where the client closes the channel without any.
    pub async fn first_input(&mut self) -> Option<Bytes> {
        loop {
            let data = self.next_input().await?;
            if !data.is_empty() {
                return Some(data);
            }
        }
    }

    /// Says whether the pack has ended, which git tells by ending its input.
    async fn read_pack(&mut self, push: &mut PushReader) -> bool {
        while push.has_room() {
            match tokio::time::timeout(PACK_PAUSE, self.next_message()).await {
                Ok(Some(ChannelMsg::Data { data })) => push.hold(&data),
                Ok(Some(ChannelMsg::Eof)) => {
                    // The host hears of the end only after what is held back.
                    self.early.push_front(ChannelMsg::Eof);
                    return true;
                }
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => break,
            }
        }
        false
    }

    /// Sends `first` and all later input. It resolves only if the client leaves before the channel has run its course.
    pub async fn run(&mut self, first: Bytes) {
        self.send_input(first).await;
        while let Some(data) = self.next_input().await {
            self.send_input(data).await;
        }
        if self.ends.input() && self.ends.output() {
            pending::<()>().await;
        }
    }

    /// Passes everything but input on as it comes. It is `None` once the client has closed the channel.
    async fn next_input(&mut self) -> Option<Bytes> {
        loop {
            match self.next_message().await? {
                ChannelMsg::Data { data } if !self.ends.input() => return Some(data),
                ChannelMsg::Eof => {
                    self.ends.end_input();
                    if let Some(hasher) = self.hasher.take() {
                        let _ = self.digest.set(hasher.finalize().into());
                    }
                    let _ = self.host.eof().await;
                }
                message @ (ChannelMsg::Signal { .. } | ChannelMsg::WindowChange { .. }) => {
                    let _ = self.send_request(message).await;
                }
                // A second command or variable on the same channel was on no card.
                _ => {}
            }
        }
    }

    async fn next_message(&mut self) -> Option<ChannelMsg> {
        match self.early.pop_front() {
            Some(message) => Some(message),
            None => self.client.wait().await,
        }
    }

    async fn send_input(&mut self, data: Bytes) {
        if !data.is_empty() {
            self.hasher.get_or_insert_default().update(&data);
            let _ = self.host.data_bytes(data).await;
        }
    }

    async fn send_request(&self, request: ChannelMsg) -> Result<(), russh::Error> {
        let host = self.host;
        match request {
            ChannelMsg::RequestPty { term, col_width, row_height, pix_width, pix_height, terminal_modes, .. } => {
                host.request_pty(false, &term, col_width, row_height, pix_width, pix_height, &terminal_modes).await
            }
            ChannelMsg::SetEnv { variable_name, variable_value, .. } => {
                host.set_env(false, variable_name, variable_value).await
            }
            ChannelMsg::WindowChange { col_width, row_height, pix_width, pix_height } => {
                host.window_change(col_width, row_height, pix_width, pix_height).await
            }
            ChannelMsg::Exec { command, .. } => host.exec(true, command).await,
            ChannelMsg::RequestShell { .. } => host.request_shell(true).await,
            ChannelMsg::RequestSubsystem { name, .. } => host.request_subsystem(true, name).await,
            ChannelMsg::Signal { signal } => host.signal(signal).await,
            _ => Ok(()),
        }
    }
}
