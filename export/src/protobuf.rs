//! The little of protobuf's wire format that OTLP logs need.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A message, to which each method adds one field by its number.
#[derive(Clone, Default)]
pub(crate) struct Message(pub Vec<u8>);

/// A field's value, as far as a reader here cares.
pub(crate) enum Value<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    Fixed,
}

impl Message {
    pub fn varint(&mut self, field: u64, value: u64) -> &mut Self {
        self.push_varint(field << 3 | VARINT);
        self.push_varint(value);
        self
    }

    pub fn fixed_64(&mut self, field: u64, value: u64) -> &mut Self {
        self.push_varint(field << 3 | FIXED_64);
        self.0.extend(value.to_le_bytes());
        self
    }

    pub fn string(&mut self, field: u64, value: &str) -> &mut Self {
        self.bytes(field, value.as_bytes())
    }

    pub fn message(&mut self, field: u64, value: &Self) -> &mut Self {
        self.bytes(field, &value.0)
    }

    fn bytes(&mut self, field: u64, value: &[u8]) -> &mut Self {
        self.push_varint(field << 3 | LENGTH_DELIMITED);
        self.push_varint(value.len() as u64);
        self.0.extend(value);
        self
    }

    fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

/// Each field's number and value, unless the message is malformed.
pub(crate) fn fields(mut message: &[u8]) -> Option<Vec<(u64, Value<'_>)>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let key = take_varint(&mut message)?;
        let value = match key & 7 {
            VARINT => Value::Varint(take_varint(&mut message)?),
            LENGTH_DELIMITED => {
                let length = take_varint(&mut message)?.try_into().ok()?;
                Value::Bytes(message.split_off(..length)?)
            }
            FIXED_64 => message.split_off(..8).map(|_| Value::Fixed)?,
            FIXED_32 => message.split_off(..4).map(|_| Value::Fixed)?,
            _ => return None,
        };
        fields.push((key >> 3, value));
    }
    Some(fields)
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
