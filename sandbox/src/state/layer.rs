//! A layer of files that carry over between sessions.
//!
//! A layer that lies above the real files notes the stamp of each real file that it covers. Once that file has changed,
//! the layer's version gives way to it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files;
use super::stamp::stamp;

pub(crate) struct Layer {
    home: PathBuf,
    /// Stands for the home folder.
    for_home: PathBuf,
    /// Stands for `/`, for tool folders outside home.
    for_rest: PathBuf,
    stamps: PathBuf,
}

impl Layer {
    /// What sessions added to caches. It lies beneath the real files, so whatever is installed outside later wins.
    pub fn added(state: &Path, home: &Path) -> Self {
        Self::named("kept", state, home)
    }

    /// The real files in caches that sessions changed or removed.
    pub fn changed(state: &Path, home: &Path) -> Self {
        Self::named("changed", state, home)
    }

    pub fn settings(name: &str, state: &Path, home: &Path) -> Self {
        Self::named(&format!("settings-{name}"), state, home)
    }

    fn named(name: &str, state: &Path, home: &Path) -> Self {
        Self {
            home: home.into(),
            for_home: state.join(name),
            for_rest: state.join("outside-home").join(name),
            stamps: state.join(format!("{name}.stamps")),
        }
    }

    /// Where this layer keeps its version of a real path.
    pub fn place_of(&self, real: &Path) -> PathBuf {
        match real.strip_prefix(&self.home) {
            Ok(rest) => self.for_home.join(rest),
            Err(_) => self.for_rest.join(real.strip_prefix("/").unwrap_or(real)),
        }
    }

    /// The same, if the layer has one that is not behind a link.
    pub fn find(&self, real: &Path) -> Option<PathBuf> {
        let place = self.place_of(real);
        let root = self.root_of(real);
        files::about(&place)?;
        let mut folders = place.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
        folders.all(files::is_folder).then_some(place)
    }

    pub(super) fn roots(&self) -> [&Path; 2] {
        [&self.for_home, &self.for_rest]
    }

    fn root_of(&self, real: &Path) -> &Path {
        if real.starts_with(&self.home) { &self.for_home } else { &self.for_rest }
    }

    pub(super) fn make_folder(&self, real: &Path) -> io::Result<()> {
        files::make_folders(self.root_of(real), &self.place_of(real), files::remove)
    }

    /// Moves `written` here, in place of what the layer had.
    pub(super) fn put(&self, written: &Path, real: &Path) -> io::Result<()> {
        self.make_folder(real.parent().unwrap_or(real))?;
        let place = self.place_of(real);
        if files::is_folder(written) || files::is_folder(&place) {
            files::remove(&place)?;
        }
        files::rename(written, &place)
    }

    pub(super) fn remove(&self, real: &Path) -> io::Result<()> {
        let Some(place) = self.find(real) else { return Ok(()) };
        files::make_accessible(place.parent().unwrap_or(&place))?;
        files::remove(&place)
    }

    /// Notes which real file the layer is about to cover. The last record of a path counts.
    pub(super) fn note(&self, real: &Path, stamp: u64) -> io::Result<()> {
        File::options().create(true).append(true).open(&self.stamps)?.write_all(&record(real, stamp))
    }

    /// Calls `give_way`, with the layer's version and the real path, for each real file that has changed or appeared.
    /// That must take the version out of the layer.
    pub(super) fn update(&self, give_way: &mut dyn FnMut(&Path, &Path) -> io::Result<()>) -> io::Result<()> {
        let records = fs::read(&self.stamps).unwrap_or_default();
        let mut update = Update { noted: parse_records(&records), still_valid: Vec::new(), give_way };
        for (root, real) in [(&self.for_home, self.home.as_path()), (&self.for_rest, "/".as_ref())] {
            if files::is_folder(root) {
                update.folder(root, real)?;
            }
        }
        if update.still_valid.len() != records.len() {
            let draft = self.stamps.with_extension("draft");
            fs::write(&draft, update.still_valid)?;
            fs::rename(draft, &self.stamps)?;
        }
        Ok(())
    }
}

struct Update<'a> {
    noted: BTreeMap<&'a Path, u64>,
    still_valid: Vec<u8>,
    give_way: &'a mut dyn FnMut(&Path, &Path) -> io::Result<()>,
}

impl Update<'_> {
    fn folder(&mut self, folder: &Path, real_folder: &Path) -> io::Result<()> {
        for entry in files::own_entries(folder)? {
            let real = files::counterpart(&entry, real_folder);
            let noted = self.noted.get(real.as_path()).copied();
            let is_folder = files::is_folder(&entry);
            let real_is_gone = || noted.is_none() && files::about(&real).is_none() && self.has_noted_beneath(&real);
            if is_folder && (files::is_folder(&real) || real_is_gone()) {
                self.folder(&entry, &real)?;
                // It fails unless the folder is now empty.
                let _ = fs::remove_dir(&entry);
            } else if noted != stamp(&real) {
                (self.give_way)(&entry, &real)?;
            } else if let Some(noted) = noted {
                self.still_valid.extend(record(&real, noted));
            }
        }
        Ok(())
    }

    fn has_noted_beneath(&self, folder: &Path) -> bool {
        self.noted.range(folder..).next().is_some_and(|(path, _)| path.starts_with(folder))
    }
}

/// Each record begins with a NUL, so one that a full disk has cut short spoils no other.
fn record(real: &Path, stamp: u64) -> Vec<u8> {
    [format!("\0{stamp:016x}").as_bytes(), real.as_os_str().as_bytes()].concat()
}

fn parse_records(records: &[u8]) -> BTreeMap<&Path, u64> {
    let mut noted = BTreeMap::new();
    for (stamp, path) in records.split(|byte| *byte == 0).filter_map(|record| record.split_at_checked(16)) {
        if let Ok(stamp) = u64::from_str_radix(&String::from_utf8_lossy(stamp), 16) {
            noted.insert(Path::new(OsStr::from_bytes(path)), stamp);
        }
    }
    noted
}
