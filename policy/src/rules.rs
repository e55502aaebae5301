//! `METHOD /path` rules, gathered in a tree so that a thousand cost a request no more than one.

use std::collections::HashMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::host::{Host, HostPattern};
use crate::path::Reading;
use crate::yaml::read_from_text;

/// `GET /v1/**`, `* /admin/*`, `PUT|DELETE /keys`, or with a host: `POST api.example.com/search`.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    /// Any method, where it is empty.
    methods: Vec<String>,
    hosts: Hosts,
    segments: Vec<String>,
}

/// The hosts at which a rule holds.
#[derive(Clone, Debug)]
enum Hosts {
    All,
    Pattern(HostPattern),
    /// `lambda*.**`: the first labels, each with at most one `*`, and then any others.
    /// One AWS service answers under many names.
    Labels(Vec<String>),
}

read_from_text!(Rule);

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a rule: write a method or *, then a path, as in \"GET /v1/**\"");
        let [method, place] = text.split_whitespace().collect::<Vec<_>>()[..] else { return Err(invalid()) };
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let (host, path) = place.split_once('/').ok_or_else(invalid)?;
        if (method != "*" && !method.split('|').all(is_word)) || place.contains("://") {
            return Err(invalid());
        }
        if path.contains('?') {
            return Err(format!("`{text}` holds a query, which rules do not match"));
        }
        let segments: Vec<String> = path.split('/').filter(|segment| !segment.is_empty()).map(Into::into).collect();
        let is_odd = |s: &String| s == "." || s == ".." || (s != "**" && s.matches('*').count() > 1);
        if let Some(odd) = segments.iter().find(|segment| is_odd(segment)) {
            return Err(format!("`{odd}` in `{text}` can never match: a segment is a name with at most one *, or **"));
        }
        let hosts = Hosts::parse(host)?;
        if matches!(&hosts, Hosts::Pattern(pattern) if pattern.port.is_some()) {
            return Err(format!("`{text}` holds a port, which rules do not match"));
        }
        let methods = method.split('|').filter(|method| *method != "*").map(str::to_ascii_uppercase).collect();
        Ok(Self { text: text.into(), methods, hosts, segments })
    }
}

impl Rule {
    pub(crate) fn host(&self) -> Option<&HostPattern> {
        match &self.hosts {
            Hosts::Pattern(pattern) => Some(pattern),
            Hosts::All | Hosts::Labels(_) => None,
        }
    }

    fn covers(&self, method: &str, host: &Host) -> bool {
        // Servers answer HEAD by running GET.
        (self.methods.is_empty() || self.methods.iter().any(|own| own == method || (own == "GET" && method == "HEAD")))
            && self.hosts.include(host)
    }
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self::All);
        }
        if !text.ends_with(".**") {
            return Ok(Self::Pattern(text.parse()?));
        }
        let labels: Vec<String> = text.split('.').map(str::to_ascii_lowercase).collect();
        let leading = &labels[..labels.len() - 1];
        let is_label = |label: &String| label.replacen('*', "x", 1).parse::<Host>().is_ok();
        if !leading.iter().all(is_label) {
            return Err(format!("`{text}` is not a host: before a last **, each label is a name with at most one *"));
        }
        Ok(Self::Labels(leading.to_vec()))
    }

    fn include(&self, host: &Host) -> bool {
        match self {
            Self::All => true,
            Self::Pattern(pattern) => pattern.matches_host(host),
            Self::Labels(patterns) => {
                let mut labels = host.as_str().split('.');
                patterns.iter().all(|pattern| labels.next().is_some_and(|label| label_matches(pattern, label)))
            }
        }
    }
}

fn label_matches(pattern: &str, label: &str) -> bool {
    match pattern.split_once('*') {
        Some((before, after)) => label.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
        None => label == pattern,
    }
}

/// Many servers ignore letter case in a path, so a rule that forbids must too. One that allows must not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Case {
    Exact,
    Ignored,
}

