//! Steps 3 to 5 of the ladder: what the policy refuses, and what it wants a person to decide.

use std::cell::OnceCell;

use crate::action::{Action, Claim, Effect, HttpCall, Kind, Purpose, Scheme, SshCall};
use crate::caller::Signature;
use crate::credential::Credential;
use crate::host::Target;
use crate::path::{Reading, readings};
use crate::policy::{Policy, Standing};
use crate::presets::Agent;
use crate::refusal::{Code, Refusal};
use crate::rules::{Match, Rules};
use crate::words::{Approve, Name, Other, Unsigned};

/// What the ladder needs to know of a session.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub signature: Signature,
    pub agent: Option<&'a Agent>,
    /// The credentials that it was started with, where that is not all of them.
    pub scope: Option<&'a [Name]>,
}

/// The approvals without which an action does not go ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Needs {
    pub session: bool,
    pub decision: Option<Decision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decision {
    /// This one request.
    Call,
    /// Reads from this host, for the session.
    HostReads,
    /// Writes to this host, for the session.
    HostWrites,
}

const NOTHING: Needs = Needs { session: false, decision: None };

impl Policy {
    pub fn judge(&self, action: &Action, asker: Asker) -> Result<Needs, Refusal> {
        if asker.signature == Signature::Unsigned && self.callers.unsigned == Some(Unsigned::Deny) {
            return Err(Code::Policy.because("The policy refuses programs that are neither pinned nor signed."));
        }
        let standing = self.standing(&action.target);
        let credential = self.claimed(action, asker)?;
        if standing == Standing::Denied {
            return Err(Code::Policy.because(format!("The policy denies the host {}.", action.target.host)));
        }
        let needs = match (&action.kind, credential) {
            (Kind::Tunnel, _) if standing == Standing::Allowed => NOTHING,
            (Kind::Tunnel, _) => return Err(Code::Policy.because("Only allowed hosts are tunnelled.")),
            (Kind::Http(call), Some(credential)) => judge_use(credential, &Request::new(action, call))?,
            (Kind::Http(call), None) => self.judge_plain(&Request::new(action, call), standing, asker)?,
            (Kind::Ssh(call), Some(credential)) => match call.purpose {
                Purpose::Channel => by_mode(credential, action.effect == Effect::Read),
                Purpose::Prelude => Needs { session: true, decision: None },
                Purpose::NewHostKey => Needs { session: true, decision: Some(Decision::Call) },
            },
            (Kind::Ssh(call), None) => return Err(no_ssh_credential(call, &action.target)),
        };
        Ok(Needs { session: needs.session && asker.signature == Signature::Unsigned, ..needs })
    }

    /// Whether some server could take this path for a GraphQL endpoint.
    pub fn is_graphql(&self, target: &Target, call: &HttpCall) -> GraphQl {
        let readings = readings(call.path());
        let is_named = |reading: &&Reading| {
            // Rails takes `graphql.json` for the same route.
            let stem = reading.last().and_then(|last| last.split(|byte| *byte == b'.').next());
            stem.is_some_and(|stem| stem.eq_ignore_ascii_case(b"graphql"))
        };
        let mut presets = self.credentials_of(&target.host).map(|c| c.graphql.find("POST", &target.host, || &readings));
        match (readings.iter().filter(is_named).count(), presets.find(|found| !matches!(found, Match::No))) {
            (0, None) => GraphQl::No,
            (_, Some(Match::Yes(_))) => GraphQl::Yes,
            (named, _) if named == readings.len() && call.path().ends_with("/graphql") => GraphQl::Yes,
            _ => GraphQl::Perhaps,
        }
    }

    /// Whether a rule could refuse a request to this host for its method.
    pub fn limits_methods(&self, target: &Target) -> bool {
        self.credentials_of(&target.host).any(|credential| credential.only.is_some() || !credential.deny.is_empty())
    }

    fn claimed(&self, action: &Action, asker: Asker) -> Result<Option<&Credential>, Refusal> {
        let Some(name) = action.claim.name() else { return Ok(None) };
        let credential = self.credential(name.as_str());
        let credential = credential.ok_or_else(|| Code::Policy.because(format!("There is no credential `{name}`.")))?;
        let bound = match &action.kind {
            Kind::Http(call) if call.scheme == Scheme::Http => {
                return Err(Code::WrongHost.because(format!("The credential `{name}` is never sent over plain HTTP.")));
            }
            Kind::Ssh(call) => credential.logs_in_as(&call.account, &action.target),
            _ => credential.is_bound_to(&action.target),
        };
        if !bound {
            let (places, target) = (crate::text::host_list(&credential.destinations()), &action.target);
            return Err(
                Code::WrongHost.because(format!("The credential `{name}` goes only to {places}, not to {target}."))
            );
        }
        if let Claim::Misplaced { found_in, .. } = &action.claim {
            let places = credential.inject.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
            let message = format!("The placeholder of `{name}` is in {found_in}. Send it whole and once, as {places}.");
            return Err(Code::Misplaced.because(message));
        }
        if asker.scope.is_some_and(|scope| !scope.contains(name)) {
            return Err(Code::Policy.because(format!("This session was started without the credential `{name}`.")));
        }
        Ok(Some(credential))
    }

