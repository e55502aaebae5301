//! The verdict on what a confined session asks of the person's desktop.

use super::requirements::{ApprovalKind, Requirements};
use crate::action::DesktopAction;
use crate::policy::Policy;
use crate::refusal::Refusal;

impl Policy {
    pub(super) fn judge_desktop(&self, action: &DesktopAction) -> Result<Requirements, Refusal> {
        Ok(match action {
            // The browser has the person's cookies, so even an allowed host takes a card.
            DesktopAction::OpenLink(page) => {
                self.class_unless_denied(&page.target)?;
                Requirements::card(ApprovalKind::Link)
            }
            DesktopAction::ListClipboard => Requirements::NONE,
            DesktopAction::ReadClipboard => Requirements::card(ApprovalKind::Clipboard),
        })
    }
}
