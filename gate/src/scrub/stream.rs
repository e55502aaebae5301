//! Masks a stream that comes in pieces. It holds back only bytes that could begin a secret.

use std::time::Duration;

use bytes::Bytes;

use super::live::LiveMasks;
use super::masks::{MASK, Masks};

/// Ordinary output often ends in a few bytes with which a secret begins, and seldom in this many.
const LIKELY_SECRET_BYTES: usize = 8;
const PATIENCE: Duration = Duration::from_millis(20);
const PATIENCE_FOR_LIKELY_SECRET: Duration = Duration::from_secs(10);

pub struct Scrubber {
    masks: LiveMasks,
    /// Kept unmasked, since a further secret may begin inside one that was found.
    held: Vec<u8>,
    /// How many of the held bytes belong to a secret that began before them.
    held_secret_bytes: usize,
    /// How many of the held bytes have been passed on during a pause. They are kept to recognise the secret's rest.
    passed_bytes: usize,
    found_any: bool,
}

/// What may be passed on after a piece: `earlier`, then the first `length` bytes of the piece.
struct Released {
    /// Bytes that had been held back.
    earlier: Vec<u8>,
    /// A masked copy of the piece, where it holds a secret.
    masked: Option<Vec<u8>>,
    length: usize,
}

impl Scrubber {
    pub fn new(masks: LiveMasks) -> Self {
        Self { masks, held: Vec::new(), held_secret_bytes: 0, passed_bytes: 0, found_any: false }
    }

    pub fn masks(&mut self) -> &Masks {
        self.masks.current()
    }

    pub fn found_any(&self) -> bool {
        self.found_any
    }

    /// How many bytes are held back.
    pub fn held(&self) -> usize {
        self.held.len() - self.passed_bytes
    }

    /// How long to wait for more before [`Self::pause`], in a protocol that takes turns. Its host may be waiting for an
    /// answer to the held bytes. It is `None` where none are held.
    pub fn patience(&self) -> Option<Duration> {
        let is_likely_secret = self.held.len() >= LIKELY_SECRET_BYTES;
        (self.held() > 0).then_some(if is_likely_secret { PATIENCE_FOR_LIKELY_SECRET } else { PATIENCE })
    }

    /// Gives up the held bytes. If they turn out to begin a secret, its rest is still masked.
    pub fn pause(&mut self) -> Vec<u8> {
        let mut bytes = self.masks.current().mask(&self.held).unwrap_or_else(|| self.held.clone());
        bytes[..self.held_secret_bytes].fill(MASK);
        bytes.split_off(std::mem::replace(&mut self.passed_bytes, self.held.len()))
    }

    /// Takes the next piece, and gives the two parts that may be passed on. After the `last`, nothing is held.
    pub fn push_bytes(&mut self, piece: Bytes, last: bool) -> [Bytes; 2] {
        let released = self.push(&piece, last);
        let mut piece = released.masked.map_or(piece, Bytes::from);
        piece.truncate(released.length);
        [released.earlier.into(), piece]
    }

    /// The same, for callers that do not mind a copy.
    pub fn push_copying(&mut self, piece: &[u8], last: bool) -> Vec<u8> {
        let released = self.push(piece, last);
        let mut output = released.earlier;
        output.extend(&released.masked.as_deref().unwrap_or(piece)[..released.length]);
        output
    }