pub(crate) enum Match<'a> {
    No,
    /// Only under some readings of the path.
    Perhaps(&'a str),
    Yes(&'a str),
}

pub(crate) struct Rules {
    nodes: Vec<Node>,
    case: Case,
}

/// One segment of a path. Children are indexes into `Rules::nodes`.
#[derive(Default)]
struct Node {
    literal: HashMap<Vec<u8>, usize>,
    starred: Vec<Starred>,
    /// The child for `**`.
    any_depth: Option<usize>,
    /// This node is a `**`, so it takes any segment and stays active.
    repeats: bool,
    /// The rules whose last segment this is.
    ends: Vec<Rule>,
}

/// The child for a segment with a `*` in it.
struct Starred {
    before: Vec<u8>,
    after: Vec<u8>,
    child: usize,
}

impl Default for Rules {
    fn default() -> Self {
        Self::new([], Case::Exact)
    }
}

impl Rules {
    pub fn new<'a>(rules: impl IntoIterator<Item = &'a Rule>, case: Case) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], case };
        for rule in rules {
            let end = rule.segments.iter().fold(0, |index, segment| tree.child(index, segment));
            tree.nodes[end].ends.push(rule.clone());
        }
        tree
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.len() == 1 && self.nodes[0].ends.is_empty()
    }

    pub fn find<'a>(&self, method: &str, host: &Host, readings: impl FnOnce() -> &'a [Reading]) -> Match<'_> {
        if self.is_empty() {
            return Match::No;
        }
        let readings = readings();
        let mut found = readings.iter().filter_map(|reading| self.walk(method, host, reading));
        match found.next() {
            None => Match::No,
            Some(rule) if found.count() + 1 == readings.len() => Match::Yes(&rule.text),
            Some(rule) => Match::Perhaps(&rule.text),
        }
    }

    fn walk(&self, method: &str, host: &Host, reading: &Reading) -> Option<&Rule> {
        let mut active = Vec::new();
        let mut next = Vec::new();
        self.enter(0, &mut active);
        for segment in reading {
            let folded = (self.case == Case::Ignored).then(|| segment.to_ascii_lowercase());
            let segment = folded.as_ref().unwrap_or(segment);
            for index in active.drain(..) {
                let node = &self.nodes[index];
                let starred = node.starred.iter().filter_map(|Starred { before, after, child }| {
                    segment.strip_prefix(&before[..])?.ends_with(after).then_some(*child)
                });
                for child in starred.chain(node.literal.get(segment).copied()).chain(node.repeats.then_some(index)) {
                    self.enter(child, &mut next);
                }
            }
            std::mem::swap(&mut active, &mut next);
        }
        active.iter().flat_map(|index| &self.nodes[*index].ends).find(|rule| rule.covers(method, host))
    }

    /// Adds a node, and those that `**` reaches from it without using up a segment.
    fn enter(&self, index: usize, active: &mut Vec<usize>) {
        for index in std::iter::successors(Some(index), |index| self.nodes[*index].any_depth) {
            if !active.contains(&index) {
                active.push(index);
            }
        }
    }

    fn child(&mut self, index: usize, segment: &str) -> usize {
        let fresh = self.nodes.len();
        let case = self.case;
        let bytes = |text: &str| -> Vec<u8> {
            percent_decode_str(text).map(|b| if case == Case::Ignored { b.to_ascii_lowercase() } else { b }).collect()
        };
        let node = &mut self.nodes[index];
        let child = match segment.split_once('*') {
            None => *node.literal.entry(bytes(segment)).or_insert(fresh),
            Some(("", "*")) => *node.any_depth.get_or_insert(fresh),
            Some((before, after)) => {
                let before = bytes(before);
                let after = bytes(after);
                match node.starred.iter().find(|known| known.before == before && known.after == after) {
                    Some(known) => known.child,
                    None => node.starred.push_mut(Starred { before, after, child: fresh }).child,
                }
            }
        };
        if child == fresh {
            self.nodes.push(Node { repeats: segment == "**", ..Node::default() });
        }
        child
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::readings;

    fn verdict(rule: &str, case: Case, request: &str) -> &'static str {
        let (method, path) = request.split_once(' ').unwrap();
        let rules = Rules::new([&rule.parse().unwrap()], case);
        let readings = readings(path);
        match rules.find(method, &"api.example".parse().unwrap(), || &readings) {
            Match::No => "no",
            Match::Perhaps(_) => "perhaps",
            Match::Yes(_) => "yes",
        }
    }

    #[test]
    fn one_star_is_a_segment_and_two_are_any_number() {
        for (rule, request, expected) in [
            ("get /v1/**", "GET /v1", "yes"),
            ("GET /v1/**", "HEAD /v1/a/b", "yes"),
            ("GET /v1/**", "POST /v1/a", "no"),
            ("GET /v1/**", "GET /v10", "no"),
            ("GET /v1/**", "GET /V1/a", "no"),
            ("PUT /d/*", "PUT /d/1", "yes"),
            ("PUT /d/*", "PUT /d/1/2", "no"),
            ("PUT /d/*", "PUT /d/", "no"),
            ("* /**/keys/**/x", "POST /a/keys/keys/b/x", "yes"),
            ("POST /m/*:count", "POST /m/flash:count", "yes"),
            ("POST /m/ab*ba", "POST /m/aba", "no"),
            ("GET other.example/**", "GET /a", "no"),
            ("GET *.example/**", "GET /a", "yes"),
            ("GET API.**/a", "GET /a", "yes"),
            ("GET a*.**/a", "GET /a", "yes"),
            ("GET *.exam*.**/a", "GET /a", "yes"),
            ("GET example.**/a", "GET /a", "no"),
            ("GET api.example.*.**/a", "GET /a", "no"),
            ("GET /pkg/**", "GET /pkg/@scope%2Fname", "yes"),
        ] {
            assert_eq!(verdict(rule, Case::Exact, request), expected, "{rule} on {request}");
        }
    }

    #[test]
    fn no_spelling_of_a_denied_path_escapes_its_rule() {
        for path in [
            "/v1//admin/x",
            "/v1/./admin/x",
            "/v1/a/../admin/x",
            "/v1/%61dmin/x",
            "/v1/ADMIN/x",
            "/v1/admin%2Fx",
            "/v1/a/%2e%2e/admin/x",
            "/v1/a/..%2fadmin/x",
            "/v1/a/..;/admin/x",
            "/v1/admin;a=b/x",
            "/v1\\admin\\x",
            "/v1/%2561dmin/x",
            "/v1/admin%00/x",
            "/v1/admin%20/x",
            "/v1/a//../admin/x",
            "/v1/admin/../x",
        ] {
            assert_ne!(verdict("* /v1/admin/**", Case::Ignored, &format!("GET {path}")), "no", "{path}");
        }
    }

    #[test]
    fn a_path_that_may_leave_an_allowed_folder_is_not_surely_in_it() {
        for path in ["/v1/../x", "/v1/%2e%2e/x", "/v1/..%2Fx", "/v1/..;/x", "/v1/%252e%252e/x", "/x/../v1/a"] {
            assert_eq!(verdict("GET /v1/**", Case::Exact, &format!("GET {path}")), "perhaps", "{path}");
        }
    }
}
