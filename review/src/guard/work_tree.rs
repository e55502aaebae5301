//! Reviews changes in the work tree. Nothing there is touched.

use std::io;
use std::path::Path;

use super::memory::Memory;
use super::scan::{Found, Role};
use super::sites::{GitSources, Named, NamedKind};
use crate::files::{self, Version};
use crate::git::hooks;
use crate::private::PrivateGit;
use crate::review::{FileChange, Review, State};
use crate::settings::{self, Urgency};

/// Files a review if the file needs one, or withdraws its part of one. Gives the review if that changed.
pub fn check(memory: &mut Memory, sources: &GitSources, path: &Path, found: &Found) -> io::Result<Option<Review>> {
    let blank = memory.blank_review(&found.group, State::InForce);
    // Keeping a change writes no file, so the guard learns of it only now.
    let previous = memory.last_checked.insert(path.into(), found.version.clone());
    if let Some(kept) = previous.filter(|previous| memory.store.accepted_at(path, previous).is_some()) {
        memory.settle(path, kept);
    }
    let before = memory.version_of(path);
    if found.version == before || found.version.runs_nothing() {
        return Ok(None);
    }
    // It stays out of the baseline, so that each look judges it by the repository that the folder has by then.
    if awaits_hooks_path(memory, sources, path, found) {
        return Ok(None);
    }
    let mut urgency = urgency(found.role, &before, &found.version);
    if urgency != Urgency::Never
        && (memory.has_had(path, &found.version)
            || memory.is_kept(path, &found.site, &found.version)
            || is_stub_of_main_work_tree(memory, path, found)
            || memory.vouches_for(path, found))
    {
        urgency = Urgency::Never;
    }
    let has_changed = memory.store.update(&blank, |review| {
        if urgency == Urgency::Never {
            review.files.retain(|change| change.path != path);
        } else {
            review.add_file(FileChange { path: path.into(), before, after: found.version.clone() });
            review.is_named = matches!(found.role, Role::Script);
            review.work_tree = memory.work_tree_of(path, &found.site);
            review.is_urgent |= urgency == Urgency::AtOnce;
        }
        io::Result::Ok(())
    })?;
    if urgency == Urgency::Never {
        memory.settle(path, found.version.clone());
    }
    Ok(has_changed.then_some(blank))
}

/// A change that still waits for its answer is no part of the baseline, though it was there at launch.
pub fn leave_out_unanswered(memory: &mut Memory, path: &Path, found: &Found) {
    let Some(review) = memory.store.get(&memory.blank_review(&found.group, State::InForce).id()) else { return };
    if let Some(change) = review.files.into_iter().find(|change| change.path == path) {
        memory.baseline.files.insert(change.path, change.before);
    }
}

/// Whether this is a stub of husky's that can run outside only once the person has kept `core.hooksPath`. That one
/// question then stands for all of them.
fn awaits_hooks_path(memory: &Memory, sources: &GitSources, path: &Path, found: &Found) -> bool {
    let baseline = &memory.baseline;
    let Some(folder) = baseline.folders.get(&found.site) else { return false };
    let is_in_stub_folder = |named: &Named| {
        let stubs = found.site.join(&named.path).join("_");
        named.kind == NamedKind::Hooks && path.parent() == Some(&stubs)
    };
    if !(folder.named.iter().any(is_in_stub_folder) && hooks::is_husky_stub(path, &found.version)) {
        return false;
    }
    let config = folder.repository.join(PrivateGit::CONFIG);
    let Some(at_launch) = baseline.first_configs.get(&config).or(baseline.files.get(&config)) else { return false };
    let text = String::from_utf8_lossy(at_launch.content().unwrap_or_default()).to_ascii_lowercase();
    let may_have_set_it = ["hookspath", "[include", "worktreeconfig"].iter().any(|word| text.contains(word));
    matches!(at_launch, Version::File { .. } | Version::Absent) && !may_have_set_it && sources.global_hooks.is_none()
}

/// Whether this is a stub of husky's that the main work tree has too, where the session cannot have put it.
fn is_stub_of_main_work_tree(memory: &Memory, path: &Path, found: &Found) -> bool {
    let project = &memory.baseline.project;
    let Some(own) = project.repository.as_ref().filter(|own| own.git_dir.ends_with(".git")) else { return false };
    let Some((main, relative)) = own.git_dir.parent().zip(path.strip_prefix(&own.top).ok()) else { return false };
    let twin = main.join(relative);
    hooks::is_husky_stub(path, &found.version)
        && project.root_of(&twin).is_none()
        && files::read(&twin) == found.version
}

fn urgency(role: Role, before: &Version, after: &Version) -> Urgency {
    match role {
        Role::Listed(file) => settings::urgency(file, before, after),
        Role::Script => Urgency::AtEnd,
        _ => Urgency::AtOnce,
    }
}
