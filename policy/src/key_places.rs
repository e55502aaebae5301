//! Where hosts take keys, and which hosts take each other's.

use std::sync::Arc;

use crate::action::HttpAction;
use crate::credential::{Credential, LoginPart};
use crate::host::Target;
use crate::path::readings;
use crate::policy::Policy;
use crate::rules::{Match, Rules};
use crate::values::Name;

impl Policy {
    pub fn is_model_api(&self, target: &Target) -> bool {
        self.built_in_group(target).is_some_and(|group| !group.model_api.is_empty())
    }

    /// Whether a key that `issuer` has given out is meant for `target` too.
    pub fn takes_keys_of(&self, target: &Target, issuer: &Target) -> bool {
        if target.host == issuer.host {
            return true;
        }
        if self.built_in_group(issuer).is_some_and(|group| group.hosts.iter().any(|host| host.matches(target, 443))) {
            return true;
        }
        self.http_credentials_of(&issuer.host).any(|credential| {
            credential.http().is_some_and(|http| http.is_bound_to(target))
                || self.credentials_storing_at(target).any(|name| *name == credential.name)
        })
    }

    /// Whether the credential is not bound to the target, but to another built-in host of the same service. Codex
    /// sends its API key to chatgpt.com too, and Yarn sends npm's token to its own mirror.
    pub fn is_bound_to_sibling_of(&self, name: &Name, target: &Target) -> bool {
        let Some(group) = self.built_in_group(target) else { return false };
        // An agent would take a host's refusal of its subscription for the end of its login.
        let is_key = |credential: &&Arc<Credential>| credential.login.is_none_or(|it| it.part == LoginPart::ApiKey);
        let key = self.credential_or_login(name.as_str()).filter(is_key);
        let Some(http) = key.and_then(|credential| credential.http()) else { return false };
        let mut siblings = group.hosts.iter().filter_map(|pattern| pattern.exact());
        !http.is_bound_to(target) && siblings.any(|host| http.is_bound_to(&Target { host, port: target.port }))
    }

    /// Whether the request may go to where an agent's login is issued, however a server reads its path.
    pub fn is_for_token_endpoint(&self, action: &HttpAction) -> bool {
        let group = self.built_in_group(&action.target);
        group.is_some_and(|group| !matches!(find(&group.token_endpoints, action), Match::No))
    }

    /// The field of this request's form that is a place for a secret.
    pub fn body_field_of(&self, action: &HttpAction) -> Option<&'static str> {
        self.http_credentials_of(&action.target.host).find_map(|credential| {
            let field = credential.http()?.preset.body_field.as_ref()?;
            matches!(find(&field.at, action), Match::Yes(_)).then_some(field.name.as_str())
        })
    }
}

fn find<'a>(rules: &'a Rules, action: &HttpAction) -> Match<'a> {
    if rules.is_empty() {
        return Match::No;
    }
    let readings = readings(action.path());
    rules.find(&action.method, &action.target.host, || &readings)
}
