//! Reads and answers cards, as the person would.

use serde_json::Value;

use super::Rig;
use super::process::{Job, Output};
use super::util::{text, wait_for, wait_until};

impl Rig {
    /// The cards that are open now. To show that something raises no card, use [`Self::cards_raised`].
    pub fn cards(&self) -> Vec<Value> {
        self.rows("garita pending --json")
    }

    /// What each card that was ever raised asked about, oldest first. It reads the log, so it includes the cards that
    /// were answered, or withdrawn when their session ended. It unlocks a locked vault.
    pub fn cards_raised(&self) -> Vec<String> {
        let rows = self.rows("garita $KEY audit sessions --json");
        rows.iter().filter(|row| row["event"] == "asked").map(|row| text(&row["detail"]).to_owned()).collect()
    }

    /// Waits until exactly one card is open, and returns it.
    pub fn card(&self) -> Value {
        wait_for("one card", || {
            let mut cards = self.cards();
            if cards.len() == 1 { cards.pop() } else { None }
        })
    }

    /// Waits for one card, approves it, and returns it.
    pub fn approve(&self) -> Value {
        let card = self.card();
        self.sh(&format!("garita $KEY approve {}", text(&card["id"]))).ok();
        card
    }

    /// Waits for one card, denies it, and returns it.
    pub fn deny(&self) -> Value {
        let card = self.card();
        self.sh(&format!("garita deny {}", text(&card["id"]))).ok();
        card
    }

    /// Approves every card until the job ends. Returns the job's output and the cards.
    pub fn approve_all(&self, mut job: Job) -> (Output, Vec<Value>) {
        let mut cards = Vec::new();
        wait_until("the job has ended", || {
            for card in self.cards() {
                // This fails if the card has just been withdrawn.
                self.sh(&format!("garita $KEY approve {}", text(&card["id"])));
                cards.push(card);
            }
            job.has_ended()
        });
        (job.finish(), cards)
    }
}
