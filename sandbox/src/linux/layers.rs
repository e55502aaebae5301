//! What a session writes in its home folder, and what becomes of that when it ends.
//!
//! Each session writes to layers of its own, since overlayfs cannot share one. Caches and settings are then moved
//! into the `kept` layer, which every later session finds beneath its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Doing, Plan};

const NAMED_PATHS: usize = 6;

pub(super) struct Layers {
    state: PathBuf,
    session: PathBuf,
}

impl Layers {
    pub fn new(plan: &Plan) -> io::Result<Self> {
        let second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let layers = Self {
            session: plan.state.join(format!("session-{second}-{}", std::process::id())),
            state: plan.state.clone(),
        };
        for folder in [layers.kept(), layers.stage(), layers.session.clone()] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing(folder.display())?;
        }
        plan.home.settings.iter().for_each(|setting| layers.forget_outdated(&plan.home.path, setting));
        Ok(layers)
    }

    pub fn kept(&self) -> PathBuf {
        self.state.join("kept")
    }

    /// Only ever a mount point, inside a session's own namespace.
    pub fn stage(&self) -> PathBuf {
        self.state.join("stage")
    }

    /// A writable layer for the folder `relative` to home.
    pub fn new_upper(&self, number: usize, relative: &Path) -> io::Result<PathBuf> {
        let layer = self.session.join("layers").join(number.to_string());
        ["upper", "work"]
            .iter()
            .try_for_each(|name| fs::DirBuilder::new().recursive(true).mode(0o700).create(layer.join(name)))?;
        fs::write(layer.join("place"), relative.as_os_str().as_bytes()).map(|()| layer)
    }

    /// Sorts what the session wrote, and gives a notice if some of it does not carry over.
    pub fn finish(&self, plan: &Plan) -> Option<String> {
        let mut sorter = Sorter { plan, kept: self.kept(), aside: self.session.join("home"), others: Vec::new() };
        let one_at_a_time = File::open(&self.state).and_then(|folder| folder.lock().map(|()| folder));
        for layer in entries(&self.session.join("layers")) {
            let place = PathBuf::from(OsStr::from_bytes(&fs::read(layer.join("place")).unwrap_or_default()));
            let upper = layer.join("upper");
            entries(&upper)
                .iter()
                .for_each(|entry| sorter.sort(entry, &place.join(entry.file_name().unwrap_or_default())));
        }
        drop(one_at_a_time);
        ["layers", "git"].iter().for_each(|name| drop(fs::remove_dir_all(self.session.join(name))));
        let _ = fs::remove_dir(&self.session);

        sorter.others.sort();
        let names: Vec<String> =
            sorter.others.iter().take(NAMED_PATHS).map(|path| format!("~/{}", path.display())).collect();
        let more = sorter
            .others
            .len()
            .checked_sub(NAMED_PATHS + 1)
            .map(|rest| format!(" and {} more", rest + 1))
            .unwrap_or_default();
        let notice = format!(
            "the session wrote {}{more}. Your home is untouched; that is kept in {}",
            names.join(", "),
            sorter.aside.display()
        );
        (!names.is_empty()).then_some(notice)
    }

    /// A setting that the person has changed outside since then wins over the one that a session left.
    fn forget_outdated(&self, home: &Path, setting: &Path) {
        let kept = self.kept().join(setting);
        let files = if kept.is_dir() && !kept.is_symlink() { entries(&kept) } else { vec![kept] };
        for folder in files.iter().filter(|file| file.is_dir() && !file.is_symlink()) {
            self.forget_outdated(home, &setting.join(folder.file_name().unwrap_or_default()));
        }
        let modified = |path: &Path| {
            fs::symlink_metadata(path)
                .ok()
                .filter(|about| !about.is_dir())
                .map(|about| (about.ctime(), about.ctime_nsec()))
        };
        // A database and its journals are one, and a mix of two is corrupt.
        let database =
            |path: &Path| path.to_string_lossy().trim_end_matches("-wal").trim_end_matches("-shm").to_owned();
        let is_outdated = |file: &&PathBuf| {
            let real = file.strip_prefix(self.kept()).ok().and_then(|relative| modified(&home.join(relative)));
            modified(file).is_some_and(|own| real > Some(own))
        };
        let outdated: Vec<String> = files.iter().filter(is_outdated).map(|file| database(file)).collect();
        files.iter().filter(|file| outdated.contains(&database(file))).for_each(|file| drop(fs::remove_file(file)));
    }
}

