//! The read-only layers that make up a copy-on-write folder, and what they show together.
//!
//! From the top down they are: the files with other content, a whiteout for each hidden path, the settings of the
//! session's agents, the changed files of caches, the real folder, and what sessions added to caches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io;
use std::path::{Path, PathBuf};

use crate::Plan;
use crate::state::{Layer, files};

/// One folder of each layer that has it, from the top down.
#[derive(Clone, Default)]
pub(super) struct Stack(pub Vec<PathBuf>);

/// An entry of a stack, as the topmost layer that has it decides.
pub(super) struct Entry {
    pub kind: FileType,
    /// For a folder, all that merge with it. For anything else, only itself.
    pub stack: Stack,
    /// A layer has something other than a folder here, so those beneath it do not count.
    is_complete: bool,
}

impl Stack {
    /// The stack for the tool folder or home at `root`. `real` shows it, and the two top layers are made in `masks`.
    pub fn build(plan: &Plan, root: &Path, real: &Path, masks: &Path) -> io::Result<Self> {
        let state = &plan.state;
        let home = &plan.home.path;
        let folder_in = |layer: Layer| layer.find(root).filter(|folder| folder.is_dir() && !folder.is_symlink());
        let settings = plan.home.own_settings().map(|settings| Layer::settings(&settings.name, state, home));
        let mut content: Vec<PathBuf> = settings.chain([Layer::changed(state, home)]).filter_map(folder_in).collect();
        content.push(real.into());
        content.extend(folder_in(Layer::added(state, home)));

        let replaced = masks.join("replaced");
        files::make_private_folder(&replaced)?;
        for (path, text) in &plan.home.replaced {
            if let Ok(relative) = path.strip_prefix(root) {
                files::make_private_folder(replaced.join(relative).parent().unwrap_or(&replaced))?;
                fs::write(replaced.join(relative), text)?;
            }
        }
        let whiteouts = masks.join("whiteouts");
        let hidden =
            plan.hidden.iter().chain(&plan.home.session_only).filter_map(|path| path.strip_prefix(root).ok()).collect();
        make_whiteouts(&whiteouts, hidden, &content)?;
        Ok(Self([replaced, whiteouts].into_iter().chain(content).collect()))
    }

    /// The stack of a folder further down, if there is one.
    pub fn descend(&self, relative: &Path) -> Option<Self> {
        let mut stack = self.clone();
        for name in relative {
            stack = stack.entries().remove(name).filter(|entry| entry.kind.is_dir())?.stack;
        }
        Some(stack)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().flat_map(fs::read_dir).flatten().next().is_none()
    }

    /// It reads each layer's folder and looks at no entry, since one may be a mount whose server does not answer.
    pub fn entries(&self) -> BTreeMap<OsString, Entry> {
        let mut entries = BTreeMap::new();
        for found in self.0.iter().flat_map(fs::read_dir).flatten().flatten() {
            let Ok(kind) = found.file_type() else { continue };
            let entry =
                entries.entry(found.file_name()).or_insert(Entry { kind, stack: Stack::default(), is_complete: false });
            if !entry.is_complete && kind == entry.kind {
                entry.stack.0.push(found.path());
            }
            entry.is_complete |= !kind.is_dir();
        }
        entries
    }
}

/// `hidden` is relative to each of the layers in `content`.
fn make_whiteouts(layer: &Path, hidden: BTreeSet<&Path>, content: &[PathBuf]) -> io::Result<()> {
    files::make_private_folder(layer)?;
    let mut exists: HashMap<&Path, bool> = HashMap::new();
    let mut last: Option<&Path> = None;
    for path in hidden.into_iter().filter(|path| *path != Path::new("")) {
        // In this order, whatever is within a hidden folder follows right after it.
        if last.is_some_and(|last| path.starts_with(last)) {
            continue;
        }
        // Where a folder on the way does not exist, that is hidden whole, rather than shown as if it did.
        let mut on_the_way: Vec<&Path> = path.ancestors().skip(1).filter(|folder| *folder != Path::new("")).collect();
        on_the_way.reverse();
        let is_anywhere = |folder: &Path| content.iter().any(|layer| layer.join(folder).is_dir());
        let missing =
            on_the_way.into_iter().find(|folder| !*exists.entry(folder).or_insert_with(|| is_anywhere(folder)));
        let path = missing.unwrap_or(path);
        let whiteout = layer.join(path);
        files::make_private_folder(whiteout.parent().unwrap_or(layer))?;
        files::make_whiteout(&whiteout)?;
        last = Some(path);
    }
    Ok(())
}
