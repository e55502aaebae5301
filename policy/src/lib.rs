//! The words that every part of Garita shares, the policy file, and the ladder that judges an action.
//! Nothing here reads a file, a socket or a clock.

mod action;
mod address;
mod caller;
mod card;
mod credential;
pub mod edit;
pub mod file;
pub mod git;
mod host;
mod ladder;
mod path;
mod placeholder;
mod policy;
pub mod presets;
mod proposal;
mod refusal;
mod rules;
mod secret;
pub mod text;
pub mod variables;
mod words;
mod yaml;

pub use action::{Action, Claim, Effect, HttpCall, Kind, Purpose, Scheme, SshCall};
pub use caller::{Caller, CodeFile, Program, Signature};
pub use card::{Card, CardKind, Reason};
pub use credential::Credential;
pub use host::{Host, HostPattern, Target};
pub use ladder::{Asker, Decision, GraphQl, Needs};
pub use placeholder::Salt;
pub use policy::{Policy, PolicyError, Standing};
pub use proposal::propose;
pub use refusal::{Code, Refusal};
pub use secret::Secret;
pub use words::{Approve, Click, EnvName, Inject, Name, Other, ProxyUrl, Rate, SshAccount, Unsigned};