    /// A request that carries no placeholder.
    fn judge_plain(&self, request: &Request, standing: Standing, asker: Asker) -> Result<Needs, Refusal> {
        let target = &request.action.target;
        // Plain HTTP is no way round the questions that the same host raises over TLS.
        let standing = match standing {
            Standing::Allowed if target.port == 80 => match self.standing(&Target { port: 443, ..target.clone() }) {
                Standing::Denied | Standing::Credentialed => Standing::Credentialed,
                Standing::Allowed | Standing::Unlisted => Standing::Allowed,
            },
            standing => standing,
        };
        if standing == Standing::Allowed {
            return Ok(NOTHING);
        }
        let mut reads = request.action.effect == Effect::Read;
        // Denies hold at every port of the host, or plain HTTP would be a way round them.
        for credential in self.credentials_of(&target.host) {
            request.check_denies(credential)?;
            reads |= request.is_harmless(credential);
        }
        let is_one_of = |hosts: &[crate::HostPattern]| hosts.iter().any(|host| host.matches(target, 443));
        let is_side_host = asker.agent.is_some_and(|agent| is_one_of(&agent.side_hosts));
        match (self.other, standing) {
            (Other::Allow, _) => Ok(NOTHING),
            (_, Standing::Credentialed) if reads => {
                Ok(Needs { session: !is_side_host && !self.is_on_allow_list(target), decision: None })
            }
            (Other::Deny, _) => Err(Code::Policy.because(format!(
                "The policy allows requests without a credential only to listed hosts, and not this one to {target}."
            ))),
            _ if reads && is_side_host => Ok(NOTHING),
            _ if asker.agent.is_some_and(|agent| is_one_of(&agent.telemetry)) => Err(Code::Policy
                .because(format!("Telemetry to {} is off. List the host in hosts.allow to send it.", target.host))),
            _ if reads => Ok(Needs { session: true, decision: Some(Decision::HostReads) }),
            _ => Ok(Needs { session: true, decision: Some(Decision::HostWrites) }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GraphQl {
    No,
    /// Only under some readings of the path, so its mutations count but its queries are no reads.
    Perhaps,
    Yes,
}

fn judge_use(credential: &Credential, request: &Request) -> Result<Needs, Refusal> {
    request.check_denies(credential)?;
    match credential.only.as_ref().map(|only| request.find(only)) {
        None | Some(Match::Yes(_)) => {}
        Some(Match::Perhaps(rule)) => return Err(ambiguous(rule)),
        Some(Match::No) => {
            let message =
                format!("The credential `{}` is limited to other requests by its `only` list.", credential.name);
            return Err(Code::Policy.because(message));
        }
    }
    match (request.find(&credential.ask), request.find(&credential.preset_ask)) {
        (Match::Perhaps(rule), _) => Err(ambiguous(rule)),
        (Match::No, Match::No) if !request.asks_for_secret_fields(credential) => {
            Ok(by_mode(credential, request.action.effect == Effect::Read || request.is_harmless(credential)))
        }
        _ => Ok(Needs { session: true, decision: Some(Decision::Call) }),
    }
}

fn by_mode(credential: &Credential, reads: bool) -> Needs {
    let asks = credential.approve == Approve::Call || (credential.approve == Approve::Writes && !reads);
    Needs { session: true, decision: asks.then_some(Decision::Call) }
}

fn is_among(call: &str, names: &[String]) -> bool {
    names.iter().any(|name| match name.strip_suffix('*') {
        Some(start) => call.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => call.eq_ignore_ascii_case(name),
    })
}

fn ambiguous(rule: &str) -> Refusal {
    Code::Policy.because(format!("Servers read this path in different ways, and only some match the rule `{rule}`."))
}

fn no_ssh_credential(call: &SshCall, target: &Target) -> Refusal {
    let account = format!("{}@{}", call.account, target.authority(22));
    Code::Policy
        .because(format!("No SSH key is stored for {account}. The user can add one: garita add NAME --ssh {account}"))
}

/// An HTTP request, whose path is worked out only if some rule looks at it.
struct Request<'a> {
    action: &'a Action,
    call: &'a HttpCall,
    readings: OnceCell<Vec<Reading>>,
}

impl<'a> Request<'a> {
    fn new(action: &'a Action, call: &'a HttpCall) -> Self {
        Self { action, call, readings: Default::default() }
    }

    fn find<'r>(&self, rules: &'r Rules) -> Match<'r> {
        let readings = || self.readings.get_or_init(|| readings(self.call.path())).as_slice();
        rules.find(&self.call.method, &self.action.target.host, readings)
    }

    fn is_harmless(&self, credential: &Credential) -> bool {
        let is_listed = |call: &String| is_among(call, &credential.preset.harmless_calls);
        matches!(self.find(&credential.harmless), Match::Yes(_))
            || matches!(&self.action.effect, Effect::Calls(calls) if !calls.is_empty() && calls.iter().all(is_listed))
    }

    fn asks_for_secret_fields(&self, credential: &Credential) -> bool {
        let is_listed = |field: &String| credential.preset.ask_fields.contains(field);
        matches!(&self.action.effect, Effect::Calls(fields) if fields.iter().any(is_listed))
    }

    fn check_denies(&self, credential: &Credential) -> Result<(), Refusal> {
        let denied = |what: &str| {
            let name = &credential.name;
            Err(Code::Policy.because(format!("The policy of `{name}` denies {what}. No approval can override that.")))
        };
        let denied_calls = &credential.preset.deny_calls;
        match (self.find(&credential.deny), &self.action.effect) {
            (Match::Yes(rule) | Match::Perhaps(rule), _) => denied(&format!("`{rule}`")),
            (_, Effect::Unreadable) if !denied_calls.is_empty() => denied("calls whose names cannot be read"),
            (_, Effect::Calls(calls)) => {
                let call = calls.iter().find(|call| is_among(call, denied_calls));
                call.map_or(Ok(()), |call| denied(&format!("`{call}`")))
            }
            _ => Ok(()),
        }
    }
}
