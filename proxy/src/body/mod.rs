//! A request's body: as it comes from the client, held until a decision, and as it goes to the host.

mod held;
mod incoming;
mod outgoing;
mod quota;
mod spool;

pub(crate) use held::HeldBody;
pub(crate) use incoming::IncomingBody;
pub(crate) use outgoing::OutgoingBody;
pub(crate) use spool::Spool;
