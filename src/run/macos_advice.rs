//! Tells the person what an agent needs under Seatbelt, which the agent's own error would not explain.

use std::ffi::OsString;

use garita_admin::protocol::Exports;

const CLAUDE_TOKEN_VARIABLES: [&str; 2] = ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"];
const CLAUDE_NEEDS_TOKEN: &str = "Claude Code keeps its login in the Keychain, which a session cannot reach. Run \
    `claude setup-token` outside, and store its token with \
    `garita add claude --service anthropic --env CLAUDE_CODE_OAUTH_TOKEN`";

const CODEX_UNSANDBOXED: [&str; 3] = ["danger-full-access", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];
/// Garita does not add the option itself, since that would undo a read-only mode that the person has chosen.
const CODEX_NEEDS_OPTION: &str = "macOS does not let Codex start its own sandbox inside Garita's, so its commands \
    will fail. Start it with `--sandbox danger-full-access`; Garita still confines it";

/// `agents` are those that the session is for. A shell is for all of them, and gets no advice.
pub fn advice(agents: &[&str], command: &[OsString], exports: &Exports) -> Option<&'static str> {
    let has_claude_token = CLAUDE_TOKEN_VARIABLES.iter().any(|name| exports.placeholders.contains_key(*name));
    let turns_sandbox_off =
        |word: &OsString| CODEX_UNSANDBOXED.iter().any(|option| word.to_string_lossy().contains(option));
    match agents {
        ["claude"] if !has_claude_token => Some(CLAUDE_NEEDS_TOKEN),
        ["codex"] if !command.iter().any(turns_sandbox_off) => Some(CODEX_NEEDS_OPTION),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_is_given_only_until_it_has_been_followed() {
        let mut exports = Exports::default();
        assert_eq!(advice(&["claude"], &["claude".into()], &exports), Some(CLAUDE_NEEDS_TOKEN));
        assert_eq!(advice(&["claude", "codex", "gemini"], &["zsh".into()], &exports), None);
        exports.placeholders.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), "a placeholder".into());
        assert_eq!(advice(&["claude"], &["claude".into()], &exports), None);

        assert_eq!(advice(&["codex"], &["codex".into()], &exports), Some(CODEX_NEEDS_OPTION));
        assert_eq!(advice(&["codex"], &["codex".into(), "--sandbox=danger-full-access".into()], &exports), None);
    }
}
