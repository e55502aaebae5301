//! Random numbers, and the ids that people type.

pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the kernel has a random source")
}

/// A prefix and 50 random bits, so that a typing mistake names nothing and no id comes twice.
pub(crate) fn new_id(prefix: char) -> String {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    let bits = random();
    let mut id = String::from(prefix);
    for place in 0..10 {
        let digit = (bits >> (5 * place)) as usize % DIGITS.len();
        id.push(char::from(DIGITS[digit]));
    }
    id
}
