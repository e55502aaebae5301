//! Makes the card for a request that lacks an approval, with the lasting approvals that it can offer.

use garita_policy::{Action, Addition, ApprovalKind, Credential, Danger, KeyFingerprint, RequestKind, text};

use crate::admission::Admission;
use crate::approvals::{AskingRequest, CallScope, Topic, Waiters};
use crate::card::{Card, CardKind, Offers};
use crate::ids::new_id;
use crate::request::{Evaluation, Request};

const TITLE_CHARACTERS: usize = 80;
/// The card's `What` line has the whole of a longer path or command.
const KIND_CHARACTERS: usize = 300;

impl Admission {
    /// `scope` is the request's own, if a grant for its kind may come of the card.
    pub fn ask(&self, topic: Topic, scope: Option<CallScope>, evaluation: &Evaluation) -> (Card, AskingRequest) {
        let kind = self.kind().filter(|_| scope.is_some());
        let masks = evaluation.snapshot.masks_for_people();
        let addition = self.addition(&topic, scope.as_ref(), evaluation);
        // A rule is stored, and anyone may read the policy.
        let addition = addition.filter(|addition| masks.mask_text(&addition.to_string()) == addition.to_string());

        let shown = |words: &str| text::visible(&masks.mask_text(words)).into_owned();
        let mut offers = Offers {
            always: addition.as_ref().map(|addition| shown(&addition.to_string())),
            can_be_shortened: !matches!(topic, Topic::Session | Topic::Call(_)),
            ..Offers::default()
        };
        if let Some((kind, scope)) = kind.zip(scope.as_ref()) {
            offers.these = Some(text::clipped(&shown(&kind.words), KIND_CHARACTERS).into());
            offers.all = Some(shown(&words_for_all(scope, &self.request.action)));
            if let Some(always) = &mut offers.always {
                *always += what_a_rule_ignores(&self.request.action);
            }
        }
        let card = Card { offers, ..self.card(&topic, evaluation) };
        (card, AskingRequest { request: self.request.clone(), topic, scope, addition, waiters: Waiters::default() })
    }

    fn card(&self, topic: &Topic, evaluation: &Evaluation) -> Card {
        let Request { client, action } = &*self.request;
        let masks = evaluation.snapshot.masks_for_people();
        let sentence = masks.mask_text(&action.to_string()).into_owned();
        let wording = Wording::of(topic, evaluation.requirements.approval.as_ref());
        let effect = match wording.question.or(self.title().as_deref()) {
            Some(effect) => masks.mask_text(effect).into_owned(),
            None => sentence.clone(),
        };
        let lines = self.details.iter().flat_map(|details| &details.lines);
        let mut lines: Vec<String> = lines.map(|line| text::visible(&masks.mask_text(line)).into_owned()).collect();
        if !action.foreign_keys().is_empty() {
            let keys = KeyFingerprint::list(action.foreign_keys());
            lines.insert(0, format!("with a FOREIGN KEY ({keys}), which may be for somebody else's account"));
        }
        let credentials = evaluation.snapshot.policy.credentials().map(|credential| &credential.name);
        let credentials = credentials.filter(|name| !evaluation.snapshot.policy.is_for_export(name));
        let usable = credentials.filter(|name| client.may_use(name)).map(ToString::to_string);
        // A local session has its agent's login from the launch. A far one gets it with this card.
        let logins = evaluation.agent.options.logins.iter().filter(|_| client.is_far());
        let usable = usable.chain(logins.map(|file| format!("{}:login", file.agent)));
        let opens_session = evaluation.requirements.session && !self.session_is_approved;
        Card {
            id: new_id('c'),
            kind: wording.kind,
            operation: self.operation.clone(),
            session: evaluation.session.id.clone(),
            session_name: self.session_name.clone(),
            caller: client.opener.label.to_string(),
            signature: evaluation.signature,
            changed: evaluation.agent.has_changed(),
            confined: evaluation.agent.options.confined,
            machine: evaluation.agent.machine(),
            destination: action.destination(),
            effect: text::clipped(&effect, TITLE_CHARACTERS).into(),
            action: sentence,
            credential: action.credential().map(ToString::to_string),
            detail: lines.join("\n"),
            unseen: self.details.as_ref().and_then(|details| details.unseen).filter(|_| wording.kind == CardKind::Call),
            reason: None,
            earlier: None,
            scope: wording.scope.map(Into::into),
            opens: opens_session.then(|| usable.collect()),
            offers: Offers::default(),
            age_seconds: 0,
            client_left: false,
        }
    }

