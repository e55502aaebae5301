//! What is wrong with a policy's text.

use std::fmt;

use crate::layout::{Node, line_start};
use crate::text::clean;

#[derive(Debug, thiserror::Error)]
pub struct PolicyError {
    problem: String,
    location: Option<Location>,
}

#[derive(Debug)]
struct Location {
    line: usize,
    column: usize,
}

impl PolicyError {
    pub fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), location: None }
    }

    /// A mistake in a text that reads as YAML. `path` is the keys and indexes that lead to it.
    pub fn at(text: &str, path: &[&str], problem: impl Into<String>) -> Self {
        let text = clean(text);
        let start = Node::parse(&text).and_then(|root| Some(root.nearest(path)?.span.start));
        let location = start.map(|start| Location {
            line: text[..start].matches('\n').count() + 1,
            column: text[line_start(&text, start)..start].chars().count() + 1,
        });
        Self { problem: problem.into(), location }
    }

    /// Counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.location.as_ref().map(|location| location.line)
    }

    /// For an error in a text that the person has never seen, where a line would mean nothing to them.
    pub fn without_location(self) -> Self {
        Self::new(self.problem)
    }
}

/// What is wrong with one credential's entry.
#[derive(Debug)]
pub(crate) struct Problem {
    /// The keys and indexes within the entry that lead to the mistake. It is empty if the whole entry is at fault.
    path: Vec<String>,
    text: String,
}

impl Problem {
    pub fn at(path: &[&str], text: impl Into<String>) -> Self {
        Self { path: path.iter().map(ToString::to_string).collect(), text: text.into() }
    }

    pub fn in_credential(self, name: &str, policy_text: &str) -> PolicyError {
        let mut path = vec!["credentials", name];
        path.extend(self.path.iter().map(String::as_str));
        PolicyError::at(policy_text, &path, format!("credentials.{name}: {}", self.text))
    }
}

impl From<String> for Problem {
    fn from(text: String) -> Self {
        Self::at(&[], text)
    }
}

impl From<&str> for Problem {
    fn from(text: &str) -> Self {
        Self::at(&[], text)
    }
}

impl From<serde_yaml::Error> for PolicyError {
    fn from(error: serde_yaml::Error) -> Self {
        let location = error.location().map(|place| Location { line: place.line(), column: place.column() });
        let location = location.unwrap_or(Location { line: 1, column: 1 });
        // The library has no way to print the problem alone, and leaves the place out where it is the very start.
        let problem = error.to_string().replacen(&location.to_string(), "", 1);
        Self { problem, location: Some(location) }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.problem)?;
        match &self.location {
            Some(location) => location.fmt(f),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, " at line {} column {}", self.line, self.column)
    }
}
