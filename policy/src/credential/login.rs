//! The built-in credentials that stand for what an agent keeps in its own login file.

use super::{Credential, CredentialKind, HttpCredential};
use crate::file::CredentialEntry;
use crate::host::Target;
use crate::keywords::Approve;
use crate::placeholder::{Placeholder, Salt};
use crate::presets::{AGENTS, Agent, AgentLogin, SERVICES, Service};
use crate::values::Name;

/// Where a built-in credential's secret comes from.
#[derive(Clone, Copy)]
pub struct LoginSource {
    pub agent: &'static Agent,
    pub preset: &'static AgentLogin,
    pub part: LoginPart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoginPart {
    Subscription,
    ApiKey,
}

impl Credential {
    pub(crate) fn of_agents_logins(salt: &Salt) -> Vec<Self> {
        let mut credentials = Vec::new();
        for agent in AGENTS.iter() {
            let Some(preset) = &agent.login else { continue };
            let source = LoginSource { agent, preset, part: LoginPart::Subscription };
            credentials.push(Self::of_login(source, &preset.api, salt));
            if let Some(service) = &preset.key_service {
                credentials.push(Self::of_login(
                    LoginSource { part: LoginPart::ApiKey, ..source },
                    &SERVICES[service],
                    salt,
                ));
            }
        }
        credentials
    }

    /// Whether this is a login that is used, or refreshed, at the target.
    pub fn is_login_host(&self, target: &Target) -> bool {
        self.login.zip(self.http()).is_some_and(|(source, http)| {
            http.is_bound_to(target) || Target::of_https_url(&source.preset.token_url).as_ref() == Some(target)
        })
    }

    fn of_login(source: LoginSource, service: &'static Service, salt: &Salt) -> Self {
        let word = match source.part {
            LoginPart::Subscription => "login",
            LoginPart::ApiKey => "key",
        };
        let name = Name::built_in(&source.agent.command, word);
        let http = HttpCredential::new(CredentialEntry::default(), service).expect("every policy loads these presets");
        Self {
            placeholder: Placeholder::new(salt, &name, &service.shape, None),
            name,
            approve: Approve::Writes,
            rate: None,
            from: None,
            login: Some(source),
            terms: [0; 32],
            allowed_commands: Vec::new(),
            kind: CredentialKind::Http(Box::new(http)),
        }
    }
}
