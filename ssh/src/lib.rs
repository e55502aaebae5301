//! The SSH channel. The daemon ends the client's SSH itself, admits each channel, and opens a verified connection of
//! its own with a key that the client never has.
//!
//! `accept` hands each channel to `pipeline`, which is the only file that asks the gate. It calls the other stages in
//! turn: `request`, `card` (only if a person must be asked), `upstream` and `relay`.

mod accept;
mod card;
mod connection;
mod end_of_write;
mod pipeline;
mod push;
mod relay;
mod request;
mod upstream;

pub use accept::serve;
