//! What a desktop's notification service can do, and what can come of a notification.

pub struct Service {
    pub name: String,
    pub has_buttons: bool,
    pub has_markup: bool,
}

impl Service {
    /// These draw no buttons, and offer the actions in a menu if at all.
    pub fn hides_buttons(&self) -> bool {
        !self.has_buttons || ["dunst", "mako"].contains(&self.name.as_str())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answer {
    Deny,
    /// Approve was pressed, on a notification that showed the whole card.
    Approve,
    /// The person wants to read the whole card in a dialog.
    Open,
    /// The person closed the notification, or the card is gone.
    Dismissed,
}
