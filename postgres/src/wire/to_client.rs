//! The messages that Garita writes to a client.

use bytes::{BufMut, BytesMut};

use super::fields::{put_message, put_string};

pub fn message(output: &mut BytesMut, kind: u8, body: &[u8]) {
    put_message(output, kind, |output| output.put_slice(body));
}

/// Tells a client that wants a later version of the protocol, or extensions to it, that it gets plain 3.0.
pub fn negotiate_version(output: &mut BytesMut, unknown_options: &[String]) {
    put_message(output, b'v', |body| {
        body.put_u32(3 << 16);
        body.put_u32(unknown_options.len() as u32);
        for option in unknown_options {
            put_string(body, option.as_bytes());
        }
    });
}

/// The password that comes back is only a placeholder, and tells which credential is meant.
pub fn ask_for_password(output: &mut BytesMut) {
    message(output, b'R', &3_u32.to_be_bytes());
}

pub fn authenticated(output: &mut BytesMut) {
    message(output, b'R', &0_u32.to_be_bytes());
}

pub fn ready(output: &mut BytesMut, status: u8) {
    message(output, b'Z', &[status]);
}
