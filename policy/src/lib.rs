//! The types that every part of Garita shares, the policy file, the presets, and the verdict on an action.
//! Nothing here reads a file, a socket or a clock.

// Each module imports only those above it in this list.
mod caller;
mod command_rule;
pub mod diff;
pub mod json_fields;
mod keys;
mod layout;
mod path;
mod refusal;
mod reported;
pub mod text;
pub mod variables;
mod yaml;

mod error;
mod host;
mod keywords;
mod secret;

mod host_map;
mod rules;
mod values;

mod export;
mod sql;

pub mod file;
pub mod presets;

mod placeholder;
pub mod sensitive;

mod push;

mod action;

mod credential;

mod policy;

mod address;
pub mod edit;
mod key_places;
mod verdict;

mod access;
mod kind;
mod proposal;

mod addition;

pub use access::Access;
pub use action::{
    Action, ActionKind, ActionParts, Claim, DesktopAction, Effect, HostKeyAction, HttpAction, LoginStep, Scheme,
    SignAction, SshAction, SshPurpose,
};
pub use addition::Addition;
pub use caller::{Caller, CodeFile, Program, Signature};
pub use command_rule::CommandRule;
pub use credential::{
    AwsKeys, Credential, CredentialKind, HttpCredential, LoginPart, LoginSource, PostgresCredential, SecretProblem,
};
pub use error::PolicyError;
pub use export::{CollectorUrl, Export};
pub use host::{Host, HostPattern, Target};
pub use keys::{KeyFingerprint, Keys};
pub use keywords::{AgentLogins, Approve, Click, Other, Unsigned};
pub use kind::{Danger, RequestKind, names_deletion, with_stars_for_ids};
pub use placeholder::{Placeholder, Salt, looks_like_placeholder};
pub use policy::{HostClass, Policy};
pub use proposal::propose;
pub use push::{GitPush, RefChange, RefUpdate};
pub use refusal::{Code, Refusal};
pub use reported::{ReportedId, ReportedOpener, ReportedProcess, ReportedSession};
pub use secret::Secret;
pub use sql::{DatabaseAccount, ObjectName, SqlAction, SqlClass, SqlConcern, SqlEffect, SqlOperation, SqlStatement};
pub use values::{EnvName, Inject, Name, ProxyUrl, Rate, SshAccount};
pub use verdict::{ApprovalKind, GraphQl, Requester, Requirements};
