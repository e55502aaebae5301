//! An SSH credential's `allow` rule: a command, in which `*` stands for one plain word.

use std::str::FromStr;

pub struct CommandRule {
    words: Vec<String>,
}

impl FromStr for CommandRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.contains(char::is_control) {
            return Err(format!("{text:?} is not a rule: write a command on one line, as in \"systemctl status *\""));
        }
        let words: Vec<String> = text.split(' ').map(Into::into).collect();
        if let Some(word) = words.iter().find(|word| word.contains('*') && *word != "*") {
            return Err(format!("`{word}` in `{text}` is not allowed: a * stands for one whole word"));
        }
        Ok(Self { words })
    }
}

impl CommandRule {
    /// The text of the rule that matches this command and no other, if there is one.
    pub fn text_for(command: &str) -> Option<String> {
        let rule: Self = command.parse().ok()?;
        (!command.contains('*') && rule.matches(command)).then(|| command.into())
    }

    pub(crate) fn matches(&self, command: &str) -> bool {
        let mut given = command.split(' ');
        let is_match =
            |own: &String| given.next().is_some_and(|word| if own == "*" { is_plain(word) } else { own == word });
        self.words.iter().all(is_match) && given.next().is_none()
    }
}

/// Whether a shell passes the word on as it is, and no program takes it for an option.
fn is_plain(word: &str) -> bool {
    // Pagers and editors take `+` for a command, and zsh expands a leading `=`.
    let begins_plainly = word.starts_with(|first: char| first.is_ascii_alphanumeric() || "/._".contains(first));
    begins_plainly && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-@:=+,".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_one_word_with_no_shell_syntax_and_no_leading_dash() {
        let rule: CommandRule = "systemctl status *".parse().unwrap();
        let matches = |rest: &str| rule.matches(&format!("systemctl status {rest}"));
        for word in ["nginx", "getty@tty1.service", "/dev/sda1"] {
            assert!(matches(word), "{word}");
        }
        for rest in ["", "a b", "a ", "-H", "+x", "=ls", "~", "*", "a?", "{a,b}", "a\tb", "a\nb", "a\\", "'a'", "\"a\""]
        {
            assert!(!matches(rest), "{rest:?}");
        }
        for rest in ["a;b", "a|b", "a&", "a>b", "<a", "$A", "$(a)", "`a`", "#", "!a"] {
            assert!(!matches(rest), "{rest:?}");
        }
        assert!(!rule.matches("systemctl status") && !rule.matches("systemctl restart nginx"));
    }

    #[test]
    fn a_command_has_a_rule_only_where_that_matches_nothing_else() {
        assert_eq!(CommandRule::text_for("df -h | head").as_deref(), Some("df -h | head"));
        for command in ["ls *", "ls *.log", "a\nb", " uptime"] {
            assert_eq!(CommandRule::text_for(command), None, "{command:?}");
        }
    }
}
