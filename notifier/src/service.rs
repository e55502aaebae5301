//! What a desktop's notification service can do, and what can come of a notification.

use garita_gate::{Approval, Card};

/// Takes the place of Approve, and opens the whole card in a dialog.
const OPEN: &str = "Open";
/// Stands for the choices that there is no room for.
const MORE: &str = "Allow more…";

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
    /// Its button was pressed, on a notification that showed all that it allows.
    Approve(Approval),
    /// The person wants to read the whole card in a dialog, and then to approve it in this way.
    Open(Approval),
    /// The person wants a dialog with the choices that had no button.
    Choose,
    /// The person closed the notification, or the card is gone.
    Dismissed,
}

/// A card's buttons, each with its text.
pub(crate) struct Buttons(Vec<(&'static str, Answer)>);

impl Buttons {
    /// `is_whole` says that all of the card is shown. Most services draw only three buttons, and so have no room.
    pub fn of(card: &Card, is_whole: bool, has_room: bool) -> Self {
        // Deny comes first, and there is no default action, so that a stray click never approves.
        let mut buttons = vec![(card.deny_label(), Answer::Deny)];
        for choice in card.choices() {
            buttons.push(match choice.approval {
                Approval::Once | Approval::These(_) if is_whole => (choice.label, Answer::Approve(choice.approval)),
                Approval::Once => (OPEN, Answer::Open(Approval::Once)),
                // Only the dialog says what the wider choices cover.
                approval => (choice.label, Answer::Open(approval)),
            });
        }
        if !has_room && buttons.len() > 3 {
            buttons.truncate(2);
            buttons.push((MORE, Answer::Choose));
        }
        Self(buttons)
    }

    pub fn labels(&self) -> Vec<&'static str> {
        self.0.iter().map(|(label, _)| *label).collect()
    }

    pub fn answer_to(&self, pressed: &str) -> Answer {
        self.0.iter().find(|(label, _)| *label == pressed).map_or(Answer::Dismissed, |(_, answer)| *answer)
    }
}
