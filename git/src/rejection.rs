//! Turns a push down as a server would, which is the only way to make git show the reason beside each ref.

use garita_policy::text;

/// The most that a packet holds after its length.
const MAX_PACKET_BYTES: usize = 65516;
/// This fits a packet under `side-band`, and so under `side-band-64k` too.
const BAND_BYTES: usize = 995;
pub(crate) const DATA_BAND: u8 = 1;
const FLUSH: &[u8] = b"0000";
const MAX_REASON_CHARACTERS: usize = 1000;

/// The report that a pushing client waits for.
#[derive(Clone, Default)]
pub struct ExpectedReport {
    pub(crate) ref_names: Vec<String>,
    pub(crate) has_side_band: bool,
}

impl ExpectedReport {
    /// A `report-status` that rejects every ref. Version 2 spells a rejection in the same way.
    pub fn rejection(&self, reason: &str) -> Vec<u8> {
        // A client that names no ref is only probing, and a server answers that with nothing.
        if self.ref_names.is_empty() {
            return Vec::new();
        }
        let reason = shown(reason);
        let mut report = packet(b"unpack ok\n");
        for name in &self.ref_names {
            report.extend(packet(format!("ng {name} {reason}\n").as_bytes()));
        }
        report.extend(FLUSH);
        if self.has_side_band { in_side_band(&report) } else { report }
    }
}

/// For a push whose refs are not known. git takes this for a failure of each, whether or not it has asked for bands.
/// After an HTTP error it would print "Everything up-to-date".
pub fn rejection_of_unread_push(reason: &str) -> Vec<u8> {
    in_side_band(&[&packet(format!("unpack {}\n", shown(reason)).as_bytes()), FLUSH].concat())
}

fn shown(reason: &str) -> String {
    text::visible(&text::clipped(reason, MAX_REASON_CHARACTERS)).into_owned()
}

fn in_side_band(report: &[u8]) -> Vec<u8> {
    let mut packets = Vec::new();
    for piece in report.chunks(BAND_BYTES) {
        packets.extend(packet(&[&[DATA_BAND], piece].concat()));
    }
    packets.extend(FLUSH);
    packets
}

fn packet(data: &[u8]) -> Vec<u8> {
    let data = &data[..data.len().min(MAX_PACKET_BYTES)];
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}
