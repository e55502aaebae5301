//! The verdict on an HTTP request, with a credential or without.

use std::cell::OnceCell;

use super::requirements::{ApprovalKind, Requester, Requirements, wrong_host};
use crate::action::{Claim, Effect, HttpAction, LoginStep, Scheme};
use crate::credential::{Credential, HttpCredential, LoginPart, LoginSource};
use crate::host::{HostPattern, Target};
use crate::keys::KeyFingerprint;
use crate::keywords::Other;
use crate::path::{Reading, may_be_push, readings};
use crate::policy::{HostClass, Policy};
use crate::presets::HostGroup;
use crate::refusal::{Code, Refusal};
use crate::rules::{Match, Rules};
use crate::values::Name;

/// Whether a path is a GraphQL endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GraphQl {
    No,
    /// Only as some servers read the path. Its mutations are then checked, but its queries do not count as reads.
    Perhaps,
    Yes,
}

impl Policy {
    pub(super) fn judge_http(&self, action: &HttpAction, requester: Requester) -> Result<Requirements, Refusal> {
        let request = Request { action, readings: OnceCell::new() };
        let Some(name) = action.claim.name() else { return self.judge_without_credential(&request, requester) };
        let credential = self.existing_credential(name)?;
        if let Some(source) = credential.login {
            return self.judge_login(credential, source, &request);
        }
        let http = check_claim(credential, action)?;
        requester.check_scope(name)?;
        self.class_unless_denied(&action.target)?;

        request.check_denies(name, http)?;
        request.check_only(name, http)?;
        let key_card = self.check_foreign_keys(&request)?;
        if request.must_ask(http)? {
            return Ok(Requirements::card(ApprovalKind::Call));
        }
        let requirements = if self.is_allowed_by_rule(&request, http) {
            Requirements::SESSION
        } else {
            Requirements::of_use(credential, self.only_reads(&request) || request.is_harmless(http))
        };
        // A card for this one request shows its keys too.
        Ok(Requirements { approval: requirements.approval.or(key_card), ..requirements })
    }

    fn is_allowed_by_rule(&self, request: &Request, http: &HttpCredential) -> bool {
        let Match::Yes(rule) = request.find(&http.allow) else { return false };
        // A last `*` is meant for an id, and not for an endpoint that takes every push or mutation.
        let is_general_endpoint = || {
            readings(request.action.path()).iter().any(may_be_push) || self.is_graphql(request.action) != GraphQl::No
        };
        !(rule.trim_end_matches('/').ends_with("/*") && is_general_endpoint())
    }

    pub fn is_graphql(&self, action: &HttpAction) -> GraphQl {
        let readings = readings(action.path());
        let host = &action.target.host;
        let credentials = self.http_credentials_of(host).filter_map(|credential| credential.http());
        let mut by_presets = credentials.map(|http| http.graphql.find("POST", host, || &readings));
        let by_preset = by_presets.find(|found| !matches!(found, Match::No));
        let named = readings.iter().filter(|reading| is_named_graphql(reading)).count();
        match by_preset {
            Some(Match::Yes(_)) => GraphQl::Yes,
            None if named == 0 => GraphQl::No,
            _ if named == readings.len() && action.path().ends_with("/graphql") => GraphQl::Yes,
            _ => GraphQl::Perhaps,
        }
    }

    /// Whether a request that looks like a write is a harmless call, or a model call that has no credential.
    pub(crate) fn changes_nothing(&self, action: &HttpAction) -> bool {
        let request = Request { action, readings: OnceCell::new() };
        if let Some(name) = action.claim.name() {
            let http = self.credential_or_login(name.as_str()).and_then(|credential| credential.http());
            return http.is_some_and(|http| request.is_harmless(http))
                || self.only_reads(&request)
                || action.effect == Effect::Bookkeeping;
        }
        let is_model_call = |group: &HostGroup| matches!(request.find(&group.model_api), Match::Yes(_));
        let mut credentials = self.http_credentials_of(&action.target.host).filter_map(|credential| credential.http());
        self.only_reads(&request)
            || self.built_in_group(&action.target).is_some_and(is_model_call)
            || credentials.any(|http| request.is_harmless(http))
    }