struct Sorter<'a> {
    plan: &'a Plan,
    kept: PathBuf,
    aside: PathBuf,
    others: Vec<PathBuf>,
}

impl Sorter<'_> {
    /// `written` is an entry of a writable layer, at `relative` to home.
    fn sort(&mut self, written: &Path, relative: &Path) {
        let Ok(about) = fs::symlink_metadata(written) else { return };
        let (home, real) = (&self.plan.home, self.plan.home.path.join(relative));
        let carried = || home.caches.iter().chain(&home.settings);
        let leads_to = |path: &Path| path.starts_with(&real) && path != real;
        let holds_special = self.plan.shared.iter().chain(&self.plan.hidden).any(|path| leads_to(path))
            || carried().any(|path| leads_to(&home.path.join(path)));
        if self.plan.shared.contains(&real) {
            // A login or history that the session was the first to make.
            let _ = share(written, &real);
        } else if about.is_dir()
            && (holds_special || (real.is_dir() && !carried().any(|path| relative.starts_with(path))))
        {
            entries(written)
                .iter()
                .for_each(|entry| self.sort(entry, &relative.join(entry.file_name().unwrap_or_default())));
        } else if carried().any(|path| relative.starts_with(path)) && !self.plan.hidden.contains(&real) {
            let _ = merge(written, &self.kept, relative);
        } else if !is_hollow(written) && merge(written, &self.aside, relative).is_ok() {
            self.others.push(relative.into());
        }
    }
}

fn share(written: &Path, real: &Path) -> io::Result<()> {
    let mut source =
        File::from(super::open_without_links(written, rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::NONBLOCK)?);
    if source.metadata()?.is_file() && source.metadata()?.len() > 0 {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(real.parent().unwrap_or(real))?;
        io::copy(&mut source, &mut File::options().write(true).create_new(true).mode(0o600).open(real)?)?;
    }
    Ok(())
}

/// Moves `source` to `root/relative`. Whatever the session left on the way, no link is followed.
fn merge(source: &Path, root: &Path, relative: &Path) -> io::Result<()> {
    let is_folder = |path: &Path| fs::symlink_metadata(path).is_ok_and(|about| about.is_dir());
    let target = root.join(relative);
    for folder in target.ancestors().skip(1).take(relative.components().count()).collect::<Vec<_>>().into_iter().rev() {
        if !is_folder(folder) {
            let _ = fs::remove_file(folder);
            fs::DirBuilder::new().mode(0o700).create(folder)?;
        }
    }
    // An opaque folder was removed and made again, so nothing beneath it counts.
    let is_opaque = rustix::fs::lgetxattr(source, "user.overlay.opaque", &mut [0; 1]).is_ok();
    if is_folder(source) && is_folder(&target) && !is_opaque {
        return entries(source)
            .iter()
            .try_for_each(|entry| merge(entry, &target, entry.file_name().unwrap_or_default().as_ref()));
    }
    if is_folder(&target) {
        fs::remove_dir_all(&target)?;
    } else if is_folder(source) {
        let _ = fs::remove_file(&target);
    }
    fs::rename(source, target)
}

/// Whether it is only folders and empty files, such as those made as mount points.
fn is_hollow(path: &Path) -> bool {
    let Ok(about) = fs::symlink_metadata(path) else { return true };
    if about.is_dir() { entries(path).iter().all(|entry| is_hollow(entry)) } else { about.len() == 0 }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
