//! A log's records. Their links are made right here, or no input would get past the first.
#![no_main]

use std::sync::Arc;

use garita_audit::{PrivateKeys, Reader};
use garita_policy::Secret;
use sha2::{Digest, Sha256};

/// The head before the file, the kind and body of each record, and what follows them.
type Input = (Option<Vec<u8>>, Vec<(u8, Vec<u8>)>, Vec<u8>);

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (opening, records, tail) = input;
    let keys = PrivateKeys::from_seed(&Secret::new(&[7; 64])).unwrap();
    let mut opening = opening.unwrap_or_default();
    opening.resize(40, 0);
    let start = [&b"garita-audit\0\0\0\x01"[..], &opening, &keys.public().to_bytes()].concat();
    let mut file = Vec::new();
    let mut link = opening[8..].to_vec();
    for (kind, body) in [(1, start)].into_iter().chain(records) {
        let word = u32::from(kind % 6) << 24 | body.len() as u32;
        let record = [&word.to_be_bytes()[..], &(!word).to_be_bytes(), &body].concat();
        link = Sha256::new().chain_update(link).chain_update(&record).finalize().to_vec();
        file.extend(record.iter().chain(&link));
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("0000000000000001.log"), [file, tail.clone()].concat()).unwrap();
    let head = garita_audit::head(folder.path());
    // A torn end makes the verifier wait for a daemon that may be writing.
    if tail.is_empty()
        && let Ok(verdict) = garita_audit::verify(folder.path(), None)
    {
        assert_eq!(head.unwrap(), verdict.head);
        assert_eq!(verdict.signed, 0, "nothing here has the key");
        verdict.to_string();
    }
    let reader = Reader::new(folder.path(), Arc::new(keys)).unwrap();
    assert_eq!(reader.sessions().count(), reader.sessions_newest_first().count());
    assert_eq!(reader.activity().count(), 0);
});