    /// The keys that this request's JSON may have, if it is to count as its agent's bookkeeping.
    pub fn bookkeeping_fields(&self, action: &HttpAction) -> Option<&'static [String]> {
        let source = self.credential_or_login(action.claim.name()?.as_str())?.login?;
        let bookkeeping = source.preset.bookkeeping.as_ref()?;
        let request = Request { action, readings: OnceCell::new() };
        let is_meant = action.query().is_none() && matches!(request.find(&bookkeeping.at), Match::Yes(_));
        is_meant.then_some(&bookkeeping.fields.0)
    }

    /// Whether a rule could refuse a request to this host, ask about it or let it pass, for its method.
    pub fn limits_methods(&self, target: &Target) -> bool {
        let mut credentials = self.http_credentials_of(&target.host).filter_map(|credential| credential.http());
        credentials.any(|http| {
            http.only.is_some()
                || [&http.deny, &http.preset_deny, &http.ask, &http.allow].iter().any(|rules| !rules.is_empty())
        })
    }

    /// The person gave the session its agent's login by launching it, so the agent's own calls need no approval.
    fn judge_login(&self, login: &Credential, source: LoginSource, request: &Request) -> Result<Requirements, Refusal> {
        let action = request.action;
        let class = self.class_unless_denied(&action.target)?;
        let unlisted = || {
            Code::Policy.because(format!(
                "The login of {} works only for the agent's usual calls, and this is none of them. \
                 With `agent_logins: shared` in the policy, a session has the real login.",
                source.agent.name
            ))
        };
        match action.effect {
            Effect::Login(LoginStep::Refresh | LoginStep::LogOut) => return Ok(Requirements::NONE),
            Effect::Login(LoginStep::LogIn) => return Ok(Requirements::card(ApprovalKind::Call)),
            Effect::Login(LoginStep::Exchange) => return Err(unlisted()),
            _ => {}
        }
        let http = check_claim(login, action)?;
        request.check_denies(&login.name, http)?;
        let key_card = self.check_foreign_keys(request)?;
        if action.effect == Effect::Bookkeeping {
            return Ok(key_card.map_or(Requirements::NONE, Requirements::card));
        }
        if request.must_ask(http)? {
            return Ok(Requirements::card(ApprovalKind::Call));
        }
        let is_read = action.effect == Effect::Read;
        match source.part {
            LoginPart::Subscription if !request.is_harmless(http) => Err(unlisted()),
            // Such as the host of the account's connectors, which act on other services.
            LoginPart::Subscription if class == HostClass::Unlisted && !is_read => match self.other {
                Other::Allow => Ok(Requirements::NONE),
                Other::Ask => Ok(Requirements::card(ApprovalKind::HostWrites(action.target.clone()))),
                Other::Deny => Err(Code::Policy.because(format!("The policy does not list {}.", action.target))),
            },
            LoginPart::ApiKey if !is_read && !request.is_harmless(http) => Ok(Requirements::card(ApprovalKind::Call)),
            LoginPart::Subscription | LoginPart::ApiKey => Ok(key_card.map_or(Requirements::NONE, Requirements::card)),
        }
    }

    fn judge_without_credential(&self, request: &Request, requester: Requester) -> Result<Requirements, Refusal> {
        let action = request.action;
        let target = &action.target;
        let class = self.http_class(target)?;
        if class == HostClass::Allowed {
            return Ok(Requirements::NONE);
        }
        let mut is_harmless = false;
        // Denies hold at every port of the host, or plain HTTP would be a way round them.
        for credential in self.http_credentials_of(&target.host) {
            let Some(http) = credential.http() else { continue };
            request.check_denies(&credential.name, http)?;
            is_harmless |= request.is_harmless(http);
        }
        let key_card = self.check_foreign_keys(request)?;

        let is_model_call = |group: &HostGroup| matches!(request.find(&group.model_api), Match::Yes(_));
        let takes_own_keys = self.built_in_group(target).is_some_and(is_model_call)
            || self.credentials_storing_at(target).next().is_some();
        let requirements = if takes_own_keys && self.has_accepted_key(action, key_card.is_some()) {
            Requirements::NONE
        } else {
            // A model call is harmless only on the person's own account.
            let is_read = self.only_reads(request) || (is_harmless && !self.is_model_api(target));
            self.judge_by_host(target, class, is_read, requester)?
        };
        Ok(match key_card {
            // Every key at an unlisted host is foreign, so the question about the host is the whole question.
            Some(card) if class != HostClass::Unlisted => Requirements::card(card),
            _ => requirements,
        })
    }

    fn judge_by_host(
        &self,
        target: &Target,
        class: HostClass,
        is_read: bool,
        requester: Requester,
    ) -> Result<Requirements, Refusal> {
        if self.other == Other::Allow || (is_read && class == HostClass::Readable) {
            return Ok(Requirements::NONE);
        }
        let is_among = |hosts: &[HostPattern]| hosts.iter().any(|host| host.matches(target, 443));
        let is_side_host = requester.agent.is_some_and(|agent| is_among(&agent.side_hosts));
        let is_telemetry = requester.agent.is_some_and(|agent| is_among(&agent.telemetry));
        if is_read && class == HostClass::Credentialed {
            let is_public = is_side_host || self.is_open_to_reads(target);
            Ok(if is_public { Requirements::NONE } else { Requirements::SESSION })
        } else if self.other == Other::Deny {
            Err(Code::Policy.because(format!(
                "The policy allows requests without a credential only to listed hosts, and not this one to {target}."
            )))
        } else if is_read && is_side_host {
            Ok(Requirements::NONE)
        } else if is_telemetry {
            let message = format!("Telemetry to {} is off. List the host in hosts.allow to send it.", target.host);
            Err(Code::Policy.because(message))
        } else if is_read {
            Ok(Requirements::card(ApprovalKind::HostReads(target.clone())))
        } else {
            Ok(Requirements::card(ApprovalKind::HostWrites(target.clone())))
        }
    }

    /// Refuses foreign keys where the policy says so, or gives the card that they need.
    fn check_foreign_keys(&self, request: &Request) -> Result<Option<ApprovalKind>, Refusal> {
        let HttpAction { target, keys, .. } = request.action;
        if keys.foreign.is_empty() {
            return Ok(None);
        }
        match self.other_keys {
            Other::Deny => Err(Code::Policy.because(format!(
                "The request carries a key that Garita does not hold ({}), and the policy's hosts.other_keys denies that.",
                KeyFingerprint::list(&keys.foreign)
            ))),
            Other::Ask if !self.only_reads(request) => {
                Ok(Some(ApprovalKind::ForeignKeys(target.clone(), keys.foreign.clone())))
            }
            Other::Ask | Other::Allow => Ok(None),
        }
    }

    /// Whether it has a key that is the session's own, or that the policy allows, or that a card will ask about.
    fn has_accepted_key(&self, action: &HttpAction, asks_about_key: bool) -> bool {
        let is_allowed = self.other_keys == Other::Allow && !action.keys.foreign.is_empty();
        action.scheme == Scheme::Https && (action.keys.has_own || is_allowed || asks_about_key)
    }

    /// Whether it is a read, or one of a built-in host's harmless calls.
    fn only_reads(&self, request: &Request) -> bool {
        let is_harmless = |group: &HostGroup| matches!(request.find(&group.harmless), Match::Yes(_));
        request.action.effect == Effect::Read || self.built_in_group(&request.action.target).is_some_and(is_harmless)
    }

    /// Port 80 is no way round the questions that the same host raises over TLS.
    fn http_class(&self, target: &Target) -> Result<HostClass, Refusal> {
        let class = self.class_unless_denied(target)?;
        if matches!(class, HostClass::Allowed | HostClass::Readable) && target.port == 80 {
            let over_tls = self.host_class(&Target { port: 443, ..target.clone() });
            if matches!(over_tls, HostClass::Denied | HostClass::Credentialed) {
                return Ok(HostClass::Credentialed);
            }
        }
        Ok(class)
    }
}

