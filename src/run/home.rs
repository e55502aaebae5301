//! What a session gets of the home folder: its tools and caches, and its dotfiles without their tokens.

use std::fs;
use std::path::{Path, PathBuf};

use garita_sandbox::{PRIVATE_FOLDERS, Plan, Settings};
use rustix::fs::Access;

use super::dotfiles::{self, Syntax};
use super::layout::Layout;
use super::presets::HOME;
use super::reach::Reach;
use crate::findings;
use crate::paths::{is_within, with_target};

pub fn add_tools_and_caches(plan: &mut Plan, layout: &Layout) {
    // The tool would make its folder itself, but a session finds the place for it read-only.
    for (usual, moved) in &layout.relocations {
        let is_cache_or_tool = HOME.caches.iter().chain(&HOME.tools).any(|name| name == usual);
        if is_cache_or_tool && !is_within(moved, &layout.stalled) && !is_within(&layout.resolve(moved), &plan.writable)
        {
            let _ = fs::create_dir_all(moved);
        }
    }
    for name in HOME.tools.iter().chain(&HOME.caches).chain(&HOME.common_settings) {
        for named in layout.named_places(name) {
            make_copy_on_write(plan, layout, &named);
        }
    }
    plan.home.caches = layout.caches();
    let paths = HOME.common_settings.iter().flat_map(|name| layout.all_places(name)).collect();
    plan.home.settings.push(Settings { name: "common".into(), paths, is_own: true });
}

/// Treats a folder like a dot folder, wherever it leads. It is left alone if it holds more than a tool's files could
/// be, or if the session gets the real one.
pub fn make_copy_on_write(plan: &mut Plan, layout: &Layout, named: &Path) {
    let place = layout.resolve(named);
    let is_link = place.is_symlink();
    if plan.home.shows(&place) && !is_link {
        return;
    }
    // A link such as `~/go` is shown as well as what it leads to.
    if place == named && place.starts_with(&layout.home) && (is_link || !place.exists()) {
        add_tool(plan, place);
    }
    let Some(real) = Reach { writable: &plan.writable }.resolve(named) else { return };
    let is_systems = PRIVATE_FOLDERS.iter().any(|folder| Path::new(folder).starts_with(&real));
    if real.is_dir() && !is_systems && rustix::fs::access(&real, Access::WRITE_OK).is_ok() {
        add_tool(plan, real);
    }
}

fn add_tool(plan: &mut Plan, folder: PathBuf) {
    let is_left_alone =
        plan.home.path.starts_with(&folder) || is_within(&folder, &plan.writable) || is_within(&folder, &plan.hidden);
    if !is_left_alone && !plan.home.shows(&folder) {
        plan.home.tools.retain(|tool| !tool.starts_with(&folder));
        plan.home.tools.push(folder);
    }
}

/// Keeps sessions from the drafts through which `docker login` and the like save the files that are hidden so far.
pub fn hide_drafts(plan: &mut Plan, layout: &Layout) {
    for path in plan.hidden.clone() {
        if plan.home.shows(&path) && path.is_file() {
            fix_entries_beside(plan, layout, &path);
        }
    }
}

/// Programs save a file by writing a draft with a random name beside it. A session must not see that appear.
pub fn fix_entries_beside(plan: &mut Plan, layout: &Layout, file: &Path) {
    let Some(folder) = file.parent().filter(|folder| plan.home.shows(folder)) else { return };
    // Fixing the entries of one of these would take a mount for each tool.
    let mut common = HOME.common_folders.iter().flat_map(|name| layout.all_places(name));
    if !plan.home.caches.iter().any(|cache| cache == folder) && !common.any(|common| common == folder) {
        plan.home.fixed_entries.insert(folder.into());
    }
}

/// Replaces each dotfile that holds tokens with a copy that does not, or hides it where it cannot be replaced.
pub fn filter_dotfiles(plan: &mut Plan, layout: &Layout) {
    let hidden = plan.hidden.clone();
    for (path, syntax) in dotfiles::find(layout) {
        let without_credentials = |text: String| findings::without_credentials(&text, syntax == Syntax::Shell);
        let Some(filtered) = read(&path).and_then(without_credentials) else { continue };
        let mut originals = with_target(path);
        // A replacement would uncover it, also by way of a link.
        if originals.iter().any(|original| is_within(original, &hidden)) {
            continue;
        }
        if plan.home.shows(&originals[0]) {
            plan.home.replaced.push((originals.remove(0), filtered));
        }
        plan.hidden.extend(originals);
    }
}

/// The text of a regular file. Reading a FIFO, such as a password manager makes, would block.
pub fn read(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}
