//! What is wrong with a policy's text.

use std::fmt;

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

    /// For an error in a text that the person has never seen, where a line would mean nothing to them.
    pub(crate) fn without_location(self) -> Self {
        Self::new(self.problem)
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