/// Checks that the placeholder goes to its own host, over TLS, and stands in its place.
fn check_claim<'a>(credential: &'a Credential, action: &HttpAction) -> Result<&'a HttpCredential, Refusal> {
    let name = &credential.name;
    if action.scheme == Scheme::Http {
        return Err(Code::WrongHost.because(format!("The credential `{name}` is never sent over plain HTTP.")));
    }
    let Some(http) = credential.http().filter(|http| http.is_bound_to(&action.target)) else {
        return Err(wrong_host(credential, &action.target));
    };
    if let Claim::Misplaced { found_in, .. } = &action.claim {
        let places = http.inject.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
        let message = format!("The placeholder of `{name}` is in {found_in}. Send it whole and once, as {places}.");
        return Err(Code::Misplaced.because(message));
    }
    Ok(http)
}

fn is_named_graphql(reading: &Reading) -> bool {
    // Rails takes `graphql.json` for the same route.
    let stem = reading.last().and_then(|last| last.split(|byte| *byte == b'.').next());
    stem.is_some_and(|stem| stem.eq_ignore_ascii_case(b"graphql"))
}

/// A request as rules see it. The readings of its path are worked out only if some rule looks at them.
struct Request<'a> {
    action: &'a HttpAction,
    readings: OnceCell<Vec<Reading>>,
}

