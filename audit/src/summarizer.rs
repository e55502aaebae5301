//! Builds a summary: from events as they are written or read, or from the summaries of shorter stretches.
//!
//! The writer calls this for every record, so counting one more of a known topic must stay cheap.

use std::collections::HashMap;

use garita_policy::{Access, Code, text};

use crate::record::{Entry, Event, Happening, LoggedResponse, Note, Response};
use crate::summary::{Ending, KEPT_CHARACTERS, Summary, Tally, Topic, Unanswered, Wording};

/// An agent chooses paths and hosts, so it could make a summary as long as the log. Beyond these limits its requests
/// are counted without their wording, and then without their host.
const MAX_WORDINGS: usize = 100;
const MAX_TALLIES_OF_A_SESSION: usize = 800;
const MAX_ALTERATIONS: usize = 8;

#[derive(Default)]
pub(crate) struct Summarizer {
    pub summary: Summary,
    /// The place of each topic's tally.
    places: HashMap<Topic<'static>, usize>,
    last_place: usize,
    /// By session.
    room_used: HashMap<String, RoomUsed>,
}

/// Each kind of wording has room of its own, so that a flood of one kind cannot push a graver one out of the report.
#[derive(Clone, Copy, Default)]
struct RoomUsed {
    tallies: usize,
    /// This and the next count wordings, by their `Importance`.
    refusals: [usize; 4],
    writes: [usize; 4],
}

impl Summarizer {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Summary {
        let mut summarizer = Self::default();
        for entry in entries {
            summarizer.add(entry.head.count, entry.time, &entry.event, entry.could_be_forged);
        }
        summarizer.summary
    }

    /// Takes the events in the log's order.
    pub fn add(&mut self, record: u64, time: u64, event: &Event, could_be_forged: bool) {
        match event {
            Event::Request(request) => {
                let tally = self.count(Topic::of_request(request, could_be_forged), record, time);
                if request.result.is_some() {
                    self.explain(tally, request.message.as_deref());
                } else {
                    self.summary.unanswered.push(Unanswered { record, tally, has_exit_code: request.has_exit_code() });
                }
            }
            Event::Response(response) => self.add_response(response, could_be_forged),
            Event::Note(note) => {
                self.count(Topic::of_note(note), record, time);
                self.add_note(note, could_be_forged);
            }
        }
    }

    /// Takes the summary of the stretch before all that it has so far. No event can be added afterwards.
    pub fn add_earlier(&mut self, earlier: Summary) {
        let mut places = HashMap::new();
        // A tally is empty if all of its requests have been moved to others, and then it must take no room.
        for (old_place, tally) in earlier.tallies.into_iter().enumerate().filter(|(_, tally)| tally.count > 0) {
            places.insert(old_place, self.merge(tally));
        }
        for request in earlier.unanswered {
            let request = Unanswered { tally: places[&request.tally], ..request };
            match self.summary.late_results.remove(&request.record) {
                Some(logged) => self.settle(request, &logged.response, logged.could_be_forged),
                None => self.summary.unanswered.push(request),
            }
        }
        let summary = &mut self.summary;
        summary.late_results.extend(earlier.late_results);
        for (id, facts) in earlier.sessions {
            summary.sessions.entry(id).or_default().add_earlier(facts);
        }
        summary.omits_hosts |= earlier.omits_hosts;
        summary.alterations.extend(earlier.alterations);
        summary.alterations.truncate(MAX_ALTERATIONS);
        summary.pruned = summary.pruned.max(earlier.pruned);
    }

    /// For a stretch that reaches the end of the log, where no later result can be found.
    pub fn finish(mut self) -> Summary {
        for request in std::mem::take(&mut self.summary.unanswered) {
            if self.is_write(request) {
                self.recount(request, Ending::Unanswered, false);
            }
        }
        self.summary
    }

    fn add_response(&mut self, response: &Response, could_be_forged: bool) {
        match self.summary.unanswered.binary_search_by_key(&response.request, |request| request.record) {
            Ok(index) => {
                let request = self.summary.unanswered.remove(index);
                self.settle(request, response, could_be_forged);
            }
            Err(_) => {
                let logged = LoggedResponse { response: response.clone(), could_be_forged };
                self.summary.late_results.entry(response.request).or_insert(logged);
            }
        }
    }

