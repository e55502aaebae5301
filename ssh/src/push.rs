//! Holds the start of a git push back until it has said which refs it changes, and has sent its commits.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use garita_gate::HeldBytes;
use garita_git::{Commands, MAX_PACK_BYTES, Push, SentPack, read_push};
use garita_policy::{Code, Refusal};

const MAX_COMMAND_BYTES: usize = 1 << 20;
/// A session that holds this much gets no more of its packs read.
const MAX_SESSION_BYTES: u64 = 32 << 20;

pub(crate) struct PushReader {
    repository: String,
    held: HeldInput,
}

pub(crate) enum PushInput {
    /// These bytes change nothing, so they may pass. There may be none.
    Harmless(Bytes),
    /// The commands are complete. Nothing more may pass until they have been admitted.
    Commands(Commands),
}

pub(crate) struct HeldPush {
    pub repository: String,
    pub commands: Commands,
    /// As git sent them.
    pub command_bytes: Bytes,
    pub pack: SentPack,
}

/// Counts against the session's memory for as long as it lives.
struct HeldInput {
    bytes: Vec<u8>,
    session: Arc<HeldBytes>,
}

impl PushReader {
    pub fn new(repository: &str, session: Arc<HeldBytes>) -> Self {
        Self { repository: repository.into(), held: HeldInput { bytes: Vec::new(), session } }
    }

    pub fn feed(&mut self, data: &[u8]) -> Result<PushInput, Refusal> {
        self.hold(data);
        match read_push(&self.held.bytes) {
            Push::Incomplete if self.held.bytes.len() <= MAX_COMMAND_BYTES => Ok(PushInput::Harmless(Bytes::new())),
            Push::Incomplete | Push::Malformed => {
                Err(Code::BadRequest.because("The push's commands are malformed or too many."))
            }
            // There is nothing to push. Whatever follows is judged afresh.
            Push::Commands(commands) if commands.is_empty() => {
                self.held.session.in_memory.fetch_sub(commands.length as u64, Ordering::Relaxed);
                Ok(PushInput::Harmless(self.held.bytes.drain(..commands.length).collect()))
            }
            Push::Commands(commands) => Ok(PushInput::Commands(commands)),
        }
    }

    pub fn has_room(&self) -> bool {
        self.held.bytes.len() < MAX_PACK_BYTES
            && self.held.session.in_memory.load(Ordering::Relaxed) < MAX_SESSION_BYTES
    }

    pub fn hold(&mut self, data: &[u8]) {
        self.held.session.in_memory.fetch_add(data.len() as u64, Ordering::Relaxed);
        self.held.bytes.extend_from_slice(data);
    }

    /// Also gives all that is held back.
    pub fn finish(self, commands: Commands, has_whole_pack: bool) -> (HeldPush, Bytes) {
        let held = Bytes::from_owner(self.held);
        let command_bytes = held.slice(..commands.length);
        let start = held.slice(commands.length..);
        let pack = SentPack { size: has_whole_pack.then_some(start.len() as u64), start };
        (HeldPush { repository: self.repository, commands, command_bytes, pack }, held)
    }
}

impl AsRef<[u8]> for HeldInput {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for HeldInput {
    fn drop(&mut self) {
        self.session.in_memory.fetch_sub(self.bytes.len() as u64, Ordering::Relaxed);
    }
}
