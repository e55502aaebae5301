//! What the unlocked daemon signs about the chain, in the clear so that anyone can check it.

use crate::head::Head;
use crate::keys::{PrivateKeys, PublicKeys};

const SIGNATURE_BYTES: usize = 64;
const CHECKPOINT: u8 = 1;
const LOST: u8 = 2;
const PRUNED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Statement {
    /// The daemon knows the chain up to here.
    Checkpoint,
    /// The vault kept this head, and the log no longer held it.
    Lost(Head),
    /// The files up to this head were removed on purpose.
    Pruned(Head),
}

impl Statement {
    /// The body of the statement's record, which follows `before`.
    pub fn sign(self, before: &Head, keys: &PrivateKeys) -> Vec<u8> {
        [self.signature(before, keys), self.claim()].concat()
    }

    pub fn signature(self, before: &Head, keys: &PrivateKeys) -> Vec<u8> {
        keys.sign(&signed_message(before, &self.claim())).as_ref().to_vec()
    }

    fn claim(self) -> Vec<u8> {
        match self {
            Self::Checkpoint => vec![CHECKPOINT],
            Self::Lost(head) => [vec![LOST], head.to_bytes()].concat(),
            Self::Pruned(head) => [vec![PRUNED], head.to_bytes()].concat(),
        }
    }

    /// The statement in a record's body, if these keys signed it at this place in the chain.
    pub fn verify(body: &[u8], before: &Head, keys: &PublicKeys) -> Option<Self> {
        let (signature, claim) = body.split_at_checked(SIGNATURE_BYTES)?;
        let statement = match claim {
            [CHECKPOINT] => Self::Checkpoint,
            [LOST, head @ ..] => Self::Lost(Head::from_bytes(head)?),
            [PRUNED, head @ ..] => Self::Pruned(Head::from_bytes(head)?),
            _ => return None,
        };
        keys.verify(&signed_message(before, claim), signature).then_some(statement)
    }
}

fn signed_message(before: &Head, claim: &[u8]) -> Vec<u8> {
    [b"garita-audit", &before.to_bytes()[..], claim].concat()
}
