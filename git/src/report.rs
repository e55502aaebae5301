//! Reads the server's report on a push. Over HTTPS, its status is 200 even where it rejects every ref.

use garita_policy::text;
use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use crate::rejection::DATA_BAND;

const NAMED_REFS: usize = 3;
const MAX_LINE_CHARACTERS: usize = 200;

/// Takes all that `git-receive-pack` prints. No line of its list of refs looks like one of the report.
#[derive(Default)]
pub struct ReportReader {
    packets: Packets,
    /// The report comes in packets of its own within those of the data band, if the client has asked for bands.
    packets_in_band: Packets,
    has_taken_a_ref: bool,
    rejected_refs: usize,
    /// The first few, each with the server's reason.
    reasons: Vec<String>,
}

pub struct RejectedRefs {
    /// The server has taken no ref of the push.
    pub is_whole_push: bool,
    /// Such as "the server rejected main: pre-receive hook declined".
    pub message: String,
}

#[derive(Default)]
struct Packets {
    /// The beginning of the next one.
    partial: Vec<u8>,
    is_malformed: bool,
}

impl ReportReader {
    pub fn push(&mut self, piece: &[u8]) {
        for packet in self.packets.push(piece) {
            let lines = match packet.split_first() {
                Some((&DATA_BAND, data)) => self.packets_in_band.push(data),
                _ => vec![packet],
            };
            for line in lines {
                self.read_line(&String::from_utf8_lossy(&line));
            }
        }
    }

    pub fn rejected_refs(&self) -> Option<RejectedRefs> {
        if self.rejected_refs == 0 {
            return None;
        }
        let mut message = format!("the server rejected {}", self.reasons.join("; "));
        if self.rejected_refs > NAMED_REFS {
            message += &format!("; and {} more", self.rejected_refs - NAMED_REFS);
        }
        Some(RejectedRefs { is_whole_push: !self.has_taken_a_ref, message })
    }

    fn read_line(&mut self, line: &str) {
        self.has_taken_a_ref |= line.starts_with("ok ");
        let Some(rejection) = line.strip_prefix("ng ") else { return };
        self.rejected_refs += 1;
        if self.reasons.len() < NAMED_REFS {
            let reason = rejection.trim_start_matches("refs/heads/").trim_end().replacen(' ', ": ", 1);
            self.reasons.push(text::clipped(&reason, MAX_LINE_CHARACTERS).into_owned());
        }
    }
}

impl Packets {
    /// Gives the data of each packet that the piece completes.
    fn push(&mut self, piece: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        if self.is_malformed {
            return complete;
        }
        self.partial.extend(piece);
        let mut start = 0;
        loop {
            match streaming(&self.partial[start..]) {
                Ok(Stream::Complete { line, bytes_consumed }) => {
                    if let PacketLineRef::Data(data) = line {
                        complete.push(data.to_vec());
                    }
                    start += bytes_consumed;
                }
                Ok(Stream::Incomplete { .. }) => break,
                Err(_) => {
                    self.is_malformed = true;
                    break;
                }
            }
        }
        self.partial.drain(..start);
        complete
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rejection::ExpectedReport;

    #[test]
    fn a_rejection_is_found_in_any_pieces_with_and_without_bands() {
        for has_side_band in [false, true] {
            let ref_names = (0..100).map(|number| format!("refs/heads/b{number}")).collect();
            let report = ExpectedReport { ref_names, has_side_band }.rejection("not now");
            for length in [1, 7, report.len()] {
                let mut reader = ReportReader::default();
                for piece in report.chunks(length) {
                    reader.push(piece);
                }
                let rejected = reader.rejected_refs().unwrap();
                assert!(rejected.is_whole_push);
                assert_eq!(rejected.message, "the server rejected b0: not now; b1: not now; b2: not now; and 97 more");
            }
        }
    }
}
