//! Where a connection stands.

use garita_policy::{Code, Refusal};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct State {
    pub transaction: Transaction,
    /// A *guard* is open: a read-only transaction of Garita's own where there was no transaction, and otherwise a
    /// read-only savepoint. It is rolled back before anything but a read runs.
    pub is_guarded: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Transaction {
    #[default]
    None,
    /// Something has run outside a transaction block, and the next Sync commits it.
    Implicit,
    /// The same, but Garita has made a block of it, since a savepoint needs one. It commits that at the next Sync.
    Borrowed,
    /// The client's own block.
    Open,
    Failed,
}

/// Why a connection cannot go on.
pub enum Ended {
    ClientLeft,
    ServerLeft,
    /// The client is told, and the log.
    Refused(Refusal),
}

impl State {
    /// Whether the server is in a block that the client does not know of, and so will not end.
    pub fn is_in_own_block(self) -> bool {
        self.transaction == Transaction::Borrowed || (self.transaction == Transaction::None && self.is_guarded)
    }
}

impl Ended {
    pub fn out_of_step() -> Self {
        Self::Refused(Code::Upstream.because("The server answered in a way that Garita did not expect."))
    }
}
