//! Drives the gate through random events, and compares it at each step with a small model of what it promises.

use std::time::Duration;

use garita_policy::{Action, Claim, Code, Danger, GitPush, HttpAction, RefChange, RefUpdate};

use super::{POLICY, Rig, Worker};
use crate::approvals::{CARD_LIFETIME, DENIAL_LIFETIME, GRANT_LIFETIME};
use crate::{Approval, ApprovalDetails, Card, Clock, Lifetime, Unseen};

const STEPS: usize = 6000;

/// One of the requests that the sessions send.
struct Sample {
    line: &'static str,
    push: Option<RefChange>,
    is_open_ended: bool,
    /// The model's own name for its kind. With none, no lasting grant may ever cover it.
    kind: Option<&'static str>,
    danger: Option<Danger>,
}

const WRITE: Sample = Sample { line: "", push: None, is_open_ended: false, kind: None, danger: None };
const PUSH: Sample = Sample { line: "POST /app.git/git-receive-pack", kind: Some("push"), ..WRITE };
const SAMPLES: [Sample; 9] = [
    Sample { line: "POST /comments/1", kind: Some("comment"), ..WRITE },
    Sample { line: "POST /comments/2", kind: Some("comment"), ..WRITE },
    Sample { line: "POST /releases", kind: Some("release"), ..WRITE },
    Sample { line: "DELETE /comments/1", kind: Some("delete"), danger: Some(Danger::Delete), ..WRITE },
    Sample { line: "POST /comments/3", is_open_ended: true, ..WRITE },
    // The policy's `ask` rule matches this one.
    Sample { line: "POST /comments/4", ..WRITE },
    Sample { push: Some(RefChange::FastForward), ..PUSH },
    Sample { push: Some(RefChange::Unproved), danger: Some(Danger::ForcedPush), ..PUSH },
    Sample { push: Some(RefChange::Delete), kind: None, ..PUSH },
];

/// What the gate should hold for one session.
#[derive(Default)]
struct SessionModel {
    requests: [RequestModel; SAMPLES.len()],
    grants: Vec<GrantModel>,
    is_revoked: bool,
}

/// When one request's card, its single approval and its denial each end.
#[derive(Default)]
struct RequestModel {
    card_ends: Duration,
    card_offers_more: bool,
    approval_ends: Duration,
    denial_ends: Duration,
}

struct GrantModel {
    card: String,
    /// `None` is every kind.
    kind: Option<&'static str>,
    danger: Option<Danger>,
    ends: Duration,
    uses: u64,
}

impl GrantModel {
    fn covers(&self, sample: &Sample) -> bool {
        sample.kind.is_some()
            && (self.kind.is_none() || self.kind == sample.kind)
            && (sample.danger.is_none() || sample.danger == self.danger)
    }
}

impl SessionModel {
    /// What sending the request gives while the vault is unlocked.
    fn send(&mut self, index: usize, now: Duration, is_strict: bool) -> Result<(), Code> {
        let sample = &SAMPLES[index];
        let request = &mut self.requests[index];
        if self.is_revoked {
            return Err(Code::Revoked);
        }
        if now < request.denial_ends {
            return Err(Code::Denied);
        }
        if now < request.approval_ends {
            request.approval_ends = now;
            return Ok(());
        }
        if let Some(grant) = self.grants.iter_mut().find(|grant| grant.covers(sample)) {
            grant.uses += 1;
            return Ok(());
        }
        if now >= request.card_ends {
            request.card_ends = now + CARD_LIFETIME;
            request.card_offers_more = sample.kind.is_some() && !is_strict;
        }
        Err(Code::ApprovalTimeout)
    }

