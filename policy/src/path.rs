//! The ways in which servers read one request path.

use percent_encoding::percent_decode;

/// A path as one server would see it: decoded segments, none of them empty.
pub(crate) type Reading = Vec<Vec<u8>>;

/// What some servers do to a path and others do not, as bits.
mod quirk {
    pub const DECODES_BEFORE_SPLITTING: u8 = 1;
    pub const DECODES_TWICE: u8 = 2;
    pub const SPLITS_AT_BACKSLASH: u8 = 4;
    pub const DROPS_SUFFIXES: u8 = 8;
    pub const KEEPS_DOT_SEGMENTS: u8 = 16;
    pub const CLIMBS_OVER_EMPTY_SEGMENTS: u8 = 32;
    pub const CLIMBS_ONLY_AT_PLAIN_DOTS: u8 = 64;
}

/// Every distinct reading of `path`. An ordinary path has one.
pub(crate) fn readings(path: &str) -> Vec<Reading> {
    let relevant = relevant_quirks(path);
    let mut readings = Vec::new();
    for quirks in (0..=relevant).filter(|quirks| quirks & !relevant == 0) {
        let reading = read(path.as_bytes(), quirks);
        if !readings.contains(&reading) {
            readings.push(reading);
        }
    }
    readings
}

pub(crate) fn may_be_push(reading: &Reading) -> bool {
    reading.iter().any(|segment| segment.to_ascii_lowercase().starts_with(b"git-receive-pack"))
}

fn relevant_quirks(path: &str) -> u8 {
    let plain = decode(&decode(path.as_bytes()));
    let has = |needle: &[u8]| memchr::memmem::find(&plain, needle).is_some();
    let encoded = path.contains('%');
    let dots = has(b"/.") || has(b"\\.");
    [
        (quirk::DECODES_BEFORE_SPLITTING, encoded),
        (quirk::DECODES_TWICE, path.contains("%25")),
        (quirk::SPLITS_AT_BACKSLASH, plain.contains(&b'\\')),
        (quirk::DROPS_SUFFIXES, plain.iter().any(|byte| ends_segment(*byte) || *byte == b' ')),
        (quirk::KEEPS_DOT_SEGMENTS, dots),
        (quirk::CLIMBS_OVER_EMPTY_SEGMENTS, dots),
        (quirk::CLIMBS_ONLY_AT_PLAIN_DOTS, dots && encoded),
    ]
    .iter()
    .filter_map(|(quirk, relevant)| relevant.then_some(quirk))
    .sum()
}

fn read(path: &[u8], quirks: u8) -> Reading {
    let has = |quirk| quirks & quirk != 0;
    let unescape = |bytes: &[u8]| if has(quirk::DECODES_TWICE) { decode(&decode(bytes)) } else { decode(bytes) };
    let decodes_first = has(quirk::DECODES_BEFORE_SPLITTING);
    let path = if decodes_first { unescape(path) } else { path.to_vec() };
    let mut reading = Reading::new();
    for raw in path.split(|byte| *byte == b'/' || (*byte == b'\\' && has(quirk::SPLITS_AT_BACKSLASH))) {
        let mut segment = if decodes_first { raw.to_vec() } else { unescape(raw) };
        if has(quirk::DROPS_SUFFIXES) {
            segment = segment.split(|byte| ends_segment(*byte)).next().unwrap_or_default().trim_ascii().to_vec();
        }
        let keeps_dots = has(quirk::KEEPS_DOT_SEGMENTS) || (has(quirk::CLIMBS_ONLY_AT_PLAIN_DOTS) && segment != raw);
        match segment.as_slice() {
            b"." if !keeps_dots => {}
            b".." if !keeps_dots => {
                reading.pop();
            }
            b"" if has(quirk::CLIMBS_OVER_EMPTY_SEGMENTS) => {}
            _ => reading.push(segment),
        }
    }
    reading.retain(|segment| !segment.is_empty());
    reading
}

/// Servlet containers cut a segment at `;`, C code at NUL, and a second hop at a decoded `?` or `#`.
fn ends_segment(byte: u8) -> bool {
    matches!(byte, b';' | b'?' | b'#' | 0..0x20)
}

fn decode(bytes: &[u8]) -> Vec<u8> {
    percent_decode(bytes).collect()
}