    fn addition(&self, topic: &Topic, scope: Option<&CallScope>, evaluation: &Evaluation) -> Option<Addition> {
        if let Topic::HostReads(target) = topic {
            return Some(Addition::ReadableHost(target.clone()));
        }
        let scope = scope?;
        let RequestKind { rule, account, .. } = self.kind()?;
        // A rule names neither a key nor an account.
        let is_exact = scope.foreign_keys.is_empty()
            && (account.is_none() || evaluation.credential.as_deref().is_some_and(has_one_account));
        let rule = rule.filter(|_| is_exact)?;
        Some(Addition::AllowRule { credential: scope.credential.clone(), rule })
    }
}

/// What a card says for its topic.
struct Wording {
    kind: CardKind,
    /// For the title, where the request's own effect is not the question.
    question: Option<&'static str>,
    /// What an approval allows beyond the request.
    scope: Option<&'static str>,
}

impl Wording {
    fn of(topic: &Topic, approval: Option<&ApprovalKind>) -> Self {
        let asks = |kind, question, scope| Self { kind, question: Some(question), scope };
        match (topic, approval) {
            (Topic::Session, _) => asks(CardKind::Session, "approve this session", None),
            (Topic::HostReads(_), _) => {
                asks(CardKind::Host, "read from this host", Some("every read from this host, for this session"))
            }
            (Topic::HostWrites(_), _) => {
                asks(CardKind::Host, "write to this host", Some("every read and write to this host, for this session"))
            }
            (Topic::OtherLogins(_), _) => asks(
                CardKind::Host,
                "allow logins to this server's other databases",
                Some("every login there whose role and database are not in the vault, for this session"),
            ),
            (Topic::ForeignKeys(..), _) => asks(
                CardKind::Key,
                "allow a key that Garita does not hold",
                Some("requests with this key to this host, for this session"),
            ),
            (Topic::Clipboard, _) => asks(
                CardKind::Clipboard,
                "let this session paste images",
                Some("every image that you copy, and no text, for this session"),
            ),
            (_, Some(ApprovalKind::HostKey)) => {
                asks(CardKind::Host, "trust this host's key", Some("this key for this host, from now on"))
            }
            (_, Some(ApprovalKind::Link)) => asks(CardKind::Link, "open this link in your browser", None),
            _ => Self { kind: CardKind::Call, question: None, scope: None },
        }
    }
}

fn words_for_all(scope: &CallScope, action: &Action) -> String {
    if scope.danger == Some(Danger::NotUnderstood) {
        return format!(
            "every statement with {} that is NOT UNDERSTOOD, whatever its role lets it do",
            scope.credential
        );
    }
    let is_sql = matches!(action, Action::Sql(_));
    let mut requests = match &scope.account {
        Some(account) => format!("every command as {account}"),
        None if is_sql => format!("every INSERT, UPDATE, CREATE, ALTER or other write with {}", scope.credential),
        None => format!("every write with {}", scope.credential),
    };
    if let Some(danger) = scope.danger {
        requests += &format!(", INCLUDING {}", danger.plural());
    }
    // Garita does not read what a command does, so there it promises no exception.
    if scope.account.is_some() {
        return requests;
    }
    let is_worth_naming = |danger: &Danger| match danger {
        Danger::Delete => true,
        Danger::NamedDeletion => !is_sql,
        Danger::ForcedPush => action.push().is_some(),
        Danger::NotUnderstood => false,
    };
    let excluded = Danger::ALL.into_iter().filter(is_worth_naming).filter(|danger| Some(*danger) != scope.danger);
    let mut excluded: Vec<&str> = excluded.map(Danger::plural).collect();
    if is_sql {
        excluded.push("statements that are DRASTIC or NOT UNDERSTOOD");
    }
    format!("{requests}, but no {}", excluded.join(", no "))
}

/// To follow the rule on a card.
fn what_a_rule_ignores(action: &Action) -> &'static str {
    match action {
        Action::Http(_) => " (a rule takes any query and body, and any segment for a *)",
        Action::Sql(_) => " (a rule takes any rows and values, but no DRASTIC statement)",
        _ => "",
    }
}

fn has_one_account(credential: &Credential) -> bool {
    matches!(&credential.destinations()[..], [only] if !only.contains('*'))
}
