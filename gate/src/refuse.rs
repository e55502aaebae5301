//! Records what was not sent, and tells the person where that is worth their attention.
//!
//! The record always comes before the delay that slows a flood, since a client need not wait for its answer.

use garita_audit::{Event, Happening, Outcome, Request as Record};
use garita_policy::{Access, Action, Code, Refusal, Target, text};

use crate::admission::{Admission, logged_parts};
use crate::approvals::AttemptResult;
use crate::gate::Gate;
use crate::journal::{Charge, LogBudget, logged_calls};
use crate::sessions::Client;

/// Anyone can make a refused request, so its record gets little room.
const LOGGED_CHARACTERS: usize = 2048;

/// For one session. An agent chooses the hosts, and each of them makes a notice.
const MAX_REJECTED_CERTIFICATES: usize = 64;

/// A request that was not sent.
struct Unsent<'a> {
    client: &'a Client,
    sentence: &'a str,
    /// Absent where the channel could not make one of the request.
    action: Option<&'a Action>,
    record: Record<'a>,
}

impl Gate {
    /// Records a request that a channel could not turn into an action. A locked vault or an unknown caller is named
    /// in place of the channel's own refusal.
    pub async fn refuse(&self, client: &Client, description: &str, refusal: Refusal) -> Refusal {
        let refusal = self.check_session(client).err().unwrap_or(refusal);
        let record = Record {
            operation: self.journal.new_operation().into(),
            caller: (*client.opener.label).into(),
            ..Record::default()
        };
        self.record_refusal(Unsent { client, sentence: description, action: None, record }, refusal).await
    }

    /// Tells the person of a refusal whose reason cannot reach the client. It logs nothing.
    pub fn notify_of_failed_connection(&self, client: &Client, description: &str, explanation: &str) {
        self.notify(
            client,
            "A connection could not be served",
            vec![self.secrets.mask(description), explanation.into()],
        );
    }

    /// Records that a client would not take Garita's certificate for a host. The person hears of each program once.
    pub async fn report_rejected_certificate(&self, client: &Client, target: &Target, way_out: &str) {
        let Ok(agent) = &client.agent else { return };
        let is_new = {
            let mut rejected = agent.rejected_certificates.lock();
            rejected.len() < MAX_REJECTED_CERTIFICATES && rejected.insert(client.handshake_at(target))
        };
        let problem = self.secrets.mask(&format!("A client rejected Garita's certificate for {}", target.host));
        if is_new {
            self.notify(client, &problem, vec![self.secrets.mask(way_out)]);
        }
        let refusal = Code::BadRequest.because(format!("{problem}. {way_out}"));
        self.refuse(client, &format!("CONNECT {target}"), refusal).await;
    }

    /// Shows the person that an agent would like a credential. It changes nothing.
    pub async fn pass_on_credential_request(&self, client: &Client, lines: &[String]) {
        let charge = self.charge(client, &Outcome::Word("credential request".into()));
        if let Some(agent) = client.agent.as_ref().ok().filter(|_| charge.gets_record) {
            let lines: Vec<String> = lines.iter().map(|line| self.secrets.mask(line)).collect();
            let detail = text::clipped(&lines.join("; "), LOGGED_CHARACTERS).into_owned();
            self.journal.note(agent.note(Happening::CredentialRequested, detail));
            self.notify(client, "An agent asks for a credential", lines);
        }
        self.slow_down(client, charge).await;
    }

    pub(crate) async fn refuse_admission(&self, admission: &Admission, refusal: Refusal) -> Refusal {
        if let Some(result) = &admission.single_use {
            let description = format!("The first attempt was not sent: {}", refusal.message);
            let _ = result.set(AttemptResult { failed: true, description });
        }
        let sentence = admission.request.action.to_string();
        self.record_refusal(Unsent::of(admission, &sentence), refusal).await
    }

    pub(crate) fn record_abandoned(&self, admission: &Admission) {
        let sentence = admission.request.action.to_string();
        // There is nobody left to slow down.
        let _ = self.record(Unsent::of(admission, &sentence), Outcome::ABANDONED, "The client left; nothing was sent.");
    }

