//! The pages that are signed in. Each keeps its token in its own memory, and nowhere else.

use std::collections::VecDeque;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use garita_gate::{Authority, Gate};
use parking_lot::Mutex;

use super::error::ApiError;
use super::passkeys::StoredPasskeys;

/// One more signs the oldest page out.
const MAX_SIGN_INS: usize = 16;

#[derive(Default)]
pub(super) struct SignIns(Mutex<VecDeque<(String, SignIn)>>);

#[derive(Clone)]
pub(super) struct SignIn {
    pub authority: Authority,
    /// The id of the passkey with which it was made, if it was.
    pub passkey: Option<String>,
}

impl SignIn {
    /// It ends with a lock, with a new passphrase, and with the removal of its passkey.
    pub fn check(&self, gate: &Gate) -> Result<(), ApiError> {
        let record =
            gate.secrets.passkeys(&self.authority).map_err(|_| ApiError::SignedOut(gate.secrets.why_lapsed()))?;
        if self.passkey.as_ref().is_some_and(|id| StoredPasskeys::parse(&record).find(id).is_none()) {
            return Err(ApiError::SignedOut("your passkey was removed".into()));
        }
        Ok(())
    }
}

impl SignIns {
    /// Returns the new page's token.
    pub fn add(&self, sign_in: SignIn) -> String {
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("the kernel has a random source");
        let token = BASE64_URL_SAFE_NO_PAD.encode(random);

        let mut sign_ins = self.0.lock();
        sign_ins.push_front((token.clone(), sign_in));
        sign_ins.truncate(MAX_SIGN_INS);
        token
    }

    /// It may have ended since.
    pub fn find(&self, token: &str) -> Option<SignIn> {
        let sign_ins = self.0.lock();
        let found = sign_ins.iter().find(|(own, _)| verify_slices_are_equal(own.as_bytes(), token.as_bytes()).is_ok());
        found.map(|(_, sign_in)| sign_in.clone())
    }
}
