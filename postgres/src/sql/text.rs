//! A statement's text as a whole.

use std::collections::BTreeSet;

use garita_policy::text::clipped;
use sha2::{Digest, Sha256};

use super::lexer::Lexer;

const KEPT_TOKEN_CHARACTERS: usize = 200;

/// Each name in it, keywords included.
pub fn names_in(sql: &str) -> BTreeSet<String> {
    Lexer::new(sql).filter_map(|token| token.name()).collect()
}

pub fn last_name_in(sql: &str) -> Option<String> {
    Lexer::new(sql).filter_map(|token| token.name()).last()
}

/// For a statement that is too long to be shown whole, so that no comment or string can push the rest out of sight.
pub fn condensed(sql: &str, limit: usize) -> String {
    let digest = hex::encode(Sha256::digest(sql));
    let mut shown = format!("/* {} bytes, with the SHA-256 {digest}, shortened */", sql.len());
    let mut end = None;
    for token in Lexer::new(sql) {
        if shown.len() > limit {
            break;
        }
        if end != Some(token.start as usize) {
            shown.push(' ');
        }
        shown += &clipped(token.text, KEPT_TOKEN_CHARACTERS);
        end = Some(token.end());
    }
    shown
}
