//! The gate by itself, with a clock that the tests move.

mod model;

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use garita_policy::{Action, Claim, Code, HttpAction, Secret};

use super::*;
use crate::approvals::{CARD_LIFETIME, GRANT_LIFETIME};
use crate::sessions::Opener;

const PASSPHRASE: &[u8] = b"a test passphrase";
const POLICY: &str = "credentials: {site: {hosts: site.example}}\napprovals: {hold: 1ms}\nlock_after: 3000d\n";

#[derive(Default)]
struct TestClock(AtomicU64);

impl Clock for TestClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::SeqCst))
    }
}

struct Rig {
    gate: Arc<Gate>,
    clock: Arc<TestClock>,
    authority: Authority,
    processes: Vec<Child>,
    _home: tempfile::TempDir,
}

/// An approved session, and a connection from it.
struct Worker {
    session: SessionHandle,
    client: Arc<Client>,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().into());
        create(&home, &Secret::new(PASSPHRASE), &Secret::new(b"no key is needed")).unwrap();
        let clock = Arc::<TestClock>::default();
        let gate = Gate::open(&home, clock.clone()).unwrap();
        let authority = gate.secrets.unlock(&Secret::new(PASSPHRASE)).unwrap();
        let rig = Self { gate, clock, authority, processes: Vec::new(), _home: folder };
        rig.apply(POLICY, "the site's secret");
        rig
    }

    fn apply(&self, text: &str, secret: &str) {
        let based_on = self.gate.secrets.snapshot().unwrap().policy.version.clone();
        let change = Change {
            policy: Some(PolicyChange { text: text.into(), based_on }),
            secrets: vec![("site".parse().unwrap(), Some(Secret::new(secret.as_bytes())))],
            ..Change::default()
        };
        self.gate.secrets.change(change, &self.authority).unwrap();
    }

    fn worker(&mut self) -> Worker {
        let process = self.processes.push_mut(Command::new("sleep").arg("600").process_group(0).spawn().unwrap());
        let launch = Launch {
            logins: Vec::new(),
            launcher: std::process::id(),
            pid: process.id(),
            name: "worker".into(),
            folder: None,
            scope: None,
            confined: false,
            desktop: None,
            own_keys: Vec::new(),
            has_short_bundle: false,
            netlink: None,
        };
        let session = self.gate.launch(launch, Some(&self.authority)).unwrap().session().unwrap();
        let client = Client::of(session.0.clone(), Opener { label: "worker".into(), program: None, known_agent: None });
        Worker { session, client: Arc::new(client) }
    }

    async fn request(&self, worker: &Worker, method: &str, artifact: u8) -> Result<Permit, Code> {
        let details =
            ApprovalDetails { digest: [artifact; 32], lines: vec![artifact.to_string()], ..Default::default() };
        self.admit(worker, method, details).await
    }

    async fn admit(&self, worker: &Worker, method: &str, details: ApprovalDetails) -> Result<Permit, Code> {
        let claim = Claim::Placed("site".parse().unwrap());
        let action = Action::Http(HttpAction { claim, ..HttpAction::new(method, "https://site.example/").unwrap() });
        self.gate.admit(&worker.client, action, async { Ok(details) }).await.map_err(|refusal| refusal.code)
    }

    async fn publish(&self, worker: &Worker, artifact: u8) -> Result<(), Code> {
        self.request(worker, "POST", artifact).await.map(drop)
    }

    fn approve_only_card(&self) {
        let [card] = &self.gate.cards()[..] else { panic!("one card is expected") };
        self.gate.approve(&card.id, Approval::Once, &self.authority).unwrap();
    }

    fn pass(&self, time: Duration) {
        self.clock.0.fetch_add(time.as_nanos() as u64, Ordering::SeqCst);
        self.gate.approvals.lock().expire_cards();
    }

    fn unlock(&mut self) {
        self.authority = self.gate.secrets.unlock(&Secret::new(PASSPHRASE)).unwrap();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for process in &mut self.processes {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }
}

