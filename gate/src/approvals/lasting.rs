//! Lists and ends the grants that cover many requests.

use std::sync::atomic::Ordering;
use std::time::SystemTime;

use garita_audit::{Happening, Note};
use garita_policy::Policy;
use serde::{Deserialize, Serialize};

use super::store::LockedApprovals;
use super::topic::Topic;
use crate::error::Error;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrantInfo {
    pub id: String,
    pub session: String,
    pub session_name: String,
    /// The card that it came of. The log names that card for each use.
    pub card: String,
    /// It is safe to show.
    pub covers: String,
    /// How many requests it has let through.
    pub uses: u64,
    /// In the form of RFC 3339. `None` is the end of the session, here and below.
    pub expires: Option<String>,
    pub seconds_left: Option<u64>,
}

impl LockedApprovals<'_> {
    /// The lasting grants that are in force, oldest first.
    pub fn grants(&self) -> Vec<GrantInfo> {
        let now = self.clock.now();
        let mut grants = Vec::new();
        for (session, answers) in &self.state.sessions {
            for grant in answers.grants.values().filter(|grant| !grant.has_expired(now)) {
                let Some((lasting, card)) = grant.lasting.as_ref().zip(grant.card.as_ref()) else { continue };
                let time_left = grant.deadline.map(|deadline| deadline - now);
                let info = GrantInfo {
                    id: lasting.id.clone(),
                    session: session.clone(),
                    session_name: card.session_name.clone(),
                    card: card.id.clone(),
                    covers: lasting.covers.clone(),
                    uses: grant.uses,
                    expires: time_left
                        .map(|left| humantime::format_rfc3339_seconds(SystemTime::now() + left).to_string()),
                    seconds_left: time_left.map(|left| left.as_secs()),
                };
                grants.push((lasting.given_at, info));
            }
        }
        grants.sort_by_key(|(given_at, _)| *given_at);
        grants.into_iter().map(|(_, info)| info).collect()
    }

    /// The caller must then advance the epoch, which ends the streams that the grant has let through.
    pub fn revoke_grant(&mut self, id: &str) -> Result<(), Error> {
        for (session, answers) in &mut self.state.sessions {
            let mut found = answers
                .grants
                .extract_if(|_, grant| grant.lasting.as_ref().is_some_and(|own| own.id.eq_ignore_ascii_case(id)));
            let Some((lasting, card)) = found.next().and_then(|(_, grant)| grant.lasting.zip(grant.card)) else {
                continue;
            };
            lasting.is_revoked.store(true, Ordering::SeqCst);
            self.journal.note(Note {
                session: Some(session.clone()),
                caller: Some(card.caller),
                card: Some(card.id),
                ..Note::new(Happening::GrantRevoked, format!("the grant {}: {}", lasting.id, lasting.covers))
            });
            return Ok(());
        }
        Err(Error::NoGrant(id.into()))
    }

    /// Drops each grant whose credential has changed, so that changing it back does not bring the grant back.
    pub fn drop_outdated_grants(&mut self, policy: &Policy) {
        let is_current = |topic: &Topic| match topic {
            Topic::Calls(scope) => {
                policy.credential(scope.credential.as_str()).is_some_and(|credential| credential.terms == scope.terms)
            }
            _ => true,
        };
        for answers in self.state.sessions.values_mut() {
            answers.grants.retain(|topic, _| is_current(topic));
        }
    }
}
