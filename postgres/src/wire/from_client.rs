//! What a client sends once it has logged in.

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use garita_policy::{Code, Refusal};

use super::fields::{Fields, HEADER_BYTES, Header};
use crate::sql::MAX_NAME_BYTES;

/// A message is held whole, since a card may have to show it.
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_SQL_BYTES: usize = 16 << 20;
/// The server's own limit for the messages that hold no data.
const MAX_SMALL_MESSAGE_BYTES: usize = 10_000;

/// `None` where it is not UTF-8.
pub type SqlText = Option<Arc<str>>;

#[derive(Clone)]
pub enum ClientMessage {
    Query(SqlText),
    Parse {
        name: Bytes,
        sql: SqlText,
        types: Vec<u32>,
    },
    /// The arguments are all that follows the two names. They have been checked.
    Bind {
        portal: Bytes,
        statement: Bytes,
        arguments: Bytes,
    },
    Describe(Object),
    Execute {
        portal: Bytes,
        max_rows: u32,
    },
    Close(Object),
    Flush,
    Sync,
    FunctionCall {
        function: u32,
        body: Bytes,
    },
    CopyData(Bytes),
    CopyDone,
    CopyFail(Bytes),
    Terminate,
}

#[derive(Clone)]
pub enum Object {
    Statement(Bytes),
    Portal(Bytes),
}

/// A bound value.
pub struct Value {
    /// `None` is SQL's null.
    pub bytes: Option<Bytes>,
    pub is_binary: bool,
}

impl ClientMessage {
    /// Whether `take` would give a message or an error.
    pub fn has_come(input: &[u8]) -> bool {
        Header::peek(input)
            .is_some_and(|header| body_bytes(header).map_or(true, |body| input.len() >= HEADER_BYTES + body))
    }

    /// Takes the first message off the input, if all of it has come.
    pub fn take(input: &mut BytesMut) -> Result<Option<Self>, Refusal> {
        let Some(header) = Header::peek(input) else { return Ok(None) };
        let length = body_bytes(header)?;
        if input.len() < HEADER_BYTES + length {
            return Ok(None);
        }
        // A copy, since a name or a value that is kept would otherwise keep the whole buffer.
        let body = Bytes::copy_from_slice(&input[HEADER_BYTES..HEADER_BYTES + length]);
        input.advance(HEADER_BYTES + length);
        Self::read(header.kind, Fields(body)).map(Some).ok_or_else(|| malformed(header))
    }

    fn read(kind: u8, mut fields: Fields) -> Option<Self> {
        let body = fields.0.clone();
        let message = match kind {
            b'Q' => Self::Query(sql(&mut fields)?),
            b'P' => {
                Self::Parse { name: name(&mut fields)?, sql: sql(&mut fields)?, types: fields.list(Fields::number)? }
            }
            b'B' => {
                let portal = name(&mut fields)?;
                let statement = name(&mut fields)?;
                values_of(&fields.0)?;
                return Some(Self::Bind { portal, statement, arguments: fields.0 });
            }
            b'D' => Self::Describe(object(&mut fields)?),
            b'E' => {
                Self::Execute { portal: name(&mut fields)?, max_rows: fields.number()?.cast_signed().max(0) as u32 }
            }
            b'C' => Self::Close(object(&mut fields)?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'F' => return Some(Self::FunctionCall { function: fields.number()?, body }),
            b'd' => return Some(Self::CopyData(body)),
            b'c' => Self::CopyDone,
            b'f' => return Some(Self::CopyFail(body)),
            b'X' => Self::Terminate,
            _ => return None,
        };
        fields.end().map(|()| message)
    }
}

/// The values among a Bind's arguments.
pub fn values_of(arguments: &Bytes) -> Option<Vec<Value>> {
    let mut fields = Fields(arguments.clone());
    let formats = fields.list(Fields::count)?;
    let values = fields.list(Fields::value)?;
    fields.list(Fields::count)?;
    fields.end()?;
    // A single format holds for every value.
    let is_binary = |index: usize| formats.get(index).or(formats.first()) == Some(&1);
    Some(values.into_iter().enumerate().map(|(index, bytes)| Value { bytes, is_binary: is_binary(index) }).collect())
}

fn body_bytes(header: Header) -> Result<usize, Refusal> {
    let limit = match header.kind {
        b'Q' | b'P' => MAX_SQL_BYTES,
        b'B' | b'd' => MAX_MESSAGE_BYTES,
        b'D' | b'E' | b'C' | b'H' | b'S' | b'F' | b'c' | b'f' | b'X' => MAX_SMALL_MESSAGE_BYTES,
        _ => return Err(malformed(header)),
    };
    let length = header.body_bytes.ok_or_else(|| malformed(header))?;
    if length > limit {
        let kind = header.kind.escape_ascii();
        let message = format!("A message of type `{kind}` has {length} bytes, and the limit is {limit}.");
        return Err(Code::TooLarge.because(message));
    }
    Ok(length)
}

fn malformed(header: Header) -> Refusal {
    Code::BadRequest.because(format!("A message of type `{}` is malformed or unknown.", header.kind.escape_ascii()))
}

/// Cut off as the server cuts it, so that two names are the same here exactly if they are the same there.
fn name(fields: &mut Fields) -> Option<Bytes> {
    let name = fields.string()?;
    Some(Bytes::copy_from_slice(&name[..name.len().min(MAX_NAME_BYTES)]))
}

fn sql(fields: &mut Fields) -> Option<SqlText> {
    Some(str::from_utf8(&fields.string()?).ok().map(Arc::from))
}

fn object(fields: &mut Fields) -> Option<Object> {
    match fields.byte()? {
        b'S' => name(fields).map(Object::Statement),
        b'P' => name(fields).map(Object::Portal),
        _ => None,
    }
}
