//! For tests that put the daemon under load.

use super::Rig;

/// `GARITA_TRIALS=long` turns the quick version of a trial into the full one.
pub fn trial_size(quick: u64, long: u64) -> u64 {
    if std::env::var_os("GARITA_TRIALS").is_some() { long } else { quick }
}

/// The most memory that the daemon has used so far.
pub fn peak_megabytes(rig: &Rig) -> u64 {
    rig.sh(&format!("awk '/VmHWM/ {{print int($2 / 1024)}}' /proc/{}/status", rig.status()["pid"]))
        .ok()
        .parse()
        .unwrap()
}
