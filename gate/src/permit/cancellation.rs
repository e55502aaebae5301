//! A future that resolves when a permitted action is no longer allowed.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use garita_policy::Refusal;
use tokio::sync::futures::OwnedNotified;

use super::authorization::Authorization;

/// Resolves when the session is revoked or ends, the vault locks, or a new policy no longer allows the action.
pub struct Cancellation {
    pub(super) authorization: Arc<Authorization>,
    next_epoch: Option<Pin<Box<OwnedNotified>>>,
}

impl Cancellation {
    pub(super) fn new(authorization: Arc<Authorization>) -> Self {
        Self { authorization, next_epoch: None }
    }

    pub fn check(&self) -> Result<(), Refusal> {
        self.authorization.check()
    }
}

impl Clone for Cancellation {
    fn clone(&self) -> Self {
        Self::new(self.authorization.clone())
    }
}

impl Future for Cancellation {
    type Output = Refusal;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Refusal> {
        let Self { authorization, next_epoch } = &mut *self;
        loop {
            // This is made before the check, so that no event can pass unnoticed between the two.
            let advanced = next_epoch.get_or_insert_with(|| Box::pin(authorization.gate.epoch.next()));
            if let Err(refusal) = authorization.check() {
                return Poll::Ready(refusal);
            }
            if advanced.as_mut().poll(context).is_pending() {
                return Poll::Pending;
            }
            *next_epoch = None;
        }
    }
}
