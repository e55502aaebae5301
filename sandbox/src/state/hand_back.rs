//! Sorts what a session wrote in its writable layers: into the real home, into a layer that carries over, or aside.
//!
//! A file leaves the writable layer only by arriving at its destination. So a hand-back that is cut short by a signal
//! or a full disk can simply be done again.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::files::{self, counterpart};
use super::layer::Layer;
use super::rules::{Destination, Rules};
use super::share::{Shared, share};
use super::stamp::{has_changed_since, parts, stamp};
use super::unsaved::{Reason, Unsaved};
use crate::Context;

/// overlayfs sets this on a folder that was removed and made again.
const OPAQUE: &str = "user.overlay.opaque";

pub(super) struct HandBack<'a> {
    state: &'a Path,
    rules: &'a Rules,
    unsaved: &'a mut Unsaved,
    /// Without it, a real file counts as changed meanwhile if it is newer than the session's version.
    began: Option<SystemTime>,
    carried: HashSet<PathBuf>,
    pub bytes_added_to_caches: u64,
    /// The first thing that failed. The rest is sorted all the same.
    pub error: Option<io::Error>,
}

/// The layers that a cache or a set of settings carries over in.
struct Target {
    /// Lies above the real files.
    over: Layer,
    /// Only caches have a layer beneath the real files.
    under: Option<Layer>,
}

impl Target {
    fn is_cache(&self) -> bool {
        self.under.is_some()
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        [&self.over].into_iter().chain(&self.under)
    }

    /// The layer for a path at which there is no real file.
    fn for_new(&self) -> &Layer {
        self.under.as_ref().unwrap_or(&self.over)
    }
}

impl<'a> HandBack<'a> {
    pub fn new(state: &'a Path, rules: &'a Rules, unsaved: &'a mut Unsaved, began: Option<SystemTime>) -> Self {
        Self { state, rules, unsaved, began, carried: HashSet::new(), bytes_added_to_caches: 0, error: None }
    }

    /// `written` is an entry of a writable layer, and `real` the path at which the session wrote it.
    pub fn sort(&mut self, written: &Path, real: &Path) {
        if let Err(error) = self.try_sort(written, real).context(real.display()) {
            self.error.get_or_insert(error);
        }
    }

    pub fn sort_entries(&mut self, written: &Path, real: &Path) {
        match files::own_entries(written).context(real.display()) {
            Ok(entries) => {
                for entry in entries {
                    self.sort(&entry, &counterpart(&entry, real));
                }
            }
            Err(error) => {
                self.error.get_or_insert(error);
            }
        }
    }

    fn try_sort(&mut self, written: &Path, real: &Path) -> io::Result<()> {
        let about = fs::symlink_metadata(written)?;
        let home = &self.rules.home;
        match self.rules.destination(real) {
            Destination::Cache => {
                let under = Some(Layer::added(self.state, home));
                self.carry(written, &about, real, &Target { over: Layer::changed(self.state, home), under })
            }
            Destination::Settings(name) => self.carry(
                written,
                &about,
                real,
                &Target { over: Layer::settings(name, self.state, home), under: None },
            ),
            Destination::Real => self.make_real(written, &about, real),
            Destination::Unsaved => self.set_aside(written, &about, real, Reason::NotCarried),
            Destination::UnsavedQuietly => self.set_aside(written, &about, real, Reason::Outdated),
        }
    }

    fn make_real(&mut self, written: &Path, about: &Metadata, real: &Path) -> io::Result<()> {
        if !about.is_file() || about.len() == 0 {
            return self.set_aside(written, about, real, Reason::NotCarried);
        }
        match share(written, real)? {
            Shared::Whole => fs::remove_file(written),
            Shared::Conflict => self.unsaved.take(written, real, Reason::Superseded),
        }
    }

    fn set_aside(&mut self, written: &Path, about: &Metadata, real: &Path, reason: Reason) -> io::Result<()> {
        if about.is_dir() && self.rules.is_refused_folder(real) {
            self.unsaved.note_refused_folder(real);
        } else if about.is_dir() {
            let is_shared = *self.rules.destination(real) == Destination::Real;
            // In a folder that really exists, the person is told which of its files were written.
            if is_shared || self.rules.has_rule_beneath(real) || files::is_folder(real) {
                self.sort_entries(written, real);
                return Ok(());
            }
        }
        if files::is_hollow(written) { Ok(()) } else { self.unsaved.take(written, real, reason) }
    }

