//! One credential's secret while the vault is unlocked, with the tokens that were fetched or minted from it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use garita_policy::{Secret, sensitive};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use zeroize::Zeroizing;

/// A past value stays masked while it is among the newest few, and in any case for a day, as far as there is room.
const ALWAYS_REMEMBERED: usize = 16;
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);
const REMEMBERED_AT_MOST: usize = 512;
/// How many tokens may be dropped early, within an hour or within their lifetime. An agent can make a host turn one
/// down at will, and must not push a live token out of the masks that way.
const MAX_DISCARDS: usize = 4;
const DISCARD_COUNTS_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Slot {
    pub stored: ArcSwapOption<Secret>,
    /// Held throughout a fetch or a refresh, so that there is one at a time.
    pub renewing: tokio::sync::Mutex<()>,
    token: Mutex<Option<Token>>,
    /// Newest first. A slot shares this with the one that replaces it, since a renewal may still be under way.
    history: Arc<Mutex<VecDeque<PastValue>>>,
    /// For each discarded token, the time until which it counts against `MAX_DISCARDS`.
    discards: Mutex<Vec<Duration>>,
    /// The last token from an agent's login file that a host has turned down.
    rejected: Mutex<Option<Arc<Secret>>>,
}

/// What `from` or `mint` gave.
pub(crate) struct Token {
    pub value: Arc<Secret>,
    pub deadline: Duration,
    pub policy_version: String,
}

struct PastValue {
    value: Arc<Secret>,
    since: Duration,
}

impl Slot {
    pub fn holding(secret: Secret) -> Self {
        Self { stored: ArcSwapOption::from_pointee(secret), ..Self::default() }
    }

    /// The slot for a new secret. The old one stays masked, since it may still be live and a host may still echo it.
    pub fn replaced_by(&self, secret: Secret, now: Duration) -> Self {
        if let Some(old) = self.stored.load_full() {
            self.remember(old, now);
        }
        Self { history: self.history.clone(), ..Self::holding(secret) }
    }

    pub fn fresh_token(&self, policy_version: &str, now: Duration) -> Option<Arc<Secret>> {
        let token = self.token.lock();
        let token = token.as_ref().filter(|token| now < token.deadline && token.policy_version == policy_version)?;
        Some(token.value.clone())
    }

    pub fn set_token(&self, token: Token) {
        *self.token.lock() = Some(token);
    }

    /// Drops the token, unless another has taken its place.
    pub fn discard(&self, value: &Arc<Secret>, now: Duration) {
        let mut discards = self.discards.lock();
        discards.retain(|until| now < *until);
        if discards.len() < MAX_DISCARDS
            && let Some(token) = self.token.lock().take_if(|token| Arc::ptr_eq(&token.value, value))
        {
            discards.push(token.deadline.max(now + DISCARD_COUNTS_FOR));
        }
    }

    pub fn note_rejection(&self, value: Arc<Secret>) {
        *self.rejected.lock() = Some(value);
    }

    /// Whether a host has turned this token down, so that it may be renewed early. That counts as a discard.
    pub fn take_rejection(&self, value: &Secret, now: Duration) -> bool {
        let mut discards = self.discards.lock();
        discards.retain(|until| now < *until);
        let is_rejected = discards.len() < MAX_DISCARDS
            && self.rejected.lock().take_if(|rejected| rejected.expose() == value.expose()).is_some();
        if is_rejected {
            discards.push(now + DISCARD_COUNTS_FOR);
        }
        is_rejected
    }

    pub fn remembers(&self, value: &Secret) -> bool {
        self.history.lock().iter().any(|past| past.value.expose() == value.expose())
    }

    pub(super) fn remember(&self, value: Arc<Secret>, now: Duration) {
        let mut history = self.history.lock();
        history.retain(|past| past.value.expose() != value.expose());
        history.push_front(PastValue { value, since: now });
        let recent = history.iter().take_while(|past| now < past.since + REMEMBERED_FOR).count();
        history.truncate(recent.clamp(ALWAYS_REMEMBERED, REMEMBERED_AT_MOST));
    }

    /// Everything that must not come back: each value, and the secret parts of a value that has parts.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        let mut values = Vec::from_iter(self.stored.load_full());
        values.extend(self.history.lock().iter().map(|past| past.value.clone()));
        let mut secrets = Vec::new();
        for value in values {
            secrets.push(Secret::new(value.expose()));
            secrets.extend(secret_parts(value.expose()));
        }
        secrets
    }
}

fn secret_parts(value: &[u8]) -> Vec<Secret> {
    let Ok(fields) = serde_json::from_slice::<HashMap<String, &RawValue>>(value) else {
        // As in `KEY_ID:SECRET:SESSION_TOKEN`, whose first part only names the key.
        return value.split(|byte| *byte == b':').skip(1).map(|part| Secret::new(part.trim_ascii())).collect();
    };
    let mut parts = Vec::new();
    for (name, json) in fields {
        let is_secret = (sensitive::names_a_secret(&name) || name.contains("Key")) && !name.ends_with("_uri");
        if is_secret
            && let Ok(text) = serde_json::from_str::<Zeroizing<String>>(json.get())
            && !text.starts_with("https://")
        {
            parts.push(Secret::new(text.as_bytes()));
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_masked(slot: &Slot, value: &str) -> bool {
        slot.secrets().iter().any(|secret| secret.expose() == value.as_bytes())
    }

    /// Turns the slot's token down, or gives it a new one if it has none.
    fn turn_down_or_fetch(slot: &Slot, now: Duration) {
        if let Some(value) = slot.fresh_token("", now) {
            return slot.discard(&value, now);
        }
        let value = Arc::new(Secret::new(format!("token-{}", now.as_secs()).as_bytes()));
        slot.remember(value.clone(), now);
        slot.set_token(Token { value, deadline: now + Duration::from_secs(300), policy_version: String::new() });
    }

    #[test]
    fn a_fetched_token_stays_in_the_masks_for_a_day_though_every_token_is_turned_down() {
        let slot = Slot::default();
        for seconds in (0..24 * 3600).step_by(10) {
            turn_down_or_fetch(&slot, Duration::from_secs(seconds));
        }
        assert!(is_masked(&slot, "token-0"));
        turn_down_or_fetch(&slot, 2 * REMEMBERED_FOR);
        assert!(!is_masked(&slot, "token-0"));
    }

    #[test]
    fn a_token_that_arrives_after_its_slot_was_replaced_is_masked() {
        let old = Slot::holding(Secret::new(b"AKID : old secret : session token"));
        let new = old.replaced_by(Secret::new(b"new secret"), Duration::ZERO);
        old.remember(Arc::new(Secret::new(b"late token")), Duration::ZERO);
        for value in ["old secret", "session token", "new secret", "late token"] {
            assert!(is_masked(&new, value), "{value}");
        }
    }
}