    /// Copies the piece only where it holds a secret. All offsets count from the first held byte.
    fn push(&mut self, piece: &[u8], last: bool) -> Released {
        let masks = self.masks.current();
        let piece_start = self.held.len();

        // The seam is the held bytes, and as much of the piece as a secret that began in them could reach.
        let reach = piece.len().min(masks.longest);
        let mut seam = std::mem::take(&mut self.held);
        if piece_start > 0 {
            seam.extend(&piece[..reach]);
        }

        // Everything before `end` is released, and the rest is held.
        let end = if last {
            piece_start + piece.len()
        } else if piece_start > 0 && reach == piece.len() {
            masks.partial_match_start(&seam)
        } else {
            piece_start + masks.partial_match_start(piece)
        };
        let length = end.saturating_sub(piece_start);
        self.held.extend(seam.get(end..piece_start).unwrap_or_default());
        self.held.extend(&piece[length..]);
        let mut released = Released { earlier: seam[..end.min(piece_start)].to_vec(), masked: None, length };

        let continued = Some(0..std::mem::take(&mut self.held_secret_bytes)).filter(|found| !found.is_empty());
        let in_seam = masks.matches(&seam).take_while(|found| found.start < piece_start);
        let in_piece = masks.matches(piece).map(|found| piece_start + found.start..piece_start + found.end);
        for found in continued.into_iter().chain(in_seam).chain(in_piece).filter(|found| found.start <= end) {
            self.found_any = true;
            self.held_secret_bytes = self.held_secret_bytes.max(found.end.saturating_sub(end));
            let stop = found.end.min(end);
            released.earlier[found.start.min(piece_start)..stop.min(piece_start)].fill(MASK);
            if stop > piece_start {
                let masked = released.masked.get_or_insert_with(|| piece.to_vec());
                masked[found.start.saturating_sub(piece_start)..stop - piece_start].fill(MASK);
            }
        }
        let passed = self.passed_bytes.min(released.earlier.len());
        released.earlier.drain(..passed);
        self.passed_bytes -= passed;
        released
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fastrand::Rng;
    use garita_policy::Secret;

    use super::*;

    #[test]
    fn an_event_that_cannot_begin_a_secret_is_not_held_back() {
        let masks = Masks::of_every_form([&Secret::new(b"sk-0123456789")]);
        let mut scrubber = Scrubber::new(LiveMasks::fixed(masks.into()));
        assert_eq!(scrubber.push_copying(b"data: sk-01\n\n", false), b"data: sk-01\n\n");
        assert_eq!(scrubber.push_copying(b"data: sk-01", false), b"data: ");
    }

    #[test]
    fn the_rest_of_a_secret_is_masked_after_a_pause() {
        let masks = Masks::of_raw([&Secret::new(b"sk-0123456789")]);
        let mut scrubber = Scrubber::new(LiveMasks::fixed(masks.into()));
        assert_eq!(scrubber.push_copying(b"a sk", false), b"a ");
        assert_eq!(scrubber.patience(), Some(PATIENCE));
        assert_eq!(scrubber.pause(), b"sk");
        assert_eq!(scrubber.patience(), None);
        assert_eq!(scrubber.push_copying(b"-0123456", false), b"");
        assert_eq!(scrubber.patience(), Some(PATIENCE_FOR_LIKELY_SECRET));
        assert_eq!(scrubber.push_copying(b"789 sk", false), b"*********** ");
        assert_eq!(scrubber.pause(), b"sk");
        assert_eq!(scrubber.push_copying(b"y", false), b"y");
    }

    /// With only two letters, secrets overlap themselves and each other.
    fn word(random: &mut Rng, length: usize) -> Vec<u8> {
        (0..length).map(|_| b"aab"[random.usize(..3)]).collect()
    }

    /// Whole and cut secrets, with other text between them.
    fn text_with(secrets: &[Secret], random: &mut Rng) -> Vec<u8> {
        let mut text = Vec::new();
        for _ in 0..8 {
            let secret = secrets[random.usize(..secrets.len())].expose();
            let gap = random.usize(..6);
            let length = random.usize(5..2 * secret.len()).min(secret.len());
            text.extend(vec![b'.'; gap * random.usize(..20)]);
            text.extend(&secret[..length]);
            text.extend(word(random, gap));
        }
        text
    }

    fn masked_by_plain_search(text: &[u8], secrets: &[Secret]) -> Vec<u8> {
        let mut masked = text.to_vec();
        for start in 0..text.len() {
            for secret in secrets.iter().map(Secret::expose) {
                if text[start..].starts_with(secret) {
                    masked[start..start + secret.len()].fill(MASK);
                }
            }
        }
        masked
    }

    #[test]
    fn every_chunking_gives_what_a_plain_search_of_the_whole_gives() {
        let mut random = Rng::with_seed(7);
        // The longer secrets go through the prefilter.
        for shortest in [8, 19, 30, 80].repeat(150) {
            let lengths = shortest..shortest + 3;
            let secrets: Vec<Secret> = lengths.map(|length| Secret::new(&word(&mut random, length))).collect();
            let masks = Arc::new(Masks::of_raw(&secrets));
            let text = text_with(&secrets, &mut random);
            let expected = String::from_utf8(masked_by_plain_search(&text, &secrets));
            for longest_piece in [1, 3, 12, 40, 400] {
                let mut scrubber = Scrubber::new(LiveMasks::fixed(masks.clone()));
                let mut rest = text.as_slice();
                let mut output = Vec::new();
                while !rest.is_empty() {
                    let piece = rest.split_off(..random.usize(..=longest_piece).min(rest.len())).unwrap();
                    output.extend(scrubber.push_copying(piece, false));
                }
                output.extend(scrubber.push_copying(&[], true));
                assert_eq!(String::from_utf8(output), expected);
            }
        }
    }
}
