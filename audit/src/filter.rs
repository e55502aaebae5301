//! Which records a search of the log finds.

use garita_policy::{Access, Target};
use serde::{Deserialize, Serialize};

use crate::record::{Entry, Event};
use crate::summary::{Summary, Topic};

/// A record must meet every condition that is given. Names must match whole, in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// In milliseconds since 1970.
    pub since: Option<u64>,
    /// Only the records with a lower number, for the next page of a list.
    pub before: Option<u64>,
    pub session: Option<String>,
    pub credential: Option<String>,
    /// `HOST`, or `HOST:PORT`. The port is not compared for a decision.
    pub host: Option<String>,
    /// Only the requests that write, whether they were sent or refused. It does not apply to decisions.
    pub writes: bool,
}

/// A filter whose names are spelled as the log spells them.
#[derive(Default)]
pub(crate) struct Matcher {
    pub since: Option<u64>,
    pub before: Option<u64>,
    pub session: Option<String>,
    credential: Option<String>,
    host: Option<String>,
    port: Option<u16>,
    writes: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum View {
    Requests,
    Notes,
}

impl From<Filter> for Matcher {
    fn from(filter: Filter) -> Self {
        const ANY_PORT: u16 = 0;
        let given = |name: Option<String>| name.map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty());
        let host = given(filter.host);
        let target = host.as_deref().and_then(|host| Target::parse(host, ANY_PORT).ok());
        Self {
            since: filter.since,
            before: filter.before,
            session: given(filter.session),
            credential: given(filter.credential),
            host: target.as_ref().map(|target| target.host.as_str().into()).or(host),
            port: target.map(|target| target.port).filter(|port| *port != ANY_PORT),
            writes: filter.writes,
        }
    }
}

impl Matcher {
    pub fn matches(&self, entry: &Entry) -> bool {
        let topic = match &entry.event {
            Event::Request(request) if self.port.is_some() && self.port != request.port() => return false,
            Event::Request(request) => Topic::of_request(request, entry.could_be_forged),
            Event::Note(note) => Topic::of_note(note),
            Event::Response(_) => return false,
        };
        self.matches_all_but_host(&topic, entry.head.count, entry.time) && is_named(&self.host, topic.host.as_deref())
    }

    /// It is false only if no record of the stretch matches.
    pub fn may_match(&self, summary: &Summary, view: View) -> bool {
        summary.tallies.iter().any(|tally| {
            let topic = &tally.topic;
            let may_be_any_host = summary.omits_hosts && topic.host.is_none();
            topic.access.is_some() == (view == View::Requests)
                && self.matches_all_but_host(topic, tally.first_record, tally.latest)
                && (may_be_any_host || is_named(&self.host, topic.host.as_deref()))
        })
    }

    fn matches_all_but_host(&self, topic: &Topic, record: u64, time: u64) -> bool {
        self.since.is_none_or(|since| time >= since)
            && self.before.is_none_or(|before| record < before)
            && is_named(&self.session, topic.session.as_deref())
            && is_named(&self.credential, topic.credential.as_deref())
            && (!self.writes || topic.access.is_none_or(|access| access == Access::Write))
    }
}

fn is_named(wanted: &Option<String>, name: Option<&str>) -> bool {
    wanted.as_ref().is_none_or(|wanted| name.is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}
