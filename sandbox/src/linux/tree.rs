//! The session's file tree: the host's, read-only, with private, shared and hidden parts laid over it.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::mount::{MountPropagationFlags as Propagation, UnmountFlags, mount_change};

use super::covers::Cover;
use super::home;
use super::layers::{Layers, MemoryLayer};
use super::mirrors::Mirrors;
use super::mounts::{Mount, is_folder, is_same_file, locate, make_all_read_only};
use crate::plan::PRIVATE_FOLDERS;
use crate::state::session::temporary_folder;
use crate::{Context, Plan};

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] =
    [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")];
/// What uid 0 could change under `/proc` with no capability at all.
const WRITABLE_BY_ROOT: [&str; 6] = ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi"];
pub(super) const COPIES: &str = "/run/garita/git";
pub(super) const SETTINGS: &str = "/run/garita/git-settings";
/// Holds the empty file and folder that are mounted over hidden paths. It is read-only inside.
pub(super) const PROPS: &str = "/run/garita/props";

pub(super) struct Tree<'a> {
    plan: &'a Plan,
    /// The init's own, writable view of `PROPS`.
    pub props: Mount,
    /// The real folder of each shared file.
    shared_folders: HashMap<&'a Path, OwnedFd>,
    pub memory_layers: Vec<MemoryLayer>,
    pub mirrors: Mirrors,
}

impl<'a> Tree<'a> {
    pub fn build(plan: &'a Plan, layers: &Layers) -> io::Result<Self> {
        mount_change("/", Propagation::PRIVATE | Propagation::REC).context("cannot make the mounts private")?;
        // Everything is taken from the host's tree before any of that is covered.
        let mut mounts = system_mounts(plan, layers)?;
        let home = home::lay_out(plan, layers).context("cannot lay out the home folder")?;
        mounts.extend(home.mounts);
        let mut emptied = Vec::new();
        for path in &plan.emptied {
            let mount = Mount::tmpfs("755")?;
            mounts.push((path.clone(), mount.try_clone()?));
            emptied.push(mount);
        }
        mounts.extend(planned_mounts(plan)?);
        if let Some(private) = plan.private_git() {
            mounts.push((COPIES.into(), Mount::clone_of(&private.copies())?));
            mounts.push((SETTINGS.into(), Mount::clone_of(&private.settings())?));
        }
        let shared_folders =
            plan.shared.iter().filter_map(|path| Some((path.as_path(), locate(path.parent()?).ok()?))).collect();
        // NixOS keeps the system's programs behind links here.
        let system_links = links_in("/run");
        let processes = Mount::new("proc", &[]).context("cannot mount /proc")?;

        make_all_read_only().context("cannot make the host's files read-only")?;
        processes.attach("/proc".as_ref())?;
        mounts.sort_by_key(|(target, _)| target.components().count());
        for (target, mount) in &mounts {
            mount.place(target)?;
        }
        for mount in emptied {
            mount.make_top_read_only()?;
        }
        for (name, target) in DEVICE_LINKS {
            symlink(target, Path::new("/dev").join(name))?;
        }
        for (link, target) in &system_links {
            // It fails where something has been mounted under that name.
            let _ = symlink(target, link);
        }
        std::env::set_current_dir("/")?;

        let tree = Self {
            plan,
            props: make_props()?,
            shared_folders,
            memory_layers: home.memory_layers,
            mirrors: home.mirrors,
        };
        if rustix::process::geteuid().is_root() {
            for name in WRITABLE_BY_ROOT {
                let path = Path::new("/proc").join(name);
                tree.mount_over(&path, || Mount::clone_of(&path)?.read_only())?;
            }
        }
        Ok(tree)
    }

    /// The command's namespace is a copy of this one, and must get the mounts that are made later.
    pub fn propagate_later_mounts(&self) -> io::Result<()> {
        Ok(mount_change("/", Propagation::SHARED | Propagation::REC)?)
    }

    pub fn cover(&self, cover: &Cover) -> io::Result<()> {
        match cover {
            Cover::Pin(path) => self.mount_over(path, || Mount::clone_of(path)),
            Cover::Hide(path) => self.mount_over(path, || {
                let blank = if fs::symlink_metadata(path)?.is_dir() { "folder" } else { "file" };
                Mount::clone_of(&Path::new(PROPS).join(blank))
            }),
            Cover::Share(path) => {
                let Some(folder) = self.shared_folders.get(path.as_path()) else { return Ok(()) };
                if locate(path).is_ok() {
                    // Nothing can be mounted on the file that was replaced.
                    let _ = rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
                }
                self.mount_over(path, || {
                    Mount::clone_at(folder, path.file_name().unwrap_or_default().as_ref())?.writable()
                })
            }
            Cover::Substitute(substitute) => {
                // It protects nothing, so the session goes on without it.
                let _ = self.mount_over(&substitute.path, || Mount::clone_of(&substitute.with));
                Ok(())
            }
        }
    }