    async fn record_refusal(&self, unsent: Unsent<'_>, refusal: Refusal) -> Refusal {
        let client = unsent.client;
        let sentence = unsent.sentence;
        let operation = unsent.record.operation.to_string();
        let charge = self.record(unsent, refusal.code.into(), &refusal.message);
        let notice = match refusal.code {
            Code::Locked => Some(("Garita is locked", "Refused. `garita unlock` opens the vault.")),
            Code::WrongHost => Some(("Stopped: a credential for another host", refusal.message.as_str())),
            _ => None,
        };
        if let Some((title, explanation)) = notice.filter(|_| charge.gets_record && client.is_identified()) {
            self.notify(client, title, vec![self.secrets.mask(sentence), explanation.into()]);
        }
        self.slow_down(client, charge).await;
        Refusal { operation: Some(operation), ..refusal }
    }

    fn record(&self, unsent: Unsent, result: Outcome, message: &str) -> Charge {
        let charge = self.charge(unsent.client, &result);
        if !charge.gets_record {
            return charge;
        }
        let session = unsent.client.agent.as_ref().ok().map(|agent| agent.session_id());
        let snapshot = self.secrets.snapshot().ok();
        let masks = snapshot.as_ref().map(|snapshot| snapshot.masks_for_people());
        let access = match (unsent.action, &snapshot) {
            (Some(action), Some(snapshot)) => snapshot.policy.access(action, unsent.client.opener.known_agent),
            (Some(action), None) => Access::without_policy(action),
            (None, _) => Access::default(),
        };
        self.journal.log.append(&Event::Request(Record {
            access,
            calls: unsent.action.map(|action| logged_calls(action, masks.as_deref())).unwrap_or_default(),
            session_approved: session.as_ref().is_some_and(|id| self.approvals.lock().session_approval(id).is_some()),
            session: session.as_deref().map(Into::into),
            action: text::clipped(&self.secrets.mask(unsent.sentence), LOGGED_CHARACTERS),
            parts: unsent.action.map(|action| logged_parts(action, masks.as_deref(), LOGGED_CHARACTERS)),
            policy: snapshot.as_ref().map(|snapshot| snapshot.policy.version.as_str().into()),
            result: Some(result),
            message: Some(text::clipped(&self.secrets.mask(message), LOGGED_CHARACTERS)),
            ..unsent.record
        }));
        charge
    }

    fn charge(&self, client: &Client, result: &Outcome) -> Charge {
        self.budget_of(client).charge_refusal(result, self.clock.now())
    }

    async fn slow_down(&self, client: &Client, charge: Charge) {
        if charge.must_wait {
            self.budget_of(client).wait_for_turn().await;
        }
    }

    fn budget_of<'a>(&'a self, client: &'a Client) -> &'a LogBudget {
        client.agent.as_ref().map_or(&self.unidentified_budget, |agent| &*agent.log_budget)
    }

    fn notify(&self, client: &Client, title: &str, lines: Vec<String>) {
        let session = client.agent.as_ref().ok().map(|agent| agent.session_id());
        // Another machine's words reach the desktop only once the person has let its session in.
        if let Some(agent) = client.agent.as_ref().ok().filter(|_| client.is_far())
            && (agent.is_revoked() || self.approvals.lock().session_approval(&agent.session_id()).is_none())
        {
            if let Some(machine) = agent.machine().filter(|_| !agent.is_revoked() && self.secrets.snapshot().is_err()) {
                let line = format!("A request from `{machine}` was refused. `garita unlock` opens the vault.");
                self.journal.notices.send(session, "Garita is locked", &[line], None);
            }
            return;
        }
        self.journal.notices.send(session, title, &lines, Some(&client.opener.label));
    }
}

impl<'a> Unsent<'a> {
    fn of(admission: &'a Admission, sentence: &'a str) -> Self {
        let request = &admission.request;
        Self { client: &request.client, sentence, action: Some(&request.action), record: admission.record() }
    }
}
