//! Tells a person of what has nothing to approve, and does not tell them the same thing over and over.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use garita_policy::text;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

const LINE_CHARACTERS: usize = 300;
/// Agents retry a refused request at once, and repeat some every few minutes while they are idle.
const QUIET_TIME: Duration = Duration::from_secs(3600);
const REMEMBERED: usize = 256;

/// Something that a person should know, with nothing to approve. Its text is safe to show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub title: String,
    pub lines: Vec<String>,
}

pub(crate) struct Notices {
    sender: broadcast::Sender<Notice>,
    /// Oldest first.
    recent: Mutex<VecDeque<Sent>>,
}

struct Sent {
    session: Option<String>,
    notice: Notice,
    at: Instant,
}

impl Notices {
    pub fn new() -> Self {
        Self { sender: broadcast::Sender::new(16), recent: Mutex::default() }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Notice> {
        self.sender.subscribe()
    }

    /// `caller` becomes the last line. It has a process's id, so it does not make a notice a new one.
    pub fn send(&self, session: Option<String>, title: &str, lines: &[String], caller: Option<&str>) {
        let notice = Notice { title: safe(title), lines: lines.iter().map(|line| safe(line)).collect() };
        let mut recent = self.recent.lock();
        recent.retain(|sent| sent.at.elapsed() < QUIET_TIME);
        if recent.iter().any(|sent| sent.session == session && sent.notice == notice) {
            return;
        }
        let mut shown = notice.clone();
        shown.lines.extend(caller.map(|caller| safe(&format!("From {caller}"))));
        // It fails if nobody is listening, and then the next one is still news.
        if self.sender.send(shown).is_ok() {
            if recent.len() == REMEMBERED {
                recent.pop_front();
            }
            recent.push_back(Sent { session, notice, at: Instant::now() });
        }
    }
}

fn safe(line: &str) -> String {
    text::visible(&text::clipped(line, LINE_CHARACTERS)).into_owned()
}