#[tokio::test]
async fn a_grant_has_expired_at_the_very_moment_of_its_deadline() {
    let mut rig = Rig::new();
    let worker = rig.worker();
    let just_before = GRANT_LIFETIME - Duration::from_nanos(1);
    for (artifact, wait, expected) in [(1, just_before, Ok(())), (2, GRANT_LIFETIME, Err(Code::ApprovalTimeout))] {
        assert_eq!(rig.publish(&worker, artifact).await, Err(Code::ApprovalTimeout));
        rig.approve_only_card();
        rig.pass(wait);
        assert_eq!(rig.publish(&worker, artifact).await, expected);
    }
    assert_eq!(rig.gate.cards()[0].reason, Some(Reason::Expired));
}

#[tokio::test]
async fn a_session_has_at_most_32_cards_and_that_leaves_room_for_another() {
    let mut rig = Rig::new();
    let flooder = rig.worker();
    let other = rig.worker();
    for artifact in 0..40 {
        let expected = if artifact < 32 { Code::ApprovalTimeout } else { Code::RateLimited };
        assert_eq!(rig.publish(&flooder, artifact).await, Err(expected));
    }
    assert_eq!(rig.publish(&other, 0).await, Err(Code::ApprovalTimeout));
}

#[tokio::test]
async fn the_cards_that_a_session_leaves_behind_have_a_bound_and_take_no_room_from_another() {
    let mut rig = Rig::new();
    let flooder = rig.worker();
    let other = rig.worker();
    let long_line = "x".repeat(crate::sessions::MAX_DETAIL_BYTES / 2 + 1);
    for (worker, digest, expected) in
        [(&flooder, 1, Code::ApprovalTimeout), (&flooder, 2, Code::TooLarge), (&other, 3, Code::ApprovalTimeout)]
    {
        let details = ApprovalDetails { digest: [digest; 32], lines: vec![long_line.clone()], ..Default::default() };
        assert_eq!(rig.admit(worker, "POST", details).await.err(), Some(expected));
    }
}

#[tokio::test]
async fn a_permit_masks_every_secret_that_its_host_has_had_since_it_was_given() {
    let mut rig = Rig::new();
    let worker = rig.worker();
    let permit = rig.request(&worker, "GET", 0).await.unwrap();
    let mut masks = permit.masks();
    assert_eq!(masks.current().mask_text("the site's secret, the second one"), "*****************, the second one");

    rig.apply(POLICY, "the second one");
    assert_eq!(masks.current().mask_text("the second one"), "**************");
    let removal = Change { secrets: vec![("site".parse().unwrap(), None)], ..Change::default() };
    rig.gate.secrets.change(removal, &rig.authority).unwrap();
    assert_eq!(masks.current().mask_text("the site's secret, the second one"), "*****************, **************");
}

#[tokio::test]
async fn a_question_outlasts_a_lock_and_leaves_with_its_asker() {
    let mut rig = Rig::new();
    let worker = rig.worker();
    let question = || Question {
        kind: CardKind::Review,
        subject: "a\x1b".into(),
        project: Some("shop".into()),
        summary: "b".into(),
        detail: vec!["the site's secret".into()],
    };
    let kept = rig.gate.ask(&worker.session, question());
    let dropped = rig.gate.ask(&worker.session, question());
    assert_eq!(rig.gate.cards().len(), 2);
    drop(dropped);
    rig.gate.lock("test");
    rig.pass(2 * CARD_LIFETIME);
    rig.unlock();

    let card = rig.gate.cards().remove(0);
    assert_eq!(card.title(), "a‹U+001B›: keep this change?");
    assert_eq!(card.detail, "*****************");
    rig.approve_only_card();
    assert_eq!(kept.answer().await, Answer::Approved);
}
