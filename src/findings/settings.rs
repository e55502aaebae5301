//! Reads the settings of a file of any format, with the place of each, so that one value can be replaced alone.

use std::ops::Range;

use garita_policy::presets::{SERVICES, service_of_token};
use garita_policy::{Secret, sensitive, text};

/// Text that is pasted from a web page often holds no-break spaces.
const SPACES: [char; 3] = [' ', '\t', '\u{a0}'];
const QUOTES: [char; 2] = ['"', '\''];
const LINE_ENDS: [char; 2] = ['\r', '\n'];
const COMMENT_MARKS: [char; 2] = ['#', ';'];
const SHELL_KEYWORDS: [&str; 8] = ["export", "declare", "typeset", "readonly", "local", "setenv", "set", "setuvar"];

pub struct Setting<'a> {
    pub name: &'a str,
    /// As it is written, within any quotes.
    pub value: &'a str,
    pub span: Range<usize>,
    pub quote: Option<char>,
    /// The lines that hold it and nothing else, where there are such.
    pub whole_lines: Option<Range<usize>>,
    pub is_commented_out: bool,
}

impl<'a> Setting<'a> {
    /// The value, or where that is a URL with a login, the secret part of it.
    pub fn token(&self) -> &'a str {
        let Some(login) = self.url_login() else { return self.value };
        match login.split_once(':') {
            // Some services take the token as the user, with a fixed word as the password.
            Some((user, _)) if service_of_token(user).is_some() => user,
            Some((_, password)) => password,
            None => login,
        }
    }

    pub fn token_span(&self) -> Range<usize> {
        let token = self.token();
        let start = self.span.start + offset_in(self.value, token);
        start..start + token.len()
    }

    /// `USER:PASSWORD`, where the value is a URL that has them.
    pub fn url_login(&self) -> Option<&'a str> {
        let (_, rest) = self.value.split_once("://")?;
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        Some(login)
    }

    pub fn is_credential(&self) -> bool {
        sensitive::is_credential(self.name, self.value)
    }
}

/// The preset that a setting is for, by the beginning of its value or else by its name.
pub fn service_of(name: &str, value: &str) -> Option<&'static str> {
    if let Some(service) = service_of_token(value) {
        return Some(service);
    }
    for (service, preset) in SERVICES.iter() {
        if preset.env.iter().any(|variable| variable.0.eq_ignore_ascii_case(name)) {
            return Some(service);
        }
    }
    name.to_ascii_lowercase().starts_with("aws_").then_some("aws")
}

/// Every `NAME=VALUE` or `NAME: VALUE`, and every other word that is a token by its shape, in order.
pub fn settings(content: &str) -> Vec<Setting<'_>> {
    let line_end = |from: usize| content[from..].find(LINE_ENDS).map_or(content.len(), |end| from + end + 1);
    let mut found = Vec::new();
    let mut start = content.len() - content.trim_start_matches(text::BOM).len();
    while start < content.len() {
        let assigned = assignment(content, start..line_end(start));
        // A quoted value may go on for several lines.
        let end = line_end(assigned.as_ref().map_or(start, |setting| setting.span.end));
        match assigned {
            Some(setting) if setting.is_credential() && setting.whole_lines.is_some() => found.push(setting),
            assigned => {
                let inner = embedded(content, start..end);
                if inner.is_empty() {
                    found.extend(assigned);
                }
                found.extend(inner);
            }
        }
        start = end;
    }
    found
}

/// Where `part`, which is a slice of `whole`, begins in it.
pub fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

fn assignment(content: &str, line: Range<usize>) -> Option<Setting<'_>> {
    let statement = content[line.clone()].trim_start().trim_start_matches("- ");
    let is_commented_out = statement.starts_with(COMMENT_MARKS);
    let (name, rest) = split_name(statement.trim_start_matches(['#', ';', ' ']))?;
    let start = offset_in(content, rest);
    let quote = rest.chars().next().filter(|first| QUOTES.contains(first));
    let span = match quote {
        Some(quote) => {
            let limit =
                if is_commented_out { line.end } else { content.floor_char_boundary(start + Secret::MAX_BYTES) };
            start + 1..start + 1 + closing_quote(&content[start + 1..limit], quote)?
        }
        None => start..start + without_comment(rest).len(),
    };
    if name.is_empty() || span.is_empty() {
        return None;
    }

    let value_end = span.end + usize::from(quote.is_some());
    let tail = content[value_end..].split(LINE_ENDS).next().unwrap_or_default();
    let code = tail.trim().trim_start_matches(';').split(COMMENT_MARKS).next().unwrap_or_default();
    let whole_lines = code.trim().is_empty().then(|| line.start..value_end + tail.len());
    Some(Setting { name, value: &content[span.clone()], span, quote, whole_lines, is_commented_out })
}