impl Request<'_> {
    fn check_denies(&self, name: &Name, http: &HttpCredential) -> Result<(), Refusal> {
        let denied_calls = &http.preset.deny_calls;
        let denied = if let Match::Yes(rule) | Match::Perhaps(rule) = self.find(&http.deny)
            && !matches!(self.find(&http.deny_except), Match::Yes(_))
        {
            format!("`{rule}`")
        } else if let Match::Yes(rule) | Match::Perhaps(rule) = self.find(&http.preset_deny) {
            format!("`{rule}`")
        } else if self.action.effect == Effect::Unreadable && !denied_calls.is_empty() {
            "calls whose names cannot be read".into()
        } else if let Some(call) = self.calls().iter().find(|call| is_listed(call, denied_calls)) {
            format!("`{call}`")
        } else {
            return Ok(());
        };
        Err(Code::Policy.because(format!("The policy of `{name}` denies {denied}. No approval can override that.")))
    }

    fn check_only(&self, name: &Name, http: &HttpCredential) -> Result<(), Refusal> {
        match http.only.as_ref().map(|only| self.find(only)) {
            None | Some(Match::Yes(_)) => Ok(()),
            Some(Match::Perhaps(rule)) => Err(ambiguous(rule)),
            Some(Match::No) => {
                let message = format!("The credential `{name}` is limited to other requests by its `only` list.");
                Err(Code::Policy.because(message))
            }
        }
    }

    /// Whether the policy's `ask` or the preset's wants a card, whatever `approve` says.
    fn must_ask(&self, http: &HttpCredential) -> Result<bool, Refusal> {
        match self.find(&http.ask) {
            Match::Yes(_) => Ok(true),
            Match::Perhaps(rule) => Err(ambiguous(rule)),
            Match::No => {
                let reads_secret_field = self.calls().iter().any(|field| http.preset.ask_fields.contains(field));
                Ok(reads_secret_field || !matches!(self.find(&http.preset_ask), Match::No))
            }
        }
    }

    fn is_harmless(&self, http: &HttpCredential) -> bool {
        let calls = self.calls();
        matches!(self.find(&http.harmless), Match::Yes(_))
            || (!calls.is_empty() && calls.iter().all(|call| is_listed(call, &http.preset.harmless_calls)))
    }

    fn calls(&self) -> &[String] {
        match &self.action.effect {
            Effect::Calls(calls) => calls,
            _ => &[],
        }
    }

    fn find<'r>(&self, rules: &'r Rules) -> Match<'r> {
        let readings = || self.readings.get_or_init(|| readings(self.action.path())).as_slice();
        rules.find(&self.action.method, &self.action.target.host, readings)
    }
}

/// A name that ends in `*` stands for any ending.
fn is_listed(call: &str, names: &[String]) -> bool {
    names.iter().any(|name| match name.strip_suffix('*') {
        Some(beginning) => call.get(..beginning.len()).is_some_and(|own| own.eq_ignore_ascii_case(beginning)),
        None => call.eq_ignore_ascii_case(name),
    })
}

fn ambiguous(rule: &str) -> Refusal {
    Code::Policy.because(format!("Servers read this path in different ways, and only some match the rule `{rule}`."))
}
