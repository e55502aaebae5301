//! Why the gate could not do what a person asked.

use garita_policy::PolicyError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Vault(#[from] garita_vault::Error),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error("cannot write the audit log: {0}")]
    Log(#[source] std::io::Error),
    #[error("the vault is locked; `garita unlock` opens it")]
    Locked,
    #[error("the vault was locked or its passphrase changed; give the passphrase again")]
    Lapsed,
    #[error("the policy has changed meanwhile; nothing was applied")]
    PolicyChanged,
    #[error("no card {0} is waiting; `garita pending` lists those that are")]
    NoCard(String),
    #[error("there is no session {0}; `garita sessions` lists them")]
    NoSession(String),
    #[error("there is no grant {0}; `garita grants` lists them")]
    NoGrant(String),
    #[error("this card can be approved only as it is; it offers no approval that lasts")]
    CannotLast,
    #[error("this card offers no `--all`; that is for a write or a command with a credential")]
    CannotWiden,
    #[error("this card offers no `--always`, since no rule of the policy could state exactly what it covers")]
    NoExactRule,
    #[error("this card takes the passphrase")]
    ClickIsNotEnough,
    #[error("cannot start the session: {0}")]
    Launch(String),
    #[error("the session is revoked, but a restart of the daemon would bring it back: cannot record that ({0})")]
    RevocationNotStored(#[source] std::io::Error),
    /// Bad input, with words that name the mistake.
    #[error("{0}")]
    Invalid(String),
}
