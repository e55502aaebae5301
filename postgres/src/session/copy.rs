//! The rows of a `COPY … FROM STDIN`, which the client sends once the statement has been permitted.

use garita_policy::Code;

use super::connection::Session;
use crate::link::Ended;
use crate::wire::{ClientMessage, to_server};

impl Session {
    pub(super) async fn copy_in(&mut self) -> Result<(), Ended> {
        self.link.settle().await?;
        // It also ends if the server refuses the statement or one of its rows.
        while let Some(message) = self.next_message(|link| !link.replies.is_copying_in).await? {
            let output = &mut self.link.server.output;
            match message {
                ClientMessage::CopyData(rows) => {
                    to_server::message(output, b'd', &rows);
                    self.forget_history();
                    continue;
                }
                // A client that cannot know that its statement is a `COPY` sends these after it.
                ClientMessage::Flush | ClientMessage::Sync => continue,
                ClientMessage::CopyDone => to_server::message(output, b'c', &[]),
                ClientMessage::CopyFail(reason) => to_server::message(output, b'f', &reason),
                ClientMessage::Terminate => return Err(Ended::ClientLeft),
                _ => return Err(Ended::Refused(Code::BadRequest.because("Another message came during a COPY."))),
            }
            self.link.replies.is_copying_in = false;
        }
        Ok(())
    }
}
