//! The kind of a git push: the refs that it adds commits to.

use super::{Danger, RequestKind};
use crate::push::{GitPush, RefChange};

impl RequestKind {
    /// A push that deletes a ref, or asks for more than its updates say, has no kind.
    pub fn of_push(push: &GitPush) -> Option<Self> {
        let deletes = push.updates.iter().any(|update| update.change == RefChange::Delete);
        if deletes || push.has_extras || push.updates.is_empty() {
            return None;
        }
        let mut refs: Vec<&str> = push.updates.iter().map(|update| update.name.as_str()).collect();
        refs.sort_unstable();
        let names: Vec<&str> = push.updates.iter().map(|update| update.branch().unwrap_or(&update.name)).collect();
        let is_forced = push.updates.iter().any(|update| update.change.is_forced());
        let pushes = if is_forced { "pushes, FORCED ONES TOO," } else { "pushes that add commits" };
        Some(Self {
            key: format!("push {:?}", (&push.repository, refs)),
            danger: is_forced.then_some(Danger::ForcedPush),
            ..Self::new(format!("{pushes} to {} of {}", names.join(", "), push.repository))
        })
    }
}