    fn carry(&mut self, written: &Path, about: &Metadata, real: &Path, target: &Target) -> io::Result<()> {
        if files::is_whiteout(about) {
            self.carry_removal(real, target)?;
            return fs::remove_file(written);
        }
        let real_about = files::about(real);
        let has_other_rules = about.is_dir() && self.rules.has_rule_beneath(real);
        let replaces_a_file = real_about.as_ref().is_some_and(|about| !about.is_dir());
        if !about.is_dir() || (replaces_a_file && !has_other_rules) {
            return self.carry_whole(written, about, real, target);
        }
        let is_new = real_about.is_none() && target.layers().all(|layer| layer.find(real).is_none());
        if is_new && target.is_cache() && !has_other_rules {
            return self.carry_whole(written, about, real, target);
        }
        files::make_accessible(written)?;
        if rustix::fs::lgetxattr(written, OPAQUE, &mut [0; 1]).is_ok() {
            self.carry_removals_in(written, real, target)?;
            rustix::fs::lremovexattr(written, OPAQUE)?;
        }
        if real_about.is_none() {
            target.for_new().make_folder(real)?;
        }
        self.sort_entries(written, real);
        Ok(())
    }

    /// Carries a file over, or a folder that needs no merging.
    fn carry_whole(&mut self, written: &Path, about: &Metadata, real: &Path, target: &Target) -> io::Result<()> {
        let reason = if target.is_cache() { Reason::Outdated } else { Reason::Superseded };
        // A file is copied into the writable layer as soon as it is opened for writing, or its time is set.
        let is_unchanged = files::is_same_file(written, real);
        if has_changed_since(real, self.began.unwrap_or(files::changed_at(about))) {
            return if is_unchanged { fs::remove_file(written) } else { self.unsaved.take(written, real, reason) };
        }
        self.set_aside_concurrent_version(written, real, target, reason)?;
        self.carried.insert(real.into());
        if is_unchanged {
            target.over.remove(real)?;
            return fs::remove_file(written);
        }
        if target.is_cache() {
            self.bytes_added_to_caches += files::size(written);
        }
        match stamp(real) {
            Some(stamp) => {
                target.over.note(real, stamp)?;
                target.over.put(written, real)
            }
            None if target.is_cache() => {
                target.over.remove(real)?;
                target.for_new().put(written, real)
            }
            None => target.over.put(written, real),
        }
    }

    /// Another session may have handed the same file back while this one ran.
    fn set_aside_concurrent_version(
        &mut self,
        written: &Path,
        real: &Path,
        target: &Target,
        reason: Reason,
    ) -> io::Result<()> {
        for part in parts(real) {
            for layer in target.layers() {
                if let Some(other) = layer.find(&part)
                    && !self.carried.contains(&part)
                    && !self.is_from_before(&other)
                    && !files::is_same_file(&other, &counterpart(&part, written.parent().unwrap_or(written)))
                {
                    self.unsaved.take(&other, &part, reason)?;
                }
            }
        }
        Ok(())
    }

    /// `written` took the place of a folder, so all that the folder held and `written` lacks was removed.
    fn carry_removals_in(&mut self, written: &Path, real: &Path, target: &Target) -> io::Result<()> {
        let mut folders: Vec<PathBuf> = target.layers().filter_map(|layer| layer.find(real)).collect();
        if !target.is_cache() {
            folders.push(real.into());
        }
        let before = folders.iter().flat_map(|folder| files::entries(folder));
        for path in before.map(|entry| counterpart(&entry, real)).collect::<BTreeSet<_>>() {
            let own = counterpart(&path, written);
            match files::about(&own) {
                None => self.carry_removal(&path, target)?,
                Some(about) if about.is_dir() => self.carry_removals_in(&own, &path, target)?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// A removal covers only what the session could see when it began. A real folder in a cache always comes back,
    /// since each launch would otherwise have to look through all of it for changes.
    fn carry_removal(&mut self, real: &Path, target: &Target) -> io::Result<()> {
        for place in target.layers().filter_map(|layer| layer.find(real)) {
            files::make_accessible(place.parent().unwrap_or(&place))?;
            self.remove_what_is_from_before(&place)?;
        }
        let is_left_alone = files::about(real).is_none_or(|about| about.is_dir() && target.is_cache())
            || target.over.find(real).is_some()
            || self.began.is_none_or(|began| has_changed_since(real, began));
        if !is_left_alone && let Some(stamp) = stamp(real) {
            target.over.note(real, stamp)?;
            target.over.make_folder(real.parent().unwrap_or(real))?;
            files::make_whiteout(&target.over.place_of(real))?;
            self.carried.insert(real.into());
        }
        Ok(())
    }

    fn remove_what_is_from_before(&self, place: &Path) -> io::Result<()> {
        if files::is_folder(place) {
            for entry in files::own_entries(place)? {
                self.remove_what_is_from_before(&entry)?;
            }
            // It fails where something newer is left in the folder.
            let _ = fs::remove_dir(place);
        } else if self.is_from_before(place) {
            fs::remove_file(place)?;
        }
        Ok(())
    }

    fn is_from_before(&self, place: &Path) -> bool {
        files::about(place).zip(self.began).is_some_and(|(about, began)| files::changed_at(&about) <= began)
    }
}
