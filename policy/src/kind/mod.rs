//! The kind of a request: what other requests must share with it for one approval to cover them too.

mod deletion;
mod http;
mod ids;
mod push;

pub use deletion::names_deletion;
pub use ids::with_stars_for_ids;

#[derive(Clone, Debug, PartialEq)]
pub struct RequestKind {
    /// What a card says of it, such as `POST api.example/v1/comments/*`.
    pub words: String,
    /// Two requests with one credential and one target are of the same kind if this is equal.
    pub key: String,
    /// The account that it logs in to, where a credential can have several. No grant reaches beyond it.
    pub account: Option<String>,
    pub danger: Option<Danger>,
    /// The `allow` rule that states it, if one can.
    pub rule: Option<String>,
}

/// A grant covers a request with one of these only if its own card had the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Danger {
    Delete,
    /// A request of another method, whose operation or path is named as a deletion.
    NamedDeletion,
    ForcedPush,
    /// SQL whose effect Garita cannot tell.
    NotUnderstood,
}

impl RequestKind {
    /// A kind that its words state exactly.
    pub fn new(words: impl Into<String>) -> Self {
        let words = words.into();
        Self { key: words.clone(), words, account: None, danger: None, rule: None }
    }
}

impl Danger {
    pub const ALL: [Self; 4] = [Self::Delete, Self::NamedDeletion, Self::ForcedPush, Self::NotUnderstood];

    pub fn plural(self) -> &'static str {
        match self {
            Self::Delete => "DELETEs",
            Self::NamedDeletion => "calls named as deletions",
            Self::ForcedPush => "forced pushes",
            Self::NotUnderstood => "statements that are NOT UNDERSTOOD",
        }
    }
}
