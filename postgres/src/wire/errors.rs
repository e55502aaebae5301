//! Errors as a client gets them: Garita's own, and the fields of the server's.

use bytes::{BufMut, Bytes, BytesMut};
use garita_policy::{Code, Refusal};

use super::fields::{put_message, put_string};

pub struct SqlError {
    /// The SQLSTATE.
    code: &'static str,
    message: String,
    detail: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Severity {
    /// The connection goes on.
    Error,
    Fatal,
}

impl SqlError {
    /// One that the server would have given.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), detail: None }
    }

    pub fn write(&self, severity: Severity, output: &mut BytesMut) {
        put_message(output, b'E', |output| output.put_slice(&self.body(severity)));
    }

    pub fn body(&self, severity: Severity) -> Bytes {
        let severity = match severity {
            Severity::Error => "ERROR",
            Severity::Fatal => "FATAL",
        };
        let fields = [(b'S', severity), (b'V', severity), (b'C', self.code), (b'M', &self.message)];
        let mut body = BytesMut::new();
        for (field, text) in fields.into_iter().chain(self.detail.as_deref().map(|detail| (b'D', detail))) {
            body.put_u8(field);
            put_string(&mut body, text.replace('\0', " ").as_bytes());
        }
        body.put_u8(0);
        body.freeze()
    }
}

impl From<&Refusal> for SqlError {
    fn from(refusal: &Refusal) -> Self {
        let code = match refusal.code {
            // protocol_violation
            Code::BadRequest => "08P01",
            // program_limit_exceeded
            Code::TooLarge => "54000",
            // configuration_limit_exceeded
            Code::RateLimited => "53400",
            // connection_failure
            Code::Upstream => "08006",
            // insufficient_privilege
            _ => "42501",
        };
        let detail = refusal.operation.as_ref().map(|operation| format!("Garita's log has it as {operation}."));
        Self { code, message: format!("garita: {refusal}"), detail }
    }
}

fn error_fields(body: &[u8]) -> impl Iterator<Item = (&u8, &[u8])> {
    body.split(|byte| *byte == 0).filter_map(<[u8]>::split_first)
}

/// One field of an error or a notice, such as `C` for its SQLSTATE.
pub fn error_field(body: &[u8], wanted: u8) -> Option<&[u8]> {
    error_fields(body).find(|(field, _)| **field == wanted).map(|(_, text)| text)
}

/// The body of an error in one statement of several, with its position counted from the start of them all.
pub fn with_position_moved(body: &[u8], characters_before: usize) -> BytesMut {
    let mut moved = BytesMut::new();
    for (field, text) in error_fields(body) {
        let position = str::from_utf8(text).ok().and_then(|text| text.parse::<u32>().ok()).filter(|_| *field == b'P');
        moved.put_u8(*field);
        match position {
            Some(position) => put_string(&mut moved, (position as usize + characters_before).to_string().as_bytes()),
            None => put_string(&mut moved, text),
        }
    }
    moved.put_u8(0);
    moved
}
