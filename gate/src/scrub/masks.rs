//! A set of secrets, ready to be searched for.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use garita_policy::Secret;
use zeroize::Zeroizing;

use super::forms::add_forms;
use super::prefilter::{BitSet, Prefilter};

pub(super) const MASK: u8 = b'*';
/// A DFA searches fastest, but takes about 500 bytes of memory for each byte of the forms.
const MAX_DFA_BYTES: usize = 4 << 10;

pub struct Masks {
    /// Sorted, so that the forms with a given beginning can be found.
    forms: Zeroizing<Vec<Vec<u8>>>,
    finder: AhoCorasick,
    prefilter: Option<Prefilter>,
    /// The first two bytes of each form.
    beginnings: BitSet,
    shortest: usize,
    pub(super) longest: usize,
}

impl Masks {
    /// For what a host sends back: each secret raw, and in its base64, hex, percent, JSON and HTML forms.
    pub fn of_every_form<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut forms = Zeroizing::new(Vec::new());
        for secret in secrets {
            add_forms(secret.expose(), &mut forms);
        }
        Self::new(forms.iter().map(Vec::as_slice))
    }

    /// For cards and the log, where a secret could come only from an agent that found it elsewhere.
    pub fn of_raw<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        Self::new(secrets.into_iter().map(Secret::expose))
    }

    fn new<'a>(forms: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut distinct: Vec<&[u8]> = forms.filter(|form| form.len() >= Secret::MIN_BYTES).collect();
        distinct.sort_unstable();
        distinct.dedup();
        let forms: Zeroizing<Vec<Vec<u8>>> = Zeroizing::new(distinct.into_iter().map(<[u8]>::to_vec).collect());
        let prefilter = Prefilter::new(&forms);
        let is_worth_a_dfa = prefilter.is_none() && forms.iter().map(Vec::len).sum::<usize>() <= MAX_DFA_BYTES;
        let kind = if is_worth_a_dfa { AhoCorasickKind::DFA } else { AhoCorasickKind::ContiguousNFA };
        let finder = AhoCorasick::builder().kind(Some(kind)).match_kind(MatchKind::LeftmostLongest).build(forms.iter());
        let mut beginnings = BitSet::new();
        for form in forms.iter() {
            beginnings.insert(u16::from_be_bytes([form[0], form[1]]));
        }
        Self {
            finder: finder.expect("secrets are far below the library's limits"),
            prefilter,
            beginnings,
            shortest: forms.iter().map(Vec::len).min().unwrap_or(usize::MAX),
            longest: forms.iter().map(Vec::len).max().unwrap_or(0),
            forms,
        }
    }

    /// The masked text, or `None` where it holds no secret.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        if text.len() < self.shortest {
            return None;
        }
        let mut masked: Option<Vec<u8>> = None;
        for found in self.matches(text) {
            masked.get_or_insert_with(|| text.to_vec())[found].fill(MASK);
        }
        masked
    }

    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask(text.as_bytes()) {
            Some(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
            None => text.into(),
        }
    }

    pub(super) fn includes(&self, other: &Self) -> bool {
        other.forms.iter().all(|form| self.forms.binary_search(form).is_ok())
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self::new(self.forms.iter().chain(other.forms.iter()).map(Vec::as_slice))
    }

    /// Every match, those that overlap included.
    pub(super) fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let find_from =
            move |start: usize| self.finder.find(Input::new(text).range(start..)).map(|found| found.range());
        let start = self.prefilter.as_ref().map_or(0, |prefilter| prefilter.clean_until(text));
        std::iter::successors(find_from(start), move |last| find_from(last.start + 1))
    }

    /// The offset from which the rest of `text` could be the beginning of a secret, or else its length.
    pub(super) fn partial_match_start(&self, text: &[u8]) -> usize {
        let earliest = text.len().saturating_sub(self.longest);
        (earliest..text.len()).find(|start| self.is_proper_prefix(&text[*start..])).unwrap_or(text.len())
    }

    fn is_proper_prefix(&self, text: &[u8]) -> bool {
        if text.first_chunk().is_some_and(|pair| !self.beginnings.contains(u16::from_be_bytes(*pair))) {
            return false;
        }
        // If a longer form starts with the text, then the first form that sorts after the text does.
        let next = self.forms.partition_point(|form| form.as_slice() <= text);
        self.forms.get(next).is_some_and(|form| form.starts_with(text))
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

    use super::super::forms::{encode_basic, encode_for_url};
    use super::*;

    fn masked_bytes(masks: &Masks, echo: &[u8]) -> usize {
        let masked = masks.mask(echo).unwrap_or_else(|| panic!("{} is not masked", echo.escape_ascii()));
        assert_eq!(masked.len(), echo.len());
        masked.iter().filter(|byte| **byte == MASK).count()
    }

    #[test]
    fn each_encoded_form_is_masked_at_equal_length() {
        let secret = "p@ss/w+rd=\"é<12345";
        let masks = Masks::of_every_form([&Secret::new(secret.as_bytes())]);
        let mut echoes = vec![
            secret.to_owned(),
            "p%40ss%2Fw%2Brd%3D%22%C3%A9%3C12345".into(),
            "p%40ss%2fw%2brd%3d%22%c3%a9%3c12345".into(),
            "p@ss/w+rd=%22%C3%A9%3C12345".into(),
            r#"p@ss\/w+rd=\"é<12345"#.into(),
            r#"p@ss/w+rd=\"\u00e9<12345"#.into(),
            "p@ss/w+rd=&quot;é&lt;12345".into(),
            "70 40 73 73 2f 77 2b 72 64 3d 22 c3 a9 3c 31 32 33 34 35".into(),
        ];
        echoes.extend(["", "u:", "us:", "use:"].map(|user| BASE64_STANDARD.encode(format!("{user}{secret}"))));
        for echo in echoes {
            assert!(masked_bytes(&masks, echo.as_bytes()) >= secret.len(), "{echo}");
        }
    }

    #[test]
    fn the_masks_of_a_long_token_take_little_memory() {
        let mut random = fastrand::Rng::with_seed(5);
        let token: String = (0..2000).map(|_| random.alphanumeric()).collect();
        let [token, password] = [token.as_bytes(), b"password"].map(Secret::new);
        for secrets in [vec![&token], vec![&token, &password]] {
            let bytes = Masks::of_every_form(secrets).finder.memory_usage();
            assert!(bytes < 1 << 20, "{bytes}");
        }
    }

    #[test]
    fn whatever_goes_on_the_wire_is_masked_for_every_place_and_any_secret() {
        let mut random = fastrand::Rng::with_seed(13);
        for round in 0..150 {
            let length = random.usize(Secret::MIN_BYTES..40);
            let bytes = if round % 3 == 0 { 0..=u8::MAX } else { b' '..=b'~' };
            let secret: Vec<u8> = (0..length).map(|_| random.u8(bytes.clone())).collect();
            let other_half = vec![b'u'; random.usize(..6)];
            let masks = Masks::of_every_form([&Secret::new(&secret)]);

            assert_eq!(masked_bytes(&masks, &secret), length);
            let in_url = encode_for_url(&secret);
            assert_eq!(masked_bytes(&masks, &in_url), in_url.len());
            let in_redirect = percent_encode(&in_url, NON_ALPHANUMERIC).to_string();
            assert_eq!(masked_bytes(&masks, in_redirect.as_bytes()), in_redirect.len());
            // All base64 digits are masked but the one at each edge, which the secret shares with its neighbour.
            for basic in [encode_basic(&other_half, &secret), encode_basic(&secret, &other_half)] {
                assert!(masked_bytes(&masks, &basic) + 2 >= (length * 8).div_ceil(6));
            }
        }
    }
}
