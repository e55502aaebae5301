//! What Garita knows of one client's connection.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use garita_gate::{Client, Gate};
use garita_policy::SqlEffect;
use tokio::sync::Notify;

use super::new_data::NewData;
use crate::link::{Ended, Link};
use crate::login::Login;
use crate::prepared::{Bound, Prepared, RestOfQuery};
use crate::room::Room;
use crate::wire::ClientMessage;

pub struct Session {
    pub link: Link,
    pub(super) gate: Arc<Gate>,
    pub(super) client: Arc<Client>,
    pub(super) login: Login,
    /// Fires when the client cancels its query, which may be waiting for a card.
    pub(super) cancelled: Arc<Notify>,
    /// The simple query that is being served.
    pub(super) query: Option<RestOfQuery>,
    /// The messages that may be unanswered, each with its step. The server skips those that follow a read which it
    /// refuses as a write, so they are served again after that.
    pub(super) history: Vec<(usize, ClientMessage)>,
    pub(super) to_repeat: VecDeque<ClientMessage>,
    pub(super) history_bytes: usize,
    /// For the long messages among them.
    history_room: Vec<Room>,
    pub(super) statements: HashMap<Bytes, Arc<Prepared>>,
    pub(super) portals: HashMap<Bytes, Portal>,
    pub(super) held: Held,
    /// A write or a new cursor is unanswered. Nothing may commit before the answer, since a revocation or the check
    /// on the cursor could not undo that.
    pub(super) has_unconfirmed_work: bool,
    /// A read of this batch calls a function, and so may have to be retried.
    pub(super) may_need_retry: bool,
    /// The portal of a permitted write whose rows are being fetched, until anything else is bound or run.
    pub(super) unguarded_portal: Option<Bytes>,
    pub(super) last_write: Option<LastWrite>,
    pub(super) new_data: NewData,
    /// For each name that has been looked up, whether a function of that name does what a rollback would silently undo.
    pub(super) lasting_effects: HashMap<String, bool>,
}

/// How an execution was asked for.
pub(super) enum Source {
    Extended,
    Simple {
        characters_before: usize,
        is_one_of_several: bool,
    },
    /// With the server's refusal of it as a read.
    Retry(Bytes),
}

/// The server gets a portal only once its execution has been permitted, since SQL's `FETCH` could run it too.
pub(super) struct Portal {
    pub bound: Arc<Bound>,
    pub has_started: bool,
}

/// The messages that lead up to an Execute. Parsing and planning can run the database's code, so these are held back
/// until it is known whether they need a guard.
#[derive(Default)]
pub(super) struct Held {
    pub parse: Option<Arc<Prepared>>,
    pub describes_statement: bool,
    /// With the portal's name.
    pub bind: Option<(Bytes, Arc<Bound>)>,
    pub describes_portal: bool,
}

/// Lets a run of the same write, as `executemany` sends it, go without a round trip for each.
pub(super) struct LastWrite {
    pub text: Arc<str>,
    /// With the server's names for its tables.
    pub effect: Arc<SqlEffect>,
    pub needed_card: bool,
}

impl Session {
    pub fn new(gate: Arc<Gate>, client: Arc<Client>, login: Login, link: Link, cancelled: Arc<Notify>) -> Self {
        Self {
            link,
            gate,
            client,
            login,
            cancelled,
            query: None,
            to_repeat: VecDeque::new(),
            history: Vec::new(),
            history_bytes: 0,
            history_room: Vec::new(),
            statements: HashMap::new(),
            portals: HashMap::new(),
            held: Held::default(),
            has_unconfirmed_work: false,
            may_need_retry: false,
            unguarded_portal: None,
            last_write: None,
            new_data: NewData::default(),
            lasting_effects: HashMap::new(),
        }
    }

    /// The client's next message. It gives `None` as soon as `stops` holds.
    pub(super) async fn next_message(&mut self, stops: impl Fn(&Link) -> bool) -> Result<Option<ClientMessage>, Ended> {
        let repeats = !self.to_repeat.is_empty();
        self.link
            .wait_until(|link| repeats || link.can_take_message() || link.long_message().is_some() || stops(link))
            .await?;
        if let Some(bytes) = self.link.long_message().filter(|_| !repeats && !stops(&self.link)) {
            self.history_room.push(Room::take(&self.client, bytes).map_err(Ended::Refused)?);
            self.link.reads_long_message = true;
            self.link.wait_until(|link| link.can_take_message() || stops(link)).await?;
            self.link.reads_long_message = false;
        }
        if stops(&self.link) {
            return Ok(None);
        }
        if repeats {
            return Ok(self.to_repeat.pop_front());
        }
        let bytes_before = self.link.client.input.len();
        let message = ClientMessage::take(&mut self.link.client.input).map_err(Ended::Refused)?;
        self.history_bytes += bytes_before - self.link.client.input.len();
        Ok(message)
    }

    pub(super) fn forget_history(&mut self) {
        self.history.clear();
        self.history_bytes = 0;
        self.history_room.clear();
    }

    /// The end of a transaction is the end of its portals, and may be that of its `search_path`.
    pub(super) fn forget_transaction(&mut self) {
        self.portals.clear();
        self.link.keeps_unnamed_portal = false;
        self.unguarded_portal = None;
        self.last_write = None;
        self.new_data = NewData::default();
    }

    /// Waits for every answer. Gives whether the batch is still going, and has not failed.
    pub(super) async fn settle(&mut self) -> Result<bool, Ended> {
        self.link.settle().await?;
        self.has_unconfirmed_work = false;
        Ok(self.link.replies.failure.is_none())
    }
}
