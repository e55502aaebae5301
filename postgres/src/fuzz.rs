//! Entry points for the fuzzers, into everything that reads what a client has sent.

use bytes::{Bytes, BytesMut};

use crate::card::shown_value;
use crate::sql::{self, Handling};
use crate::wire::{ClientMessage, Opening, error_field, values_of, with_position_moved};

/// Reads the bytes as SQL, as a connection's first message, as its later ones, and as a server's error.
pub fn client_bytes(bytes: &[u8]) {
    if let Ok(text) = str::from_utf8(bytes) {
        statements(text);
    }
    let _ = Opening::read(Bytes::copy_from_slice(bytes));
    error_field(&with_position_moved(bytes, 7), b'P');
    let mut input = BytesMut::from(bytes);
    let mut types = Vec::new();
    while let Ok(Some(message)) = ClientMessage::take(&mut input) {
        match message {
            ClientMessage::Query(Some(sql)) => statements(&sql),
            ClientMessage::Parse { types: given, .. } => types = given,
            ClientMessage::Bind { arguments, .. } => {
                let values = values_of(&arguments).expect("a Bind's arguments have been checked");
                for (value, type_oid) in values.iter().zip(&types) {
                    shown_value(value, *type_oid);
                }
            }
            _ => {}
        }
    }
}

fn statements(mut text: &str) {
    while sql::has_statement(text) {
        let (statement, length) = sql::first_statement(text);
        assert!(length > 0, "a statement takes up some of the text");
        let is_unasked =
            !matches!(statement.handling, Handling::Write | Handling::Refused(_) | Handling::Execute { .. });
        assert!(!is_unasked || statement.effect.concern.is_none(), "whatever gives concern counts as a write");
        text = &text[length..];
    }
}
