//! Keeps what ended sessions have left within a budget.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files;
use super::layer::Layer;
use super::unsaved::{OUTDATED, UNSAVED};

const GIGABYTE: u64 = 1_000_000_000;
/// Holds an estimate of the caches' size that is never too low, so that they are seldom measured.
const ESTIMATE: &str = "cache-bytes";

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub unsaved_bytes: u64,
    pub cache_bytes: u64,
}

impl Default for Budget {
    fn default() -> Self {
        // The caches have room for a few toolchains, and the dependencies of several large projects.
        Self { unsaved_bytes: GIGABYTE, cache_bytes: 10 * GIGABYTE }
    }
}

impl Budget {
    /// Removes what sessions have set aside until it fits: files of caches first, and then the largest session's.
    /// What the person has only just been told of, for the session `newest`, is spared and not counted.
    pub fn trim_unsaved(self, state: &Path, newest: &Path) -> io::Result<Option<String>> {
        let unsaved = state.join(UNSAVED);
        let mut folders = [files::entries(&state.join(OUTDATED)), files::entries(&unsaved)].concat();
        folders.retain(|folder| *folder != files::counterpart(newest, &unsaved));
        let mut folders: Vec<(u64, PathBuf)> =
            folders.into_iter().map(|folder| (files::size(&folder), folder)).collect();
        folders.sort_by_key(|(size, folder)| (folder.starts_with(&unsaved), std::cmp::Reverse(*size)));
        let mut total: u64 = folders.iter().map(|(size, _)| size).sum();
        let mut removed = Vec::new();
        for (size, folder) in folders {
            if total <= self.unsaved_bytes {
                break;
            }
            files::remove(&folder)?;
            total -= size;
            if folder.starts_with(&unsaved) {
                removed.push(folder.display().to_string());
            }
        }
        let limit = self.unsaved_bytes / GIGABYTE;
        let notice = format!("what sessions had set aside passed {limit} GB, so Garita removed {}", removed.join(", "));
        Ok((!removed.is_empty()).then_some(notice))
    }

    /// Counts what a session has added to the caches, and says whether they are over the budget.
    /// They are measured only where they could then be emptied.
    pub fn count_caches(self, state: &Path, home: &Path, added: u64, can_empty: bool) -> io::Result<bool> {
        let before = fs::read_to_string(state.join(ESTIMATE)).ok().and_then(|text| text.parse::<u64>().ok());
        let mut estimate = before.map(|before| before + added);
        if can_empty && estimate.is_none_or(|estimate| estimate > self.cache_bytes) {
            let layers = cache_layers(state, home);
            estimate = Some(layers.iter().flat_map(Layer::roots).map(files::size).sum());
        }
        let Some(estimate) = estimate else { return Ok(false) };
        if Some(estimate) != before {
            fs::write(state.join(ESTIMATE), estimate.to_string())?;
        }
        Ok(can_empty && estimate > self.cache_bytes)
    }

    pub fn notice_of_emptied_caches(self) -> String {
        let limit = self.cache_bytes / GIGABYTE;
        format!(
            "what sessions had added to caches passed {limit} GB, so Garita removed it. Your own caches are untouched"
        )
    }
}

/// Moves what sessions have added to the caches into `bin`, which can then be removed without holding anyone up.
pub(super) fn empty_caches(state: &Path, home: &Path, caches: &[PathBuf], bin: &Path) -> io::Result<()> {
    let places = places_of_caches(state, home, caches);
    files::make_private_folder(bin)?;
    for (number, place) in places.iter().enumerate() {
        if files::about(place).is_some() {
            files::make_accessible(place.parent().unwrap_or(place))?;
            files::rename(place, &bin.join(number.to_string()))?;
        }
    }
    fs::write(state.join(ESTIMATE), "0")
}

/// Where the layers keep what sessions have added to the caches. Not all of them need exist.
pub(super) fn places_of_caches(state: &Path, home: &Path, caches: &[PathBuf]) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for layer in cache_layers(state, home) {
        places.extend(caches.iter().filter(|cache| cache.starts_with(home)).filter_map(|cache| layer.find(cache)));
        places.push(layer.place_of("/".as_ref()));
    }
    places
}

fn cache_layers(state: &Path, home: &Path) -> [Layer; 2] {
    [Layer::added(state, home), Layer::changed(state, home)]
}
