//! All that is told of a credential, to a person or to an agent.

use garita_policy::{Credential, CredentialKind, Name, Policy};
use serde::{Deserialize, Serialize};

use super::snapshot::Snapshot;

#[derive(Serialize, Deserialize)]
pub struct CredentialInfo {
    pub name: Name,
    pub kind: KindOfCredential,
    pub service: Option<Name>,
    pub hosts: Vec<String>,
    pub inject: Vec<String>,
    pub env: Vec<String>,
    pub approve: String,
    pub placeholder: String,
    pub has_secret: bool,
    /// The public half of a stored SSH or signing key, as `TYPE BASE64`.
    pub public_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KindOfCredential {
    Http,
    Ssh,
    Signing,
    Postgres,
}

impl CredentialInfo {
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        snapshot.policy.credentials().map(|credential| Self::new(credential, snapshot)).collect()
    }

    /// A line for a policy's difference, if that policy would leave this credential's secret behind.
    pub fn dropped_by(&self, policy: &Policy) -> Option<String> {
        let name = &self.name;
        let is_dropped = self.has_secret && policy.credential(name.as_str()).is_none();
        is_dropped.then(|| format!("- drops {name}, whose secret stays in the vault until `garita remove {name}`"))
    }

    fn new(credential: &Credential, snapshot: &Snapshot) -> Self {
        let http = credential.http();
        Self {
            name: credential.name.clone(),
            kind: match credential.kind {
                CredentialKind::Http(_) => KindOfCredential::Http,
                CredentialKind::Ssh(_) => KindOfCredential::Ssh,
                CredentialKind::Signing => KindOfCredential::Signing,
                CredentialKind::Postgres(_) => KindOfCredential::Postgres,
            },
            service: http.and_then(|http| http.service.clone()),
            hosts: credential.destinations(),
            inject: http.iter().flat_map(|http| &http.inject).map(ToString::to_string).collect(),
            env: credential.variables().iter().map(|name| name.0.clone()).collect(),
            approve: credential.approve.to_string(),
            placeholder: credential.placeholder.to_string(),
            has_secret: snapshot.has_secret(credential),
            public_key: snapshot.public_key(credential),
        }
    }
}
