//! The host's mounts, as `/proc/self/mountinfo` lists them. Where there is no such file, the table is empty.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// File systems whose server can stop answering. Each also stands for its subtypes, such as `fuse.sshfs` and `nfs4`.
const SERVED_KINDS: [&str; 8] = ["fuse", "nfs", "cifs", "smb", "9p", "ceph", "afs", "autofs"];

#[derive(Default)]
pub struct MountTable(Vec<Entry>);

struct Entry {
    id: u64,
    parent: u64,
    device: String,
    /// The folder of the file system that appears at `point`.
    root: PathBuf,
    point: PathBuf,
    kind: String,
    options: String,
}

impl MountTable {
    pub fn read() -> io::Result<Self> {
        if cfg!(target_os = "linux") {
            Ok(Self::parse(&std::fs::read("/proc/self/mountinfo")?))
        } else {
            Ok(Self::default())
        }
    }

    fn parse(text: &[u8]) -> Self {
        Self(text.split(|byte| *byte == b'\n').filter_map(Entry::parse).collect())
    }

    pub fn has_mount_beneath(&self, folder: &Path) -> bool {
        self.0.iter().any(|mount| mount.point.starts_with(folder) && mount.point != folder)
    }

    /// The mount points of FUSE and network file systems.
    pub fn served(&self) -> Vec<PathBuf> {
        let is_served = |mount: &&Entry| SERVED_KINDS.iter().any(|kind| mount.kind.starts_with(kind));
        self.0.iter().filter(is_served).map(|mount| mount.point.clone()).collect()
    }

    /// Where WSL shows the drives of Windows.
    pub fn windows_drives(&self) -> Vec<PathBuf> {
        let is_drive = |mount: &&Entry| {
            mount.kind == "drvfs"
                || mount.options.contains("aname=drvfs")
                || (mount.kind == "virtiofs" && mount.point.parent() == Some("/mnt".as_ref()))
        };
        self.0.iter().filter(is_drive).map(|mount| mount.point.clone()).collect()
    }

    /// The other paths that lead to the same file or folder, through other mounts of its file system.
    pub fn other_paths_to(&self, path: &Path) -> Vec<PathBuf> {
        let Some((own, within)) = self.locate(path) else { return Vec::new() };
        let mut paths = Vec::new();
        for mount in self.others_of_device(own) {
            if let Ok(rest) = within.strip_prefix(&mount.root) {
                let other: PathBuf = mount.point.join(rest).components().collect();
                if other != path && self.is_served_by(&other, mount) {
                    paths.push(other);
                }
            }
        }
        paths
    }

    /// The mounts that show a part of this folder elsewhere: each mount point, and the part's own path.
    pub fn mounts_of_parts(&self, folder: &Path) -> Vec<(PathBuf, PathBuf)> {
        let Some((own, within)) = self.locate(folder) else { return Vec::new() };
        let mut parts = Vec::new();
        for mount in self.others_of_device(own).filter(|mount| mount.root != within) {
            if let Ok(rest) = mount.root.strip_prefix(&within)
                && mount.point != folder.join(rest)
                && self.is_served_by(&mount.point, mount)
            {
                parts.push((mount.point.clone(), folder.join(rest)));
            }
        }
        parts
    }

    fn others_of_device<'a>(&'a self, own: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        self.0.iter().filter(move |mount| mount.device == own.device && mount.id != own.id)
    }

    /// False where another mount lies over the path.
    fn is_served_by(&self, path: &Path, mount: &Entry) -> bool {
        self.locate(path).is_some_and(|(own, _)| own.id == mount.id)
    }

    /// The mount that a path leads into, and the path within that mount's file system.
    fn locate(&self, path: &Path) -> Option<(&Entry, PathBuf)> {
        let on_the_way: Vec<&Entry> = self.0.iter().filter(|mount| path.starts_with(&mount.point)).collect();
        let is_child = |child: &Entry, parent: &Entry| child.parent == parent.id && child.id != parent.id;
        let mut current = *on_the_way.iter().find(|mount| !on_the_way.iter().any(|other| is_child(mount, other)))?;
        // Of two mounts on the same one, that with the shorter path lies over the other.
        while let Some(child) =
            on_the_way.iter().filter(|mount| is_child(mount, current)).min_by_key(|mount| mount.point.as_os_str().len())
        {
            current = child;
        }
        Some((current, current.root.join(path.strip_prefix(&current.point).ok()?)))
    }
}

impl Entry {
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|byte| *byte == b' ').collect();
        let text = |index: usize| fields.get(index).map(|field| String::from_utf8_lossy(field).into_owned());
        // A varying number of optional fields ends with a dash.
        let dash = fields.iter().skip(6).position(|field| *field == b"-")? + 6;
        Some(Self {
            id: text(0)?.parse().ok()?,
            parent: text(1)?.parse().ok()?,
            device: text(2)?,
            root: unescape(fields[3]),
            point: unescape(fields[4]),
            kind: text(dash + 1)?,
            options: text(dash + 3)?,
        })
    }
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (octal, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(octal.iter().fold(0, |byte, digit| byte << 3 | (digit & 7)));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Laid out as WSL2 does it, with a few mounts of a person's own.
    const TABLE: &[u8] = br"60 45 8:32 / / rw - ext4 /dev/sdc rw
61 60 0:30 / /mnt/wslg rw shared:2 - tmpfs none rw
62 61 8:32 / /mnt/wslg/distro ro shared:3 - ext4 /dev/sdc rw
63 60 0:60 / /mnt/c rw - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000
64 60 8:32 /home/ann/my\040notes /srv/notes rw - ext4 /dev/sdc rw
65 60 8:32 /home /old/home rw - ext4 /dev/sdc rw
66 60 0:70 / /old rw - tmpfs none rw
67 60 0:71 / /home/ann/.gvfs rw - fuse.gvfsd-fuse gvfsd-fuse rw
";

    #[test]
    fn a_path_is_found_under_every_mount_that_is_not_covered() {
        let table = MountTable::parse(TABLE);
        let others = |path: &str| table.other_paths_to(path.as_ref());
        assert_eq!(others("/home/ann"), [Path::new("/mnt/wslg/distro/home/ann")]);
        assert_eq!(
            others("/srv/notes/a"),
            ["/home/ann/my notes/a", "/mnt/wslg/distro/home/ann/my notes/a"].map(Path::new)
        );
        assert!(others("/home/ann/.gvfs/a").is_empty());
        assert_eq!(table.mounts_of_parts("/home/ann".as_ref()), [("/srv/notes".into(), "/home/ann/my notes".into())]);
    }

    #[test]
    fn drives_of_windows_and_mounts_with_a_server_are_recognised() {
        let table = MountTable::parse(TABLE);
        assert_eq!(table.windows_drives(), [Path::new("/mnt/c")]);
        assert_eq!(table.served(), ["/mnt/c", "/home/ann/.gvfs"].map(Path::new));
    }
}