    fn add_note(&mut self, note: &Note, could_be_forged: bool) {
        if let Some(id) = &note.session {
            self.summary.sessions.entry(id.clone()).or_default().add(note, could_be_forged);
        }
        if note.event == Happening::LogAltered && self.summary.alterations.len() < MAX_ALTERATIONS {
            self.summary.alterations.push(text::clipped(&note.detail, KEPT_CHARACTERS).into());
        }
    }

    /// A request counts as sent until its result says otherwise.
    fn settle(&mut self, request: Unanswered, response: &Response, could_be_forged: bool) {
        let access = self.summary.tallies[request.tally].topic.access;
        let ending = if response.unsent {
            Ending::Refused(response.result.clone())
        } else if (self.is_write(request) && !response.result.is_success(request.has_exit_code))
            || (access == Some(Access::Read) && response.result == Code::Upstream.into())
        {
            Ending::Failed(response.result.clone())
        } else {
            return;
        };
        let tally = self.recount(request, ending, could_be_forged);
        self.explain(tally, response.message.as_deref());
    }

    fn is_write(&self, request: Unanswered) -> bool {
        self.summary.tallies[request.tally].topic.access == Some(Access::Write)
    }

    /// Moves the request to the tally of those that ended so, and gives that tally's place.
    fn recount(&mut self, request: Unanswered, ending: Ending, could_be_forged: bool) -> usize {
        let old = &mut self.summary.tallies[request.tally];
        old.count -= 1;
        let mut new = Tally { count: 1, first_record: request.record, message: None, ..old.clone() };
        new.topic.ending = ending;
        new.topic.could_be_forged |= could_be_forged;
        // A deed is worded as done when its request is let through.
        if new.topic.is_refused()
            && let Some(Wording::Deed(deed)) = &mut new.topic.wording
        {
            *deed = format!("not sent: {deed}").into();
        }
        // The request has been given room for its words once, and keeps them.
        if self.find(&new.topic).is_none() {
            self.push(new.topic.clone());
        }
        self.merge(new)
    }

    fn explain(&mut self, tally: usize, message: Option<&str>) {
        let kept = &mut self.summary.tallies[tally].message;
        if kept.is_none() {
            *kept = message.map(|message| text::clipped(message, KEPT_CHARACTERS).into());
        }
    }

    fn count(&mut self, topic: Topic, record: u64, time: u64) -> usize {
        let place = self.place_of(topic);
        self.summary.tallies[place].add(1, record, time, time);
        place
    }

    fn merge(&mut self, other: Tally) -> usize {
        let place = self.place_of(other.topic);
        self.summary.tallies[place].add(other.count, other.first_record, other.earliest, other.latest);
        self.explain(place, other.message.as_deref());
        place
    }

    fn place_of(&mut self, topic: Topic) -> usize {
        if self.summary.tallies.get(self.last_place).is_none_or(|last| last.topic != topic) {
            self.last_place = self.find(&topic).unwrap_or_else(|| self.insert(topic));
        }
        self.last_place
    }

    fn find(&self, topic: &Topic) -> Option<usize> {
        let places: &HashMap<Topic, usize> = &self.places;
        places.get(topic).copied()
    }

    fn insert(&mut self, mut topic: Topic) -> usize {
        let mut used = self.room_used.get(topic.session.as_deref().unwrap_or_default()).copied().unwrap_or_default();
        let wordings = if topic.is_refused() { &mut used.refusals } else { &mut used.writes };
        let wordings = &mut wordings[topic.importance() as usize];
        if *wordings >= MAX_WORDINGS {
            topic.wording = None;
        } else if topic.wording.is_some() {
            *wordings += 1;
        }
        if topic.wording.is_none() && used.tallies >= MAX_TALLIES_OF_A_SESSION {
            self.summary.omits_hosts |= topic.host.take().is_some();
        }
        if let Some(place) = self.find(&topic) {
            return place;
        }

        used.tallies += 1;
        self.room_used.insert(topic.session.as_deref().unwrap_or_default().into(), used);
        self.push(topic.into_owned())
    }

    fn push(&mut self, topic: Topic<'static>) -> usize {
        let place = self.summary.tallies.len();
        self.places.insert(topic.clone(), place);
        let tally = Tally { topic, count: 0, first_record: u64::MAX, earliest: u64::MAX, latest: 0, message: None };
        self.summary.tallies.push(tally);
        place
    }
}

impl Tally {
    fn add(&mut self, count: u64, first_record: u64, earliest: u64, latest: u64) {
        self.count += count;
        self.first_record = self.first_record.min(first_record);
        self.earliest = self.earliest.min(earliest);
        self.latest = self.latest.max(latest);
    }
}
