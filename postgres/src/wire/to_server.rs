//! The messages that Garita writes to a server.

use bytes::{BufMut, BytesMut};

use super::fields::{put_message, put_string, put_with_length};

/// For `bind`: no formats, no values, and results as text.
pub const NO_ARGUMENTS: &[u8] = &[0; 6];

pub fn startup<'a>(output: &mut BytesMut, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) {
    put_with_length(output, |body| {
        body.put_u32(3 << 16);
        for (name, value) in parameters {
            put_string(body, name.as_bytes());
            put_string(body, value.as_bytes());
        }
        body.put_u8(0);
    });
}

pub fn message(output: &mut BytesMut, kind: u8, body: &[u8]) {
    put_message(output, kind, |output| output.put_slice(body));
}

pub fn first_sasl_response(output: &mut BytesMut, mechanism: &str, response: &str) {
    put_message(output, b'p', |body| {
        put_string(body, mechanism.as_bytes());
        body.put_u32(response.len() as u32);
        body.put_slice(response.as_bytes());
    });
}

pub fn parse(output: &mut BytesMut, name: &[u8], sql: &str, types: &[u32]) {
    put_message(output, b'P', |body| {
        put_string(body, name);
        put_string(body, sql.as_bytes());
        body.put_u16(types.len() as u16);
        for oid in types {
            body.put_u32(*oid);
        }
    });
}

/// `arguments` is all that follows the two names.
pub fn bind(output: &mut BytesMut, portal: &[u8], statement: &[u8], arguments: &[u8]) {
    put_message(output, b'B', |body| {
        put_string(body, portal);
        put_string(body, statement);
        body.put_slice(arguments);
    });
}

/// The arguments of a `bind` of these values, as text.
pub fn text_arguments(values: &[String]) -> BytesMut {
    let mut arguments = BytesMut::new();
    arguments.put_u16(0);
    arguments.put_u16(values.len() as u16);
    for value in values {
        arguments.put_u32(value.len() as u32);
        arguments.put_slice(value.as_bytes());
    }
    arguments.put_u16(0);
    arguments
}

/// A Describe (`D`) or Close (`C`) of a statement (`S`) or portal (`P`).
pub fn about(output: &mut BytesMut, kind: u8, object: u8, name: &[u8]) {
    put_message(output, kind, |body| {
        body.put_u8(object);
        put_string(body, name);
    });
}

pub fn execute(output: &mut BytesMut, portal: &[u8], max_rows: u32) {
    put_message(output, b'E', |body| {
        put_string(body, portal);
        body.put_u32(max_rows);
    });
}