    /// Mounts something over a path. A path that is not there, or cannot be seen from inside, needs nothing.
    pub fn mount_over(&self, path: &Path, mount: impl Fn() -> io::Result<Mount>) -> io::Result<()> {
        match mount_over_latest(path, mount) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
            // What the user may not look at needs no cover, and a login that cannot be shared is only stale.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !self.plan.is_writable(path) => Ok(()),
            result => result.context(format_args!("cannot mount over {}", path.display())),
        }
    }
}

/// A program outside may replace the file at any step. That fails the step, and the new file is then mounted over.
fn mount_over_latest(path: &Path, mount: impl Fn() -> io::Result<Mount>) -> io::Result<()> {
    loop {
        let place = locate(path)?;
        let result = mount().and_then(|mount| {
            // The mount was meant for what the path held before. The warden decides anew for what it holds now.
            if is_folder(&mount)? != is_folder(&place)? {
                return Err(io::ErrorKind::NotADirectory.into());
            }
            mount.cover(&place)
        });
        if result.is_ok() || is_same_file(&place, locate(path)?) {
            return result;
        }
    }
}

/// The session's own system folders, the harmless devices, and the terminal that it was started on.
fn system_mounts(plan: &Plan, layers: &Layers) -> io::Result<Vec<(PathBuf, Mount)>> {
    let mut mounts = Vec::new();
    for path in PRIVATE_FOLDERS.iter().map(Path::new).filter(|path| path.is_dir() && !path.is_symlink()) {
        let mount = match temporary_folder(&plan.session, path) {
            Some(on_disk) if path == Path::new("/tmp") => layers.tmp(&on_disk)?,
            Some(on_disk) => Mount::clone_of(&on_disk)?,
            None => Mount::tmpfs("755")?,
        };
        mounts.push((path.into(), mount));
    }
    for name in DEVICES {
        let path = Path::new("/dev").join(name);
        let device = Mount::clone_of(&path)?.read_only()?;
        mounts.push((path, device));
    }
    mounts.push(("/dev/pts".into(), Mount::new("devpts", &[("ptmxmode", "0666"), ("mode", "0620")])?));
    mounts.push(("/dev/shm".into(), Mount::tmpfs("1777")?));
    // `ttyname` looks through /dev for it.
    if let Some(terminal) = own_terminal() {
        mounts.push(("/dev/console".into(), terminal));
    }
    Ok(mounts)
}

fn own_terminal() -> Option<Mount> {
    let descriptors = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let name = descriptors.into_iter().find_map(|descriptor| rustix::termios::ttyname(descriptor, Vec::new()).ok())?;
    Mount::clone_of(name.to_str().ok()?.as_ref()).ok()
}

fn planned_mounts(plan: &Plan) -> io::Result<Vec<(PathBuf, Mount)>> {
    let mut mounts = Vec::new();
    for path in &plan.readable {
        mounts.push((path.clone(), Mount::clone_of(path)?.read_only()?));
    }
    for path in plan.writable.iter().chain(plan.shared.iter().filter(|path| path.is_dir())) {
        mounts.push((path.clone(), Mount::clone_of(path)?));
    }
    for (folder, additions) in &plan.extended {
        if let Ok(both) = Mount::overlay(&[additions.clone(), folder.clone()], None) {
            mounts.push((folder.clone(), both));
        }
    }
    for (outside, inside) in &plan.tools {
        mounts.push((inside.clone(), Mount::clone_of(outside)?.read_only()?));
    }
    for path in plan.private.iter().filter(|path| path.is_dir()) {
        mounts.push((path.clone(), Mount::tmpfs("700")?));
    }
    Ok(mounts)
}

fn make_props() -> io::Result<Mount> {
    let path = Path::new(PROPS);
    Mount::tmpfs("755")?.place(path)?;
    fs::write(path.join("file"), "")?;
    fs::set_permissions(path.join("file"), fs::Permissions::from_mode(0o000))?;
    rustix::fs::mkdir(path.join("folder"), Mode::from(0o500))?;
    let writable = Mount::clone_of(path)?;
    Mount::clone_of(path)?.read_only()?.attach(path)?;
    Ok(writable)
}

/// Each link in the folder, and where it leads.
fn links_in(folder: &str) -> Vec<(PathBuf, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?))).collect()
}
