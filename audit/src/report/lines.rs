//! The report in words. They hold an agent's text, which whoever shows them must make visible.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use garita_policy::{Access, text, with_stars_for_ids};
use serde::Serialize;

use super::{ReportItem, SessionReport};
use crate::describe::SIGNED;
use crate::record::Outcome;
use crate::summary::{Ending, Tally, Topic, Wording};

/// Stands for the clipboard, and for the hosts that a summary had no room for.
pub(super) const NO_HOST: &str = "other places";
const HOSTS_FOR_EACH_ITEM: usize = 2;
const HOSTS_OF_THE_REST: usize = 4;
const SHOWN_COMMAND_CHARACTERS: usize = 80;

#[derive(Debug, PartialEq, Serialize)]
pub struct ReportLine {
    /// Such as "Wrote". It is empty where the line continues the one before.
    pub label: &'static str,
    pub text: String,
}

impl SessionReport {
    pub fn title(&self) -> String {
        match (&self.session, self.name.as_ref().or(self.caller.as_ref())) {
            (None, _) => "Processes outside any session".into(),
            (Some(_), Some(name)) => name.clone(),
            (Some(_), None) => "A session whose start is not in the log".into(),
        }
    }

    /// Such as "2026-03-02 09:12 to 11:40 UTC".
    pub fn period(&self) -> String {
        let to_the_minute = |time: &str| time.get(..16).unwrap_or(time).replace('T', " ");
        let from = to_the_minute(&self.from);
        let to = to_the_minute(&self.to);
        match (from.split_once(' '), to.split_once(' ')) {
            _ if from == to => format!("{from} UTC"),
            (Some((day, _)), Some((last_day, time))) if day == last_day => format!("{from} to {time} UTC"),
            _ => format!("{from} to {to} UTC"),
        }
    }

    /// Each list shows at most `max_items`, and says how much it leaves out.
    pub fn lines(&self, max_items: usize) -> Vec<ReportLine> {
        let mut lines = match &self.project {
            Some(project) => section("Project", [project.clone()]),
            // For a session on another machine, this says what is only reported.
            None => section("Process", self.caller.clone().filter(|_| self.name.is_some())),
        };
        lines.extend(self.lines_of_requests(max_items));
        if self.cards_approved + self.cards_denied > 0 {
            let cards = format!("{} approved, {} denied", self.cards_approved, self.cards_denied);
            lines.extend(section("Cards", [cards]));
        }
        let mut grants: Vec<String> = self.grants.iter().take(max_items).cloned().collect();
        if self.grants.len() > max_items {
            grants.push(format!("and {} more", self.grants.len() - max_items));
        }
        lines.extend(section("Allowed", grants));
        if self.was_revoked {
            lines.extend(section("Revoked", ["you cut this session off".to_owned()]));
        }
        lines
    }

    /// Only what it wrote, was refused and read.
    pub fn lines_of_requests(&self, max_items: usize) -> Vec<ReportLine> {
        let mut refused = list(&self.refused, max_items);
        if self.has_unrecorded_refusals {
            refused.push("and more, which came too fast to be recorded one by one".into());
        }
        let max_hosts = max_items.saturating_mul(HOSTS_FOR_EACH_ITEM);
        let own_calls = [(self.model_calls, "call"), (self.telemetry_sent, "telemetry report")];
        let own_calls = own_calls.into_iter().filter(|(count, _)| *count > 0);
        let own_calls: Vec<String> = own_calls.map(|(count, noun)| text::count(count as usize, noun)).collect();
        let mut lines = section("Wrote", list(&self.wrote, max_items));
        lines.extend(section("Not kept", list(&self.not_kept, max_items)));
        lines.extend(section("Refused", refused));
        lines.extend(section("Read", hosts(&self.read, max_hosts)));
        lines.extend(section("No reply", hosts(&self.unreached, max_hosts)));
        lines.extend(section("Tunnels", hosts(&self.tunnelled, max_hosts)));
        lines.extend(section("Model", (!own_calls.is_empty()).then(|| own_calls.join(", "))));
        lines
    }
}

impl fmt::Display for ReportItem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.count > 1 {
            write!(f, "{} × ", self.count)?;
        }
        f.write_str(&self.what)?;
        if let Some(credential) = &self.credential {
            write!(f, ", with {credential}")?;
        }
        match (&self.ending, &self.message) {
            (Ending::Sent, _) => {}
            (Ending::Unanswered, _) => f.write_str(" (no result is in the log)")?,
            (Ending::Failed(result), _) if *result == Outcome::UNKNOWN => f.write_str(" (the result is unknown)")?,
            (Ending::Failed(result), _) if *result == Outcome::FAILED => f.write_str(" (failed)")?,
            (Ending::Failed(result), _) if *result == Outcome::ROLLED_BACK => f.write_str(" (rolled back)")?,
            (Ending::Failed(result), _) if *result == Outcome::SKIPPED => f.write_str(" (skipped after an error)")?,
            (Ending::Failed(result), Some(message)) if [Outcome::REJECTED, Outcome::ERRORS].contains(result) => {
                write!(f, " ({message})")?;
            }
            (Ending::Failed(result), _) => write!(f, " (failed: {result})")?,
            // The rest of a refusal's message is advice for the agent.
            (Ending::Refused(_), Some(message)) => write!(f, ": {}", first_sentence(message))?,
            (Ending::Refused(code), None) => write!(f, ": {code}")?,
        }
        if self.could_be_forged {
            f.write_str(" (written while locked; could have been forged)")?;
        }
        Ok(())
    }
}

