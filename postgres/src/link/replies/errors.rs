//! An error from the server, after which it skips the rest of the batch.

use bytes::{Bytes, BytesMut};

use super::{Failure, Replies};
use crate::link::expected::{Audience, Expected, Outcome, Reply, TransactionStep};
use crate::wire::{error_field, to_client, with_position_moved};

const READ_ONLY_TRANSACTION: &str = "25006";
const RETRY_HINT: &[u8] = b"HGarita runs what looks like a read read-only. To have it approved as a write, begin the \
                            statement with /* garita: write */.\0\0";

impl Replies {
    /// Ends all that the server will skip, and says whether the client is to get the error as it is.
    pub(super) fn take_error(&mut self, body: &[u8], is_whole: bool, output: &mut BytesMut) -> Audience {
        self.is_copying_in = false;
        let code = error_field(body, b'C').and_then(|code| str::from_utf8(code).ok()).unwrap_or_default();
        let is_fatal = error_field(body, b'V').or(error_field(body, b'S')) != Some(b"ERROR");
        let running = self.expected.front_mut().and_then(Expected::running);
        let commits_itself = running.is_some_and(|running| running.transaction_step == TransactionStep::MayCommit);
        self.uncommitted.note_error(commits_itself || (is_fatal && self.expected.iter().any(Expected::may_commit)));
        let Some(&Expected { state, step, .. }) = self.expected.front() else { return Audience::Client };
        let batch_length = self.expected.iter().position(Expected::ends_batch);
        let batch_end = batch_length.map(|length| &self.expected[length].reply);
        let is_current_batch = matches!(batch_end, None | Some(Reply::Ready));
        let is_in_own_rollback = matches!(batch_end, Some(Reply::RolledBack));

        let mut own_error = None;
        let mut retry = None;
        let mut characters_before = 0;
        for (index, mut expected) in self.expected.drain(..batch_length.unwrap_or(self.expected.len())).enumerate() {
            let has_failed = expected.step == step;
            if let Some(running) = expected.running().filter(|_| has_failed) {
                characters_before = running.characters_before;
                retry = running.retry.take().filter(|_| index == 0);
            }
            match expected.reply {
                Reply::Failure(error) if index == 0 => own_error = Some(error),
                _ => expected.finish(if has_failed { Outcome::Failed(code) } else { Outcome::Skipped }),
            }
        }

        let is_refused_write = code == READ_ONLY_TRANSACTION && state.is_guarded && is_whole && !is_fatal;
        let retry = retry.filter(|_| is_refused_write && is_current_batch);
        let is_retried = retry.is_some();
        if is_current_batch && self.failure.is_none() {
            let retry = retry.map(|retry| (retry, Bytes::copy_from_slice(body)));
            self.failure = Some(Failure { state, step, retry });
        }
        let held_rows = std::mem::take(&mut self.held_rows);
        if is_retried || (is_in_own_rollback && !is_fatal) {
            return Audience::Garita;
        }
        output.extend_from_slice(&held_rows);
        match own_error {
            Some(error) if !is_fatal => to_client::message(output, b'E', &error),
            _ if is_refused_write => {
                to_client::message(output, b'E', &[&body[..body.len().saturating_sub(1)], RETRY_HINT].concat());
            }
            _ if is_whole && characters_before > 0 => {
                to_client::message(output, b'E', &with_position_moved(body, characters_before));
            }
            _ => return Audience::Client,
        }
        Audience::Garita
    }
}
