//! Passkeys. The `passki` library checks both WebAuthn ceremonies, and this module remembers their challenges.

mod stored;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use garita_policy::Secret;
use parking_lot::Mutex;
use passki::{
    AuthenticationChallenge, AuthenticationCredential, AuthenticationOptions, AuthenticationState, ClientData, Passki,
    PasskiError, RegistrationChallenge, RegistrationCredential, RegistrationOptions, RegistrationState,
    ResidentKeyRequirement, UserVerificationRequirement,
};
use serde::Deserialize;
use zeroize::Zeroizing;

pub(super) use stored::StoredPasskeys;
use stored::{ALGORITHMS, Passkey};

const CHALLENGE_LIFETIME: Duration = Duration::from_secs(300);
const MAX_OPEN_CHALLENGES: usize = 64;

pub(super) struct Passkeys {
    relying_party: Passki,
    registrations: OpenChallenges<RegistrationState>,
    authentications: OpenChallenges<AuthenticationState>,
}

/// A passkey that the browser has just made.
#[derive(Deserialize)]
pub(super) struct Registration {
    name: String,
    credential: RegistrationCredential,
    /// The credential's key as the browser converts it, which is the form that the vault keeps.
    public_key: String,
}

/// A passkey's output for WebAuthn's PRF extension, from which the key that unlocks the vault is derived.
#[derive(Deserialize)]
#[serde(try_from = "Zeroizing<String>")]
pub(super) struct PrfOutput(pub Secret);

impl TryFrom<Zeroizing<String>> for PrfOutput {
    type Error = &'static str;

    fn try_from(encoded: Zeroizing<String>) -> Result<Self, Self::Error> {
        const BYTES: usize = 32;
        let bytes = Zeroizing::new(BASE64_STANDARD.decode(&encoded).unwrap_or_default());
        if bytes.len() == BYTES { Ok(Self(Secret::new(&bytes))) } else { Err("it is not 32 bytes in base64") }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PasskeyError {
    #[error("its challenge is unknown, used or too old")]
    UnknownChallenge,
    #[error("it is not one of the stored passkeys")]
    UnknownPasskey,
    #[error("its key is malformed, or of a kind that Garita does not support")]
    UnsupportedKey,
    #[error(transparent)]
    Rejected(#[from] PasskiError),
}

impl Passkeys {
    /// Every port of localhost shares its passkeys, an agent's dev server included. Only `origin` tells them apart.
    pub fn new(origin: &str) -> Self {
        Self {
            relying_party: Passki::new("localhost", &[origin], "Garita"),
            registrations: OpenChallenges::default(),
            authentications: OpenChallenges::default(),
        }
    }

    pub fn start_registration(&self) -> Result<RegistrationChallenge, PasskeyError> {
        // With the same user id, an authenticator would replace the passkey of another vault.
        let mut user_id = [0; 16];
        getrandom::fill(&mut user_id).expect("the kernel has a random source");
        let mut options = RegistrationOptions::default();
        options.timeout = CHALLENGE_LIFETIME.as_millis() as u64;
        options.resident_key = ResidentKeyRequirement::Required;
        options.user_verification = UserVerificationRequirement::Required;

        let (mut request, state) =
            self.relying_party.start_passkey_registration(&user_id, "Garita", "Garita", options)?;
        request.pub_key_cred_params.retain(|parameter| ALGORITHMS.contains(&parameter.alg));
        self.registrations.add(&request.challenge, state);
        Ok(request)
    }

    pub fn finish_registration(&self, registration: Registration) -> Result<Passkey, PasskeyError> {
        let Registration { name, credential, public_key } = registration;
        let state = self.registrations.take(&credential.response.client_data_json)?;
        let verified = self.relying_party.finish_passkey_registration(&credential, &state)?;
        let passkey = Passkey { id: credential.raw_id, name, algorithm: verified.algorithm, public_key };
        passkey.to_library_form().ok_or(PasskeyError::UnsupportedKey)?;
        Ok(passkey)
    }

    /// The request names no passkey, since anyone may ask for one.
    pub fn start_authentication(&self) -> Result<AuthenticationChallenge, PasskeyError> {
        let mut options = AuthenticationOptions::default();
        options.timeout = CHALLENGE_LIFETIME.as_millis() as u64;
        options.user_verification = UserVerificationRequirement::Required;

        let (request, state) = self.relying_party.start_passkey_authentication(&[], options)?;
        self.authentications.add(&request.challenge, state);
        Ok(request)
    }

    /// Checks a signature against `stored`, which is the vault's record of passkeys.
    pub fn finish_authentication(
        &self,
        assertion: &AuthenticationCredential,
        stored: &str,
    ) -> Result<(), PasskeyError> {
        let state = self.authentications.take(&assertion.response.client_data_json)?;
        let stored = StoredPasskeys::parse(stored);
        let passkey = stored.find(&assertion.raw_id).ok_or(PasskeyError::UnknownPasskey)?;
        let passkey = passkey.to_library_form().ok_or(PasskeyError::UnsupportedKey)?;
        self.relying_party.finish_passkey_authentication(assertion, &state, &passkey)?;
        Ok(())
    }
}

/// The ceremonies that were started and not finished, newest first. Each challenge serves once.
struct OpenChallenges<State>(Mutex<VecDeque<OpenChallenge<State>>>);

struct OpenChallenge<State> {
    challenge: String,
    issued: Instant,
    state: State,
}

impl<State> Default for OpenChallenges<State> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<State> OpenChallenges<State> {
    fn add(&self, challenge: &str, state: State) {
        let mut open = self.0.lock();
        open.push_front(OpenChallenge { challenge: challenge.into(), issued: Instant::now(), state });
        open.truncate(MAX_OPEN_CHALLENGES);
    }

    /// Takes the ceremony whose challenge the browser's client data names.
    fn take(&self, client_data: &str) -> Result<State, PasskeyError> {
        let challenge = ClientData::from_base64(client_data)?.challenge;
        let mut open = self.0.lock();
        open.retain(|entry| entry.issued.elapsed() < CHALLENGE_LIFETIME);
        let index = open.iter().position(|entry| entry.challenge == challenge);
        let entry = index.and_then(|index| open.remove(index)).ok_or(PasskeyError::UnknownChallenge)?;
        Ok(entry.state)
    }
}

#[cfg(test)]
mod tests;