/// The name that a statement assigns to, and the rest of it from the value on.
fn split_name(mut statement: &str) -> Option<(&str, &str)> {
    // fish's `set` and csh's `setenv` put only a space before the value.
    let mut needs_no_sign = false;
    while let Some((word, rest)) = statement.split_once([' ', '\t']) {
        let is_keyword = word.starts_with('-') || SHELL_KEYWORDS.iter().any(|own| own.eq_ignore_ascii_case(word));
        if !is_keyword || rest.trim_start().starts_with(['=', ':']) {
            break;
        }
        needs_no_sign |= word.starts_with("set");
        statement = rest.trim_start();
    }
    // npm's names, such as `//host/:_authToken`, hold colons.
    let is_npm_name = statement.trim_start_matches('"').starts_with("//");
    let end = statement.find(|next: char| next.is_whitespace() || next == '=' || (next == ':' && !is_npm_name))?;
    let name = statement[..end].trim_matches(QUOTES);
    let rest = statement[end..].trim_start_matches(SPACES);
    let value = match rest.strip_prefix(['=', ':']) {
        Some(value) if !rest.starts_with("://") => value,
        _ if needs_no_sign => rest,
        _ => return None,
    };
    Some((name, value.trim_start_matches(SPACES)))
}

fn without_comment(value: &str) -> &str {
    let comment = [" #", "\t#", " ;"].iter().filter_map(|mark| value.find(mark)).min();
    value[..comment.unwrap_or(value.len())].trim_end().trim_end_matches(';')
}

fn closing_quote(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if character == quote && !is_escaped {
            return Some(at);
        }
        is_escaped = quote == '"' && character == '\\' && !is_escaped;
    }
    None
}

/// Credentials in the middle of a line: in JSON, XML, a netrc entry, a URL or a command. The word before names each.
fn embedded(content: &str, line: Range<usize>) -> Vec<Setting<'_>> {
    let is_break = |character: char| character.is_whitespace() || "\"'<>{}[](),;".contains(character);
    let line = &content[line];
    let is_commented_out = line.trim_start().starts_with(COMMENT_MARKS);
    let mut found = Vec::new();
    let mut previous = "";
    for word in line.split(is_break).filter(|word| !matches!(*word, "" | ":" | "=" | "Bearer")) {
        let (name, value) = match word.split_once('=') {
            // Not a URL's query, and not the padding of base64.
            Some((name, value)) if !name.contains("://") && value.len() > 2 => (name, value),
            _ => (previous, word),
        };
        // Prose has words after "token" too, and a setting's value seldom lacks a digit.
        let is_token_like = value.bytes().any(|byte| byte.is_ascii_digit()) || service_of_token(value).is_some();
        if is_token_like && sensitive::is_credential(name, value) {
            let start = offset_in(content, value);
            let quote = content[..start].chars().next_back().filter(|last| QUOTES.contains(last));
            let span = start..start + value.len();
            found.push(Setting { name, value, span, quote, whole_lines: None, is_commented_out });
        }
        previous = word.trim_end_matches(':');
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "Zq81hT5vLw0Kd93mXc27Rb64";

    #[test]
    fn a_token_is_found_in_each_kind_of_file() {
        for form in [
            "\u{feff}API_TOKEN=X\r\n",
            "A=1\rAPI_TOKEN=X\rB=2\r",
            "export API_TOKEN=\"X\" # mine",
            "  api_token = 'X'",
            "api_token\u{a0}= X",
            "set -gx API_TOKEN X",
            "# API_TOKEN=X",
            "//registry.example/:_authToken=X",
            "    oauth_token: X",
            r#"{"env":{"API_TOKEN":"X","B":"c"}}"#,
            "\"API_TOKEN\": \"X\",",
            "machine h login me password X",
            "<password>X</password>",
            "A=1 API_TOKEN=X ./run",
            "curl -H 'Authorization: Bearer X'",
        ] {
            let content = form.replace('X', TOKEN);
            let found: Vec<_> =
                settings(&content).into_iter().filter(Setting::is_credential).map(|setting| setting.value).collect();
            assert_eq!(found, [TOKEN], "{form}");
        }
    }
}
