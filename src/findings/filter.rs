//! Takes the credentials out of a file that a confined session needs.

use super::settings::{Setting, settings};

/// The file as a confined session gets it, or `None` where it holds no credential.
pub fn without_credentials(content: &str, is_shell: bool) -> Option<String> {
    let mut filtered = String::new();
    let mut copied = 0;
    for setting in settings(content).into_iter().filter(Setting::is_credential) {
        // An empty value would override the placeholder, so the whole line goes. A shell's block must not be left
        // empty, so there a command that does nothing takes its place.
        let (span, replacement) = match setting.whole_lines {
            Some(lines) if is_shell => (lines, ":"),
            Some(lines) => (lines, ""),
            None => (setting.span, "hidden-by-garita"),
        };
        filtered.push_str(&content[copied..span.start]);
        filtered.push_str(replacement);
        copied = span.end;
    }
    (copied > 0).then(|| filtered + &content[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_settings_are_no_credentials() {
        let content = "PATH=/a/b\nTOKEN=$(op read x)\nKEY_FILE=~/k\nMAX_TOKENS=100000000\n\
            # the token expires tomorrow\nURL=https://a.example/x\n";
        assert_eq!(without_credentials(content, true), None);
    }

    #[test]
    fn filtering_keeps_a_shell_file_valid() {
        let content = "if true; then\n  export A_TOKEN=Zq81hT5vLw0Kd93mXc27Rb64\nfi\n";
        assert_eq!(without_credentials(content, true).unwrap(), "if true; then\n:\nfi\n");
    }
}
