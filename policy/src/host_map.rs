//! Host patterns, indexed so that a lookup costs the same however many there are.

use rustc_hash::FxHashMap;

use crate::host::{Host, HostPattern};

pub(crate) struct HostMap<T> {
    /// Each request makes several lookups. Only the policy chooses the keys, so a quick hash is safe.
    by_name: FxHashMap<String, Vec<Entry<T>>>,
    layouts: Vec<WildcardLayout>,
}

pub(crate) struct Entry<T> {
    /// The port that its pattern gave.
    pub port: Option<u16>,
    pub value: T,
}

/// How many labels a pattern has, and which of them are `*`.
#[derive(PartialEq)]
struct WildcardLayout {
    labels: usize,
    wildcards: u128,
}

impl<T> HostMap<T> {
    pub fn new() -> Self {
        Self { by_name: FxHashMap::default(), layouts: Vec::new() }
    }

    pub fn insert_all<'a>(&mut self, patterns: impl IntoIterator<Item = &'a HostPattern>, value: impl Fn() -> T) {
        for pattern in patterns {
            let layout = WildcardLayout { labels: pattern.name.split('.').count(), wildcards: pattern.wildcards() };
            if layout.wildcards != 0 && !self.layouts.contains(&layout) {
                self.layouts.push(layout);
            }
            self.by_name.entry(pattern.name.clone()).or_default().push(Entry { port: pattern.port, value: value() });
        }
    }

    pub fn patterns(&self) -> impl Iterator<Item = HostPattern> {
        self.by_name.iter().flat_map(|(name, entries)| {
            entries.iter().map(|entry| HostPattern { name: name.clone(), port: entry.port })
        })
    }

    /// The entry of every pattern that matches the host.
    pub fn get<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a Entry<T>> {
        let labels = 1 + host.as_str().bytes().filter(|byte| *byte == b'.').count();
        let layouts = self.layouts.iter().filter(move |layout| layout.labels == labels);
        let by_wildcard = layouts.filter_map(|layout| self.by_name.get(&host.with_wildcards(layout.wildcards)?));
        self.by_name.get(host.as_str()).into_iter().chain(by_wildcard).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_exactly_one_label() {
        let pattern: HostPattern = "*.CI.example:8443".parse().unwrap();
        let mut map = HostMap::new();
        map.insert_all([&pattern], || ());
        for (name, expected) in [("a.ci.example", true), ("ci.example", false), ("a.b.ci.example", false)] {
            let host = name.parse().unwrap();
            assert_eq!(pattern.matches_host(&host), expected, "{name}");
            assert_eq!(map.get(&host).next().is_some(), expected, "{name}");
        }
        assert!(!"*.*.*.*".parse::<HostPattern>().unwrap().matches_host(&"10.0.0.1".parse().unwrap()));
    }
}