    /// Gives whether the card offers the approval.
    fn approve(&mut self, index: usize, card: &Card, approval: Approval, now: Duration) -> bool {
        let sample = &SAMPLES[index];
        let request = &mut self.requests[index];
        let (kind, lifetime) = match approval {
            Approval::These(lifetime) if request.card_offers_more => (sample.kind, lifetime),
            Approval::All(lifetime) if request.card_offers_more => (None, lifetime),
            Approval::Once => {
                request.card_ends = now;
                request.approval_ends = now + GRANT_LIFETIME;
                return true;
            }
            _ => return false,
        };
        let ends = match lifetime {
            Lifetime::For(duration) => now + duration,
            Lifetime::Session => Duration::MAX,
        };
        let grant = GrantModel { card: card.id.clone(), kind, danger: sample.danger, ends, uses: 0 };
        for (request, sample) in self.requests.iter_mut().zip(&SAMPLES) {
            if request.card_offers_more && grant.covers(sample) {
                request.card_ends = now;
            }
        }
        self.grants.push(grant);
        true
    }

    /// Any new policy voids a single approval. A change to the credential also ends its grants and their offers.
    fn note_new_policy(&mut self, now: Duration, changes_credential: bool) {
        for request in &mut self.requests {
            request.approval_ends = now;
            if changes_credential && request.card_offers_more {
                request.card_ends = now;
            }
        }
        if changes_credential {
            self.grants.clear();
        }
    }
}

struct World {
    rig: Rig,
    random: fastrand::Rng,
    workers: [Worker; 2],
    models: [SessionModel; 2],
    is_locked: bool,
    /// The credential has `approve: call`.
    is_strict: bool,
    passed: [usize; SAMPLES.len()],
    passed_by_grant: usize,
}

impl World {
    fn new() -> Self {
        let mut rig = Rig::new();
        let workers = [rig.worker(), rig.worker()];
        let world = Self {
            rig,
            random: fastrand::Rng::with_seed(11),
            workers,
            models: Default::default(),
            is_locked: false,
            is_strict: false,
            passed: Default::default(),
            passed_by_grant: 0,
        };
        world.apply_policy(0);
        world
    }

    async fn step(&mut self, step: usize) {
        let who = self.random.usize(..2);
        let index = self.random.usize(..SAMPLES.len());
        let now = self.rig.clock.now();
        let card = self.check_listings(who, index, step);
        let gate = self.rig.gate.clone();
        match (self.random.u32(..1000), card) {
            (..200, Some(card)) => self.approve(who, index, &card),
            (200..240, Some(card)) => {
                gate.deny(&card.id).unwrap();
                self.models[who].requests[index].card_ends = now;
                self.models[who].requests[index].denial_ends = now + DENIAL_LIFETIME;
            }
            (240..290, _) => self.rig.pass(Duration::from_secs(100 * self.random.u64(1..4))),
            (290..320, _) if !self.models[who].grants.is_empty() => {
                let card = self.models[who].grants.remove(0).card;
                let listed = gate.grants().into_iter().find(|grant| grant.card == card).unwrap();
                gate.revoke_grant(&listed.id).unwrap();
            }
            (320..324, _) => {
                gate.sessions.revoke(Some(&self.workers[who].session.id())).unwrap();
                self.models[who] = SessionModel { is_revoked: true, ..SessionModel::default() };
            }
            (324..400, _) if self.models[who].is_revoked && !self.is_locked => {
                self.workers[who] = self.rig.worker();
                self.models[who].is_revoked = false;
            }
            (400..402, _) => self.lock(),
            (402..520, _) if self.is_locked => {
                self.rig.unlock();
                self.is_locked = false;
            }
            (520..535, _) if !self.is_locked => self.change_policy(step),
            _ => self.send(who, index, step).await,
        }
    }

    /// Checks the session's cards and grants against the model, and gives the card of one request.
    fn check_listings(&mut self, who: usize, index: usize, step: usize) -> Option<Card> {
        let now = self.rig.clock.now();
        let session = self.workers[who].session.id();
        let model = &mut self.models[who];
        model.grants.retain(|grant| now < grant.ends);

        let grants = self.rig.gate.grants().into_iter().filter(|grant| grant.session == session);
        let mut listed: Vec<String> = grants.map(|grant| grant.card).collect();
        let mut expected: Vec<String> = model.grants.iter().map(|grant| grant.card.clone()).collect();
        listed.sort();
        expected.sort();
        assert_eq!(listed, expected, "step {step}");

        let is_meant = |card: &Card| card.session == session && card.detail == index.to_string();
        let card = self.rig.gate.cards().into_iter().find(is_meant);
        assert_eq!(card.is_some(), now < model.requests[index].card_ends, "step {step}");
        card
    }

