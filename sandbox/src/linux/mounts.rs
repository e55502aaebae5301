//! Mounts as values: made or cloned first, and put in place later.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags, StatxAttributes, StatxFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use crate::Context;
use crate::no_links::open_without_links;

pub(super) struct Mount(OwnedFd);

impl Mount {
    pub fn new(kind: &str, options: &[(&str, &str)]) -> io::Result<Self> {
        let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        for (name, value) in options {
            if value.is_empty() {
                rustix::mount::fsconfig_set_flag(&context, *name)?;
            } else {
                rustix::mount::fsconfig_set_string(&context, *name, *value)?;
            }
        }
        rustix::mount::fsconfig_create(&context)?;
        let attributes = match kind {
            "devpts" => MountAttrFlags::MOUNT_ATTR_NOEXEC,
            "proc" => MountAttrFlags::MOUNT_ATTR_NODEV | MountAttrFlags::MOUNT_ATTR_NOEXEC,
            _ => MountAttrFlags::MOUNT_ATTR_NODEV,
        };
        Ok(Self(rustix::mount::fsmount(
            context,
            FsMountFlags::FSMOUNT_CLOEXEC,
            attributes | MountAttrFlags::MOUNT_ATTR_NOSUID,
        )?))
    }

    pub fn tmpfs(mode: &str) -> io::Result<Self> {
        Self::new("tmpfs", &[("mode", mode)])
    }

    /// `lower` is from the top down. The kernel's work folder is made beside `upper`.
    pub fn overlay(lower: &[PathBuf], upper: Option<&Path>) -> io::Result<Self> {
        let mut paths = lower.to_vec();
        if let Some(upper) = upper {
            let work = upper.with_extension("work");
            fs::create_dir(&work)?;
            paths.extend([upper.into(), work]);
        }
        // Descriptors stand in for the paths, whose commas, colons and length the options could not hold.
        let open = |path: &PathBuf| open_without_links(path, OFlags::PATH | OFlags::DIRECTORY);
        let folders = paths.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        let names: Vec<String> = folders.iter().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd())).collect();
        let stack = names[..lower.len()].join(":");
        let mut options = vec![("lowerdir", &*stack), ("userxattr", "")];
        if let [upper, work] = &names[lower.len()..] {
            // Without `volatile`, the end of each session would sync the whole disk.
            options.extend([("upperdir", &**upper), ("workdir", work), ("volatile", "")]);
        }
        let overlay = Self::new("overlay", &options)?;
        // Where the work folder does not suit it, the kernel mounts read-only instead of failing.
        let is_read_only = rustix::fs::fstatvfs(&overlay.0)?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
        if upper.is_some() && is_read_only { Err(io::ErrorKind::ReadOnlyFilesystem.into()) } else { Ok(overlay) }
    }

    /// The file, link or folder with all that is mounted beneath it.
    pub fn clone_of(path: &Path) -> io::Result<Self> {
        Self::clone_at(locate(path)?, "".as_ref()).context(path.display())
    }

    pub fn clone_at(folder: impl AsFd, name: &Path) -> io::Result<Self> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
        Ok(Self(rustix::mount::open_tree(
            folder,
            name,
            flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_SYMLINK_NOFOLLOW,
        )?))
    }

    pub fn read_only(self) -> io::Result<Self> {
        change_attributes(&self.0, libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE)?;
        Ok(self)
    }

    /// Leaves what is mounted beneath it as it is.
    pub fn make_top_read_only(&self) -> io::Result<()> {
        change_attributes(&self.0, libc::MOUNT_ATTR_RDONLY, 0, 0)
    }

    /// Undoes the read-only state that the whole tree was given.
    pub fn writable(self) -> io::Result<Self> {
        change_attributes(&self.0, 0, libc::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE)?;
        Ok(self)
    }

    /// Another handle on the same mount.
    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// Mounts it on `target`, even where that is a link, and never where a link on the way leads.
    pub fn attach(&self, target: &Path) -> io::Result<()> {
        locate(target)
            .and_then(|place| self.attach_at(&place))
            .context(format_args!("cannot mount {}", target.display()))
    }

    /// Mounts it on what has been located, unless it is there already.
    pub fn cover(&self, place: &OwnedFd) -> io::Result<()> {
        let about = rustix::fs::statx(place, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        if about.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) && is_same_file(self, place) {
            return Ok(());
        }
        // A clone is a peer of its source, so a mount on top of it would land on the source and on every other clone
        // too. Their number would double each time, up to the kernel's limit.
        let private = libc::mount_attr { attr_set: 0, attr_clr: 0, propagation: libc::MS_PRIVATE as _, userns_fd: 0 };
        set_attributes(&self.0, private, libc::AT_RECURSIVE)?;
        self.attach_at(place)
    }

    fn attach_at(&self, place: &OwnedFd) -> io::Result<()> {
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(rustix::mount::move_mount(&self.0, "", place, "", flags)?)
    }

    /// Like `attach`, but first makes the mount point if there is none.
    pub fn place(&self, target: &Path) -> io::Result<()> {
        make_mount_point(target, is_folder(self)?).context(format_args!("cannot make {}", target.display()))?;
        self.attach(target)
    }
}

pub(super) fn make_mount_point(path: &Path, is_folder: bool) -> io::Result<()> {
    if fs::symlink_metadata(path).is_ok() {
        return Ok(());
    }
    if is_folder {
        return fs::create_dir_all(path);
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, "")
}

pub(super) fn make_all_read_only() -> io::Result<()> {
    change_attributes(&locate("/".as_ref())?, libc::MOUNT_ATTR_RDONLY, 0, libc::AT_RECURSIVE)
}

pub(super) fn locate(path: &Path) -> io::Result<OwnedFd> {
    open_without_links(path, OFlags::PATH | OFlags::NOFOLLOW)
}

pub(super) fn is_folder(file: impl AsFd) -> io::Result<bool> {
    Ok(rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode).is_dir())
}

pub(super) fn is_same_file(one: impl AsFd, other: impl AsFd) -> bool {
    match (rustix::fs::fstat(one), rustix::fs::fstat(other)) {
        (Ok(one), Ok(other)) => one.st_dev == other.st_dev && one.st_ino == other.st_ino,
        _ => false,
    }
}

pub(super) fn path_of(descriptor: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

fn change_attributes(mount: &OwnedFd, set: u64, clear: u64, flags: libc::c_int) -> io::Result<()> {
    set_attributes(mount, libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 }, flags)
}

fn set_attributes(mount: &OwnedFd, attributes: libc::mount_attr, flags: libc::c_int) -> io::Result<()> {
    let flags = libc::AT_EMPTY_PATH | flags;
    // SAFETY: the path is a valid empty string, and the pointer and the size are those of `attributes`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &attributes,
            size_of_val(&attributes),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl AsFd for Mount {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}
