//! The link between the daemon and a relay on another machine: many streams over one command's input and output.
//!
//! Only the relay opens streams, and each begins with an [`Opening`]. That type is all that a relay can ask for. It
//! has no way to express an approval, a passphrase or a change, and this crate does not know the control socket.

// Each module imports only those above it in this list.
mod greeting;
mod message;
mod pacer;

mod stream;

mod link;

pub use greeting::{GreetingError, greeting, read_greeting};
pub use link::{LinkError, Opener, connect, serve};
pub use message::{Arrival, Failure, Opening, receive, send};
pub use stream::Stream;

#[cfg(test)]
mod tests;
