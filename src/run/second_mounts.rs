//! Hides under every other mount what is hidden under its usual path.
//!
//! WSL2 mounts the whole distribution a second time, and a btrfs pool or a bind mount does the like. WSL2 also shows
//! the home folders of Windows.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use garita_sandbox::{MountTable, Plan};

use crate::paths::is_within;

/// The session has its own of these, and the host's hold sockets and other programs' files.
const SYSTEM_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
/// Holds the second mount of the distribution, and the sockets of the display and the sound server.
const WSL_GRAPHICS: &str = "/mnt/wslg";

/// The folders that a session finds empty, because they are a home folder or a private one under another path.
pub fn folders_to_empty(plan: &Plan, mounts: &MountTable) -> Result<Vec<PathBuf>> {
    let mut homes = mounts.other_paths_to(&plan.home.path);
    let windows_users: Vec<PathBuf> = mounts.windows_drives().iter().map(|drive| drive.join("Users")).collect();
    for folder in &plan.writable {
        let is_windows_home = windows_users.iter().any(|users| folder == users || folder.parent() == Some(users));
        if is_windows_home || homes.contains(folder) {
            bail!(
                "{} is your home folder under another path, or that of Windows; name a folder in it",
                folder.display()
            );
        }
    }
    homes.extend(windows_users);
    let private = SYSTEM_FOLDERS.iter().map(Path::new).chain(plan.private.iter().map(PathBuf::as_path));
    let others = private.flat_map(|folder| mounts.other_paths_to(folder)).filter(|path| !plan.writable.contains(path));
    let folders = homes.into_iter().chain(others).chain([WSL_GRAPHICS.into()]);
    // The same folder can be mounted as `/tmp` and as `/var/tmp`, and the real home can lie in a second mount.
    let is_laid_out =
        |folder: &PathBuf| SYSTEM_FOLDERS.iter().any(|own| folder == Path::new(own)) || *folder == plan.home.path;
    Ok(folders.filter(|folder| !is_laid_out(folder) && folder.is_dir()).collect())
}

/// The other paths of all that the plan hides or filters, and of the folders in home that it leaves out.
/// `with_keys` are files that will be filtered later.
pub fn paths_to_hide(plan: &Plan, mounts: &MountTable, with_keys: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let filtered = plan.home.replaced.iter().map(|(path, _)| path).chain(with_keys);
    for hidden in plan.hidden.iter().chain(&plan.home.session_only).chain(filtered) {
        paths.extend(mounts.other_paths_to(hidden));
        paths.extend(mounts.mounts_of_parts(hidden).into_iter().map(|(point, _)| point));
    }
    for (point, original) in mounts.mounts_of_parts(&plan.home.path) {
        let is_given = plan.home.shows(&original) || plan.is_mounted_from_host(&original);
        // The project may be such a mount, or lie in one.
        let is_needed = plan.is_mounted_from_host(&point)
            || plan.home.shows(&point)
            || plan.writable.iter().chain(&plan.readable).any(|folder| folder.starts_with(&point));
        if !is_given && !is_needed {
            paths.push(point);
        }
    }
    paths.retain(|path| plan.is_mounted_from_host(path) || !is_within(path, &plan.emptied));
    paths
}
