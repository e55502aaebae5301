//! The pages that are signed in. Each keeps its token in its own memory, and nowhere else.

use std::collections::VecDeque;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use garita_gate::Authority;
use parking_lot::Mutex;

/// One more signs the oldest page out.
const MAX_SIGN_INS: usize = 16;

#[derive(Default)]
pub(super) struct SignIns(Mutex<VecDeque<SignIn>>);

struct SignIn {
    token: String,
    authority: Authority,
}

impl SignIns {
    /// Returns the new page's token.
    pub fn add(&self, authority: Authority) -> String {
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("the kernel has a random source");
        let token = BASE64_URL_SAFE_NO_PAD.encode(random);

        let mut sign_ins = self.0.lock();
        sign_ins.push_front(SignIn { token: token.clone(), authority });
        sign_ins.truncate(MAX_SIGN_INS);
        token
    }

    /// The authority with which the token's page signed in. It may have lapsed since.
    pub fn find(&self, token: &str) -> Option<Authority> {
        let has_token = |sign_in: &&SignIn| verify_slices_are_equal(sign_in.token.as_bytes(), token.as_bytes()).is_ok();
        self.0.lock().iter().find(has_token).map(|sign_in| sign_in.authority.clone())
    }
}
