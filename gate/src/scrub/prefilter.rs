//! Rules out most of a text by sampling it. Wherever a long secret stands, one of the sampled words lies inside it.

use zeroize::Zeroizing;

const WORD_BYTES: usize = 8;
/// With a shorter step, the plain search is as fast.
const MIN_STEP: usize = 12;
/// A longer step gains nothing more.
const MAX_STEP: usize = 64;

pub(super) struct Prefilter {
    step: usize,
    /// The words that begin in the first `step` bytes of a form, sorted.
    words: Zeroizing<Vec<u64>>,
    hashes: BitSet,
}

impl Prefilter {
    /// `None` where some form is too short for it to help.
    pub fn new(forms: &[Vec<u8>]) -> Option<Self> {
        let shortest = forms.iter().map(Vec::len).min()?;
        let step = (shortest + 1 - WORD_BYTES).min(MAX_STEP);
        if step < MIN_STEP {
            return None;
        }
        let mut words = Zeroizing::new(Vec::with_capacity(forms.len() * step));
        let mut hashes = BitSet::new();
        for bytes in forms.iter().flat_map(|form| form.array_windows().take(step)) {
            let word = u64::from_le_bytes(*bytes);
            words.push(word);
            hashes.insert(hash(word));
        }
        words.sort_unstable();
        Some(Self { step, words, hashes })
    }

    /// An offset before which no form begins.
    pub fn clean_until(&self, text: &[u8]) -> usize {
        // `step_by` takes twice as long, and this loop sees every byte of a download.
        let mut start = 0;
        while let Some(bytes) = text.get(start + self.step - 1..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*bytes);
            if self.hashes.contains(hash(word)) && self.words.binary_search(&word).is_ok() {
                return start;
            }
            start += self.step;
        }
        text.len()
    }
}

/// Fibonacci hashing.
fn hash(word: u64) -> u16 {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}

/// A set of 16-bit numbers.
pub(super) struct BitSet(Box<[u64; 1024]>);

impl BitSet {
    pub fn new() -> Self {
        Self(Box::new([0; 1024]))
    }

    pub fn insert(&mut self, number: u16) {
        self.0[usize::from(number / 64)] |= 1 << (number % 64);
    }

    pub fn contains(&self, number: u16) -> bool {
        self.0[usize::from(number / 64)] & (1 << (number % 64)) != 0
    }
}
