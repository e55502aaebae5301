//! Resolves paths and finds programs.

use std::fs;
use std::path::{Path, PathBuf};

/// Replaces a leading `~` with the home folder.
pub fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// The path with every link resolved but its last part, which need not exist.
pub fn resolve_folder(path: &Path) -> PathBuf {
    for folder in path.ancestors().skip(1) {
        if let (Ok(real), Ok(rest)) = (fs::canonicalize(folder), path.strip_prefix(folder)) {
            return real.join(rest).components().collect();
        }
    }
    path.components().collect()
}

/// The path, and where it leads if it is a link.
pub fn with_target(path: PathBuf) -> Vec<PathBuf> {
    let target = if path.is_symlink() { fs::canonicalize(&path).ok() } else { None };
    [path].into_iter().chain(target).collect()
}

pub fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// The folders on `PATH`.
pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect()
}

/// The files that a command name could mean, in order.
pub fn candidates(name: &Path) -> Vec<PathBuf> {
    if name.components().count() > 1 {
        vec![name.into()]
    } else {
        search_path().iter().map(|folder| folder.join(name)).collect()
    }
}

/// The file that a command name leads to, passing over any that lies under `avoided` or is reached through it.
pub fn find_program(name: &Path, avoided: &[PathBuf]) -> Option<PathBuf> {
    candidates(name).into_iter().filter(|file| file.is_file()).find_map(|file| {
        let named = resolve_folder(&std::path::absolute(&file).ok()?);
        let real = fs::canonicalize(&file).ok()?;
        (!is_within(&named, avoided) && !is_within(&real, avoided)).then_some(real)
    })
}
