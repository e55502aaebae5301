//! The policy's values that are one of a few words.

use std::fmt;
use std::str::FromStr;

use crate::yaml::read_from_text;

/// An enum of keywords that takes any letter case.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum $name { $($variant),* }

        read_from_text!($name);

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("`{text}` is not one of {}", [$($word),*].join(", "))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),* })
            }
        }
    };
}

keywords!(
    /// Which uses of a credential need a card of their own.
    Approve { Session = "session", Writes = "writes", Call = "call" }
);
keywords!(
    /// Where a click on a notification is enough to approve.
    Click { Confined = "confined", Always = "always", Never = "never" }
);
keywords!(
    /// What happens to hosts that the policy does not list, or to keys that Garita does not hold.
    Other { Ask = "ask", Allow = "allow", Deny = "deny" }
);
keywords!(
    /// What happens to callers that are neither pinned nor signed.
    Unsigned { Ask = "ask", Deny = "deny" }
);
keywords!(
    /// Whether a confined session gets placeholders for its agent's login, or the real file.
    AgentLogins { Brokered = "brokered", Shared = "shared" }
);
keywords!(MintKind {
    OauthRefresh = "oauth_refresh",
    OauthClient = "oauth_client",
    GithubApp = "github_app",
    GoogleServiceAccount = "google_service_account"
});
keywords!(
    /// What a signing key may sign.
    Sign { Git = "git" }
);
