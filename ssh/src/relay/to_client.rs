//! From the host to the client, scrubbed.

use bytes::Bytes;
use garita_gate::{LiveMasks, Outcome, Scrubber};
use garita_git::ReportReader;
use garita_policy::{Code, Refusal};
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, server};

use super::ends::{Ends, connection_lost};

/// The type of extended data that carries standard error.
pub(crate) const STDERR: u32 = 1;

/// Sending to a client that has left fails. Those failures are ignored, since the relay learns of that otherwise.
pub(super) struct ToClient<'a> {
    client: &'a ChannelWriteHalf<server::Msg>,
    session: &'a server::Handle,
    ends: &'a Ends,
    stdout: Scrubber,
    stderr: Scrubber,
    /// A command ends with a status, and a forward does not.
    expects_status: bool,
    /// The status or signal that the client has been told.
    pub result: Option<Outcome>,
    /// For a git push, whose server exits with 0 even where it rejects every ref.
    pub push_report: Option<ReportReader>,
}

impl<'a> ToClient<'a> {
    pub fn new(
        client: &'a ChannelWriteHalf<server::Msg>,
        session: &'a server::Handle,
        ends: &'a Ends,
        masks: LiveMasks,
        expects_status: bool,
    ) -> Self {
        let stdout = Scrubber::new(masks.clone());
        let stderr = Scrubber::new(masks);
        Self { client, session, ends, stdout, stderr, expects_status, result: None, push_report: None }
    }

    /// Runs until the host closes the channel. Output can follow the exit status, so that alone ends nothing.
    pub async fn run(&mut self, host: &mut ChannelReadHalf) -> Result<(), Refusal> {
        let mut output_has_ended = false;
        let mut status = None;
        loop {
            let Some(message) = self.next_message(host).await else {
                self.flush().await;
                let is_complete = output_has_ended && self.result.is_some();
                return if is_complete { Ok(()) } else { Err(connection_lost(russh::Error::Disconnect)) };
            };
            let is_closed = matches!(message, ChannelMsg::Close);
            match message {
                ChannelMsg::Data { data } => self.send_stdout(data, false).await,
                ChannelMsg::ExtendedData { data, .. } => self.send_stderr(data, false).await,
                ChannelMsg::Eof | ChannelMsg::Close => {
                    self.flush().await;
                    output_has_ended = true;
                }
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                ChannelMsg::ExitSignal { signal_name, core_dumped, .. } => {
                    self.result = Some(Outcome::Word(format!("signal {signal_name:?}").into()));
                    let id = self.client.id();
                    let _ = self.session.exit_signal_request(id, signal_name, core_dumped, "".into(), "".into()).await;
                }
                ChannelMsg::Failure => return Err(Code::Upstream.because("The server refused to start this.")),
                _ => {}
            }
            // A client that heard the status earlier would take cut output for the whole.
            if output_has_ended {
                self.send_end(status.take()).await;
            }
            if is_closed {
                return Ok(());
            }
        }
    }

    /// Lets go of held bytes whenever the host pauses, since it may be waiting for the client's answer to them.
    async fn next_message(&mut self, host: &mut ChannelReadHalf) -> Option<ChannelMsg> {
        while let Some(patience) = self.stdout.patience().into_iter().chain(self.stderr.patience()).min() {
            if let Ok(message) = tokio::time::timeout(patience, host.wait()).await {
                return message;
            }
            if self.stdout.patience() == Some(patience) {
                let piece = self.stdout.pause();
                self.send_scrubbed_stdout(piece.into()).await;
            } else {
                let _ = self.client.extended_data_bytes(STDERR, Bytes::from(self.stderr.pause())).await;
            }
        }
        host.wait().await
    }

    async fn send_end(&mut self, status: Option<u32>) {
        if let Some(status) = status {
            self.result = Some(Outcome::Number(status));
            let _ = self.client.exit_status(status).await;
        }
        // On a shared connection, ssh closes the channel as soon as both directions have ended, and would never hear
        // a status that came later.
        let awaits_status = self.expects_status && self.result.is_none() && self.ends.input();
        if !awaits_status && !self.ends.output() {
            self.ends.end_output();
            let _ = self.client.eof().await;
        }
    }

    async fn flush(&mut self) {
        self.send_stdout(Bytes::new(), true).await;
        self.send_stderr(Bytes::new(), true).await;
    }

    async fn send_stdout(&mut self, data: Bytes, last: bool) {
        for piece in self.stdout.push_bytes(data, last).into_iter().filter(|piece| !piece.is_empty()) {
            self.send_scrubbed_stdout(piece).await;
        }
    }

    async fn send_scrubbed_stdout(&mut self, piece: Bytes) {
        if let Some(report) = &mut self.push_report {
            report.push(&piece);
        }
        let _ = self.client.data_bytes(piece).await;
    }

    async fn send_stderr(&mut self, data: Bytes, last: bool) {
        for piece in self.stderr.push_bytes(data, last).into_iter().filter(|piece| !piece.is_empty()) {
            let _ = self.client.extended_data_bytes(STDERR, piece).await;
        }
    }
}