pub(super) fn items(tallies: Vec<Tally>) -> Vec<ReportItem> {
    groups(tallies).into_iter().map(|(_, item)| item).collect()
}

/// A short report shows only the first few. So what can lose work comes first, and then the hosts take turns, lest a
/// busy one hide the rest. A signature changes nothing until it is pushed, and comes last.
pub(super) fn writes(tallies: Vec<Tally>) -> Vec<ReportItem> {
    let mut turns = BTreeMap::new();
    let mut ranked = Vec::new();
    for (topic, item) in groups(tallies) {
        let turn: &mut usize = turns.entry((topic.can_lose_work, topic.host)).or_default();
        *turn += 1;
        ranked.push(((!topic.can_lose_work, item.what == SIGNED, *turn), item));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// Joins the tallies whose paths differ only in their ids.
fn groups(tallies: Vec<Tally>) -> Vec<(Topic<'static>, ReportItem)> {
    let mut groups: Vec<(Topic, ReportItem)> = Vec::new();
    for tally in tallies {
        let mut pattern = Topic { session: None, ..tally.topic.clone() };
        if let Some(Wording::Http { path, .. }) = &mut pattern.wording {
            *path = with_stars_for_ids(path).into();
        }
        let item = ReportItem {
            what: words(&tally.topic),
            host: tally.topic.host.map(Into::into),
            count: tally.count,
            credential: tally.topic.credential.map(Into::into),
            ending: tally.topic.ending,
            message: tally.message,
            could_be_forged: tally.topic.could_be_forged,
        };
        match groups.iter_mut().find(|(known, _)| *known == pattern) {
            Some((_, group)) => {
                group.count += item.count;
                if group.what != item.what {
                    group.what = words(&pattern);
                }
            }
            None => groups.push((pattern, item)),
        }
    }
    groups
}

fn words(topic: &Topic) -> String {
    let host = topic.host.as_deref().unwrap_or(NO_HOST);
    match &topic.wording {
        Some(Wording::Deed(deed)) if topic.host.is_none() => deed.to_string(),
        Some(Wording::Deed(deed)) => format!("{deed} at {host}"),
        Some(Wording::Http { method, path }) => format!("{method} {host}{path}"),
        Some(Wording::Command(command)) => {
            let verb = if topic.is_refused() { "run" } else { "ran" };
            format!("{verb} `{}` on {host}", text::clipped(command, SHOWN_COMMAND_CHARACTERS))
        }
        Some(Wording::Sentence(sentence)) => sentence.to_string(),
        None if topic.can_lose_work => format!("some other DELETION, FORCED PUSH OR DRASTIC SQL at {host}"),
        None if topic.access == Some(Access::Write) => format!("some other write to {host}"),
        None => format!("a request to {host}"),
    }
}

fn section(label: &'static str, texts: impl IntoIterator<Item = String>) -> Vec<ReportLine> {
    let line = |(index, text)| ReportLine { label: if index == 0 { label } else { "" }, text };
    texts.into_iter().enumerate().map(line).collect()
}

fn list(items: &[ReportItem], max_items: usize) -> Vec<String> {
    // A line that stands for one item might as well show it.
    let shown = if items.len() <= max_items.saturating_add(1) { items.len() } else { max_items };
    let (shown, rest) = items.split_at(shown);
    let mut lines: Vec<String> = shown.iter().map(ToString::to_string).collect();
    if !rest.is_empty() {
        let mut counts = BTreeMap::new();
        for item in rest {
            if let Some(host) = &item.host {
                *counts.entry(host.clone()).or_default() += item.count;
            }
        }
        let hosts = hosts(&counts, HOSTS_OF_THE_REST).map(|hosts| format!(": {hosts}")).unwrap_or_default();
        lines.push(format!("and {} more requests{hosts}", rest.iter().map(|item| item.count).sum::<u64>()));
    }
    lines
}

/// The busiest first.
fn hosts(counts: &BTreeMap<String, u64>, max_hosts: usize) -> Option<String> {
    let mut hosts: Vec<(&String, &u64)> = counts.iter().collect();
    hosts.sort_by_key(|(_, count)| Reverse(**count));
    let mut shown: Vec<String> = hosts.iter().take(max_hosts).map(|(host, n)| format!("{host} ({n})")).collect();
    if hosts.len() > max_hosts {
        shown.push(format!("and {}", text::count(hosts.len() - max_hosts, "other host")));
    }
    (!shown.is_empty()).then(|| shown.join(", "))
}

fn first_sentence(message: &str) -> &str {
    message.find(". ").map_or(message, |end| &message[..=end])
}