    fn approve(&mut self, who: usize, index: usize, card: &Card) {
        let short = Lifetime::For(Duration::from_secs(200));
        let approvals =
            [Approval::Once, Approval::These(short), Approval::These(Lifetime::Session), Approval::All(short)];
        let approval = approvals[self.random.usize(..approvals.len())];
        let is_offered = self.models[who].approve(index, card, approval, self.rig.clock.now());
        assert_eq!(card.consequence_of(approval).is_ok(), is_offered);
        assert_eq!(self.rig.gate.approve(&card.id, approval, &self.rig.authority).is_ok(), is_offered);
    }

    fn lock(&mut self) {
        self.rig.gate.lock("test");
        self.is_locked = true;
        for model in &mut self.models {
            *model = SessionModel { is_revoked: model.is_revoked, ..SessionModel::default() };
        }
    }

    fn change_policy(&mut self, step: usize) {
        let was_strict = self.is_strict;
        self.is_strict = self.random.u8(..4) == 0;
        self.apply_policy(step);
        for model in &mut self.models {
            model.note_new_policy(self.rig.clock.now(), was_strict != self.is_strict);
        }
    }

    fn apply_policy(&self, step: usize) {
        let approve = if self.is_strict { "call" } else { "writes" };
        let entry = format!("site.example, ask: POST /comments/4, approve: {approve}");
        self.rig.apply(&format!("{}# {step}", POLICY.replace("site.example", &entry)), "the site's secret");
    }

    async fn send(&mut self, who: usize, index: usize, step: usize) {
        let uses = |model: &SessionModel| model.grants.iter().map(|grant| grant.uses).sum::<u64>();
        let uses_before = uses(&self.models[who]);
        let expected = if self.is_locked {
            Err(Code::Locked)
        } else {
            self.models[who].send(index, self.rig.clock.now(), self.is_strict)
        };

        let sample = &SAMPLES[index];
        let action = action_of(sample);
        let policy = self.rig.gate.secrets.snapshot().ok().map(|snapshot| snapshot.policy.clone());
        let details = ApprovalDetails {
            digest: [index as u8; 32],
            lines: vec![index.to_string()],
            kind: policy.and_then(|policy| policy.kind_of_request(&action, Vec::new())),
            unseen: sample.is_open_ended.then_some(Unseen::OpenEnded),
            ..ApprovalDetails::default()
        };
        let result = self.rig.gate.admit(&self.workers[who].client, Action::Http(action), async { Ok(details) }).await;
        assert_eq!(result.map(drop).map_err(|refusal| refusal.code), expected, "step {step}: {}", sample.line);
        self.passed[index] += usize::from(expected.is_ok());
        self.passed_by_grant += usize::from(uses(&self.models[who]) > uses_before);
    }
}

fn action_of(sample: &Sample) -> HttpAction {
    let (method, path) = sample.line.split_once(' ').unwrap();
    let push = sample.push.map(|change| {
        let updates = vec![RefUpdate { name: "refs/heads/main".into(), change, commits: None }];
        Box::new(GitPush { repository: "app.git".into(), updates, has_extras: false })
    });
    let claim = Claim::Placed("site".parse().unwrap());
    HttpAction { claim, push, ..HttpAction::new(method, &format!("https://site.example{path}")).unwrap() }
}

#[tokio::test]
async fn under_any_order_of_events_the_gate_does_what_a_small_model_does() {
    let mut world = World::new();
    for step in 1..=STEPS {
        world.step(step).await;
    }
    assert!(world.passed.iter().all(|count| *count > 2), "too few of some request passed: {:?}", world.passed);
    assert!(world.passed_by_grant > 200, "only {} requests passed by a lasting grant", world.passed_by_grant);
}
