//! Stores bytes and paths in JSON, percent-encoded. A session chooses them, so they need not be UTF-8.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

const ESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'%');

/// A name for the value, which another value does not have.
pub fn digest(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("these types have no path or map key that JSON refuses");
    hex::encode(Sha256::digest(json))
}

pub fn path_text(path: &Path) -> String {
    percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string()
}

fn path_from(text: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(text).collect()).into()
}

pub mod bytes {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(bytes, ESCAPED))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Ok(percent_decode_str(&String::deserialize(deserializer)?).collect())
    }
}

pub mod path {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&path_text(path))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(path_from(&String::deserialize(deserializer)?))
    }
}

/// A map whose keys are paths.
pub mod path_map {
    use std::collections::BTreeMap;

    use super::*;

    pub fn serialize<S, V>(map: &BTreeMap<PathBuf, V>, serializer: S) -> Result<S::Ok, S::Error>
    where
        S: Serializer,
        V: Serialize,
    {
        serializer.collect_map(map.iter().map(|(path, value)| (path_text(path), value)))
    }

    pub fn deserialize<'de, D, V>(deserializer: D) -> Result<BTreeMap<PathBuf, V>, D::Error>
    where
        D: Deserializer<'de>,
        V: Deserialize<'de>,
    {
        let map = BTreeMap::<String, V>::deserialize(deserializer)?;
        Ok(map.into_iter().map(|(text, value)| (path_from(&text), value)).collect())
    }
}
