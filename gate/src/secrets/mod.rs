//! The vault's life in the daemon: unlocking and locking it, changing what it holds, and handing out snapshots.

mod change;
mod create;
mod info;
mod passkeys;
mod records;
mod slot;
mod snapshot;
mod state;
mod store;

pub use change::{Change, PolicyChange};
pub use create::{check_new_passphrase, create};
pub use info::{CredentialInfo, KindOfCredential};
pub use passkeys::PasskeyChange;
pub(crate) use slot::{Slot, Token};
pub use snapshot::Snapshot;
pub use state::{Authority, Roots};
pub use store::Secrets;
