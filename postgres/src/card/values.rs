//! A bound value as a person can read it. Many drivers send values in the server's binary forms.

use std::time::{Duration, SystemTime};

use garita_policy::text;

use crate::wire::Value;

const SHOWN_BYTES: usize = 4096;
/// The server counts time from the start of the year 2000.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const DAY_MICROSECONDS: i64 = 86_400_000_000;
const YEAR_10000_MICROSECONDS: u64 = 253_402_300_800_000_000;

mod oid {
    pub const BOOL: u32 = 16;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const CHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
}

pub struct ShownValue {
    pub text: String,
    pub is_whole: bool,
}

pub fn shown_value(value: &Value, type_oid: u32) -> ShownValue {
    let Some(bytes) = &value.bytes else { return ShownValue { text: "NULL".into(), is_whole: true } };
    let beginning = &bytes[..bytes.len().min(SHOWN_BYTES)];
    let mut text = if value.is_binary {
        decode(beginning, type_oid).unwrap_or_else(|| format!("\\x{} (binary)", hex::encode(beginning)))
    } else {
        quoted(beginning)
    };
    let is_whole = beginning.len() == bytes.len();
    if !is_whole {
        text += &format!("… ({} in all)", text::size(bytes.len() as u64));
    }
    ShownValue { text, is_whole }
}

fn decode(bytes: &[u8], type_oid: u32) -> Option<String> {
    Some(match type_oid {
        oid::BOOL => (u8::from_be_bytes(bytes.try_into().ok()?) != 0).to_string(),
        oid::INT2 => i16::from_be_bytes(bytes.try_into().ok()?).to_string(),
        oid::INT4 => i32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        oid::INT8 => i64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        oid::FLOAT4 => f32::from_be_bytes(bytes.try_into().ok()?).to_string(),
        oid::FLOAT8 => f64::from_be_bytes(bytes.try_into().ok()?).to_string(),
        oid::NUMERIC => numeric(bytes)?,
        oid::NAME | oid::TEXT | oid::JSON | oid::CHAR | oid::VARCHAR => quoted(bytes),
        // Its first byte is the version of the form.
        oid::JSONB => quoted(bytes.get(1..)?),
        oid::UUID if bytes.len() == 16 => {
            [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-")
        }
        oid::TIMESTAMPTZ => time(i64::from_be_bytes(bytes.try_into().ok()?))?,
        oid::TIMESTAMP => time(i64::from_be_bytes(bytes.try_into().ok()?))?.replace('Z', ""),
        oid::DATE => {
            let days = i64::from(i32::from_be_bytes(bytes.try_into().ok()?));
            time(days.checked_mul(DAY_MICROSECONDS)?)?.split_once('T')?.0.into()
        }
        _ => return None,
    })
}

fn quoted(bytes: &[u8]) -> String {
    format!("'{}'", String::from_utf8_lossy(bytes).replace('\'', "''"))
}

fn time(microseconds: i64) -> Option<String> {
    let since_1970 = u64::try_from(microseconds.checked_add(EPOCH_MICROSECONDS)?).ok()?;
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(since_1970);
    (since_1970 < YEAR_10000_MICROSECONDS).then(|| humantime::format_rfc3339_micros(time).to_string())
}

/// Its digits are in base 10,000, and its weight is the power of the first one.
fn numeric(bytes: &[u8]) -> Option<String> {
    let words: Vec<i16> = bytes.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)).collect();
    let [count, weight @ -64..64, sign @ (0 | 0x4000), scale @ 0..256, digits @ ..] = &words[..] else { return None };
    if usize::try_from(*count) != Ok(digits.len()) {
        return None;
    }
    let group = |power: i16| {
        let digit = usize::try_from(weight - power).ok().and_then(|index| digits.get(index));
        format!("{:04}", digit.unwrap_or(&0))
    };
    let whole: String = (0..=*weight).rev().map(group).collect();
    let fraction: String = (1..=(scale + 3) / 4).map(|place| group(-place)).collect();
    let sign = if *sign == 0 { "" } else { "-" };
    let point = if *scale == 0 { "" } else { "." };
    Some(format!("{sign}{:0>1}{point}{}", whole.trim_start_matches('0'), &fraction[..*scale as usize]))
}
