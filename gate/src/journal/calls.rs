//! The names of the operations that a request calls, as the log keeps them.

use std::borrow::Cow;

use garita_policy::{Action, Effect, HttpAction, text};

use crate::scrub::Masks;

const LOGGED_CALLS: usize = 8;
const LOGGED_CHARACTERS: usize = 100;

/// Each name comes once. An agent chose them, so they are masked and clipped.
pub(crate) fn logged_calls(action: &Action, masks: Option<&Masks>) -> Vec<String> {
    let calls = match action {
        Action::Http(HttpAction { effect: Effect::Calls(calls), .. }) => Cow::Borrowed(calls),
        Action::Sql(action) if action.is_write() => {
            Cow::Owned(action.effect().iter().flat_map(|sql| sql.main_operations()).map(ToString::to_string).collect())
        }
        _ => return Vec::new(),
    };
    let mut logged = Vec::new();
    for call in calls.iter() {
        let masked = masks.map_or(Cow::Borrowed(call.as_str()), |masks| masks.mask_text(call));
        let name = text::clipped(&masked, LOGGED_CHARACTERS).into_owned();
        if logged.contains(&name) {
            continue;
        }
        if logged.len() == LOGGED_CALLS {
            logged.push("…".into());
            break;
        }
        logged.push(name);
    }
    logged
}
