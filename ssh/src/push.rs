//! Holds the start of a git push back until it has said which refs it changes.

use bytes::Bytes;
use garita_git::{Push, push_detail, read_push};
use garita_policy::{Code, Refusal};

const MAX_COMMAND_BYTES: usize = 1 << 20;

pub(crate) struct PushReader {
    repository: String,
    held: Vec<u8>,
}

pub(crate) enum PushInput {
    /// These bytes change nothing, so they may pass. There may be none.
    Harmless(Bytes),
    /// The commands are complete. `held` may pass only once they have been admitted.
    Complete { commands: PushCommands, held: Bytes },
}

pub(crate) struct PushCommands {
    /// For the card.
    pub lines: Vec<String>,
    /// As git sent them, without the objects that follow.
    pub bytes: Vec<u8>,
}

impl PushReader {
    pub fn new(repository: &str) -> Self {
        Self { repository: repository.into(), held: Vec::new() }
    }

    pub fn feed(&mut self, data: &[u8]) -> Result<PushInput, Refusal> {
        self.held.extend_from_slice(data);
        match read_push(&self.held) {
            Push::Incomplete if self.held.len() <= MAX_COMMAND_BYTES => Ok(PushInput::Harmless(Bytes::new())),
            Push::Incomplete | Push::Malformed => {
                Err(Code::BadRequest.because("The push's commands are malformed or too many."))
            }
            // There is nothing to push. Whatever follows is judged afresh.
            Push::Commands { lines, length } if lines.is_empty() => {
                Ok(PushInput::Harmless(self.held.drain(..length).collect()))
            }
            Push::Commands { lines, length } => {
                let lines = push_detail(&self.repository, lines, None);
                let commands = PushCommands { lines, bytes: self.held[..length].to_vec() };
                Ok(PushInput::Complete { commands, held: std::mem::take(&mut self.held).into() })
            }
        }
    }
}
