//! The session's home folder: a skeleton with only the dotfiles in it, and the dot folders copy-on-write.
//!
//! Nothing else is there to be uncovered, not even what is put into the real home later. One overlay serves all of the
//! dot folders, so a launch costs the same however much they hold. A tool folder outside home gets an overlay of its own.
//!
//! An overlay shows what is added to the real folder later. Where that could be the draft of a login, the folder is part
//! of the skeleton instead.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use super::layers::{Layers, MemoryLayer};
use super::mirrors::Mirrors;
use super::mounts::{Mount, is_folder, make_mount_point};
use super::stack::Stack;
use crate::state::files;
use crate::{MountTable, Plan};

/// Past these, a dotfile is mounted instead of copied, and then cannot be replaced by a rename.
const COPIED_BYTES: u64 = 1 << 20;
const COPIED_BYTES_IN_ALL: u64 = 32 << 20;

pub(super) struct Home {
    /// Each mount, and where it goes.
    pub mounts: Vec<(PathBuf, Mount)>,
    pub memory_layers: Vec<MemoryLayer>,
    pub mirrors: Mirrors,
}

struct Builder<'a> {
    plan: &'a Plan,
    layers: &'a Layers,
    table: MountTable,
    /// A tmpfs for the skeleton, the masks and the overlays' own mount points.
    stage: PathBuf,
    scratch_folders: usize,
    copied_bytes: u64,
    home: Home,
}

pub(super) fn lay_out(plan: &Plan, layers: &Layers) -> io::Result<Home> {
    let table = MountTable::read()?;
    let stage = layers.stage();
    // A mount beneath a folder keeps it from being a layer, so the stage is mounted once these have been cloned.
    let real_home = Mount::clone_of(&plan.home.path)?;
    let outside = plan.home.tools.iter().filter(|tool| !tool.starts_with(&plan.home.path));
    let real_tools = outside.map(|tool| Ok((tool, Mount::clone_of(tool)?))).collect::<io::Result<Vec<_>>>()?;
    Mount::tmpfs("700")?.attach(&stage)?;

    let home = Home { mounts: Vec::new(), memory_layers: Vec::new(), mirrors: Mirrors::new(Mount::clone_of(&stage)?) };
    let mut builder = Builder { plan, layers, table, stage, scratch_folders: 0, copied_bytes: 0, home };
    builder.home_folder(real_home)?;
    for (path, real) in real_tools {
        builder.tool_outside_home(path, real)?;
    }
    Ok(builder.home)
}

impl Builder<'_> {
    fn home_folder(&mut self, real: Mount) -> io::Result<()> {
        let plan = self.plan;
        let home = &plan.home.path;
        let stack = self.stack(home, real)?;
        let whole = self.copy_on_write(home, &stack).ok();
        self.fill(home, &stack, whole.as_deref())?;
        for (folder, file) in &plan.home.seeded {
            self.seed(folder, file)?;
        }

        // Made in the skeleton, the mount points cannot be taken for something that the session wrote.
        let in_place = [&plan.writable, &plan.readable, &plan.shared, &plan.private, &plan.emptied];
        let moved = plan.tools.iter().map(|(outside, inside)| (outside, inside));
        for (source, target) in in_place.into_iter().flatten().map(|path| (path, path)).chain(moved) {
            let is_in_a_mount = self.home.mounts.iter().any(|(mounted, _)| target.starts_with(mounted));
            if target.starts_with(home) && !is_in_a_mount && source.exists() && !self.is_behind_a_link(target) {
                make_mount_point(&self.in_skeleton(target), source.is_dir())?;
            }
        }
        let skeleton = self.in_skeleton(home);
        let top =
            self.writable_overlay(home, std::slice::from_ref(&skeleton)).or_else(|_| Mount::clone_of(&skeleton))?;
        self.home.mounts.insert(0, (home.clone(), top));
        Ok(())
    }

    /// A folder that the session is shown already stays as it is.
    fn seed(&mut self, folder: &Path, file: &Path) -> io::Result<()> {
        let is_shown = folder.parent().is_some_and(|parent| self.in_skeleton(parent).symlink_metadata().is_ok());
        if is_shown || self.plan.is_mounted_from_host(folder) {
            return Ok(());
        }
        let private = self.scratch()?;
        fs::copy(file, private.join(file.file_name().unwrap_or_default()))?;
        self.mount(folder, Mount::clone_of(&private)?)
    }

    /// Where it cannot be copy-on-write it stays read-only, as the rest of the host is.
    fn tool_outside_home(&mut self, path: &Path, real: Mount) -> io::Result<()> {
        let stack = self.stack(path, real)?;
        if let Ok(view) = self.copy_on_write(path, &stack) {
            self.home.mounts.push((path.into(), Mount::clone_of(&view)?));
            return self.fix_entries_within(path, &stack, &view);
        }
        for (file, _) in self.plan.home.replaced.iter().filter(|(file, _)| file.is_file()) {
            if let Ok(relative) = file.strip_prefix(path) {
                self.home.mounts.push((file.clone(), Mount::clone_of(&stack.0[0].join(relative))?.read_only()?));
            }
        }
        Ok(())
    }

    fn stack(&mut self, root: &Path, real: Mount) -> io::Result<Stack> {
        let masks = self.scratch()?;
        let place = masks.join("real");
        real.read_only()?.place(&place)?;
        Stack::build(self.plan, root, &place, &masks)
    }

    /// Fills one folder of the skeleton. `view` is that folder copy-on-write, where one overlay could cover it.
    fn fill(&mut self, folder: &Path, stack: &Stack, view: Option<&Path>) -> io::Result<()> {
        files::make_private_folder(&self.in_skeleton(folder))?;
        for (name, entry) in stack.entries() {
            let path = folder.join(&name);
            let view = view.map(|view| view.join(&name));
            let topmost = &entry.stack.0[0];
            if !self.plan.home.shows(&path) {
                if entry.kind.is_dir() && self.plan.home.leads_to_tool(&path) {
                    self.fill(&path, &entry.stack, view.as_deref())?;
                }
            } else if entry.kind.is_symlink() {
                symlink(fs::read_link(topmost)?, self.in_skeleton(&path))?;
            } else if entry.kind.is_file() {
                self.file(&path, topmost, view.as_deref())?;
            } else if entry.kind.is_dir() {
                self.folder(&path, &entry.stack, view.as_deref())?;
            }
        }
        Ok(())
    }

    fn folder(&mut self, path: &Path, stack: &Stack, view: Option<&Path>) -> io::Result<()> {
        let fixed = &self.plan.home.fixed_entries;
        if fixed.contains(path) {
            return self.fill(path, stack, view);
        }
        let Some(view) = view else { return self.folder_on_its_own(path, stack) };
        if !path.parent().is_some_and(|parent| fixed.contains(parent)) {
            return self.mount_view(path, stack, view);
        }
        let copy = self.in_skeleton(path);
        if self.holds_only_settings(path) && Mirrors::is_small(stack) {
            files::make_private_folder(&copy)?;
            self.home.mirrors.add(view, copy.strip_prefix(&self.stage).map_err(io::Error::other)?)
        } else if stack.is_empty() {
            // It may be a lock, which must be removable, as a mount point is not.
            files::make_private_folder(&copy)
        } else {
            self.mount_view(path, stack, view)
        }
    }

    /// Whether the folder is among the agent's settings, with nothing in it that is mounted or is a cache.
    fn holds_only_settings(&self, folder: &Path) -> bool {
        let plan = self.plan;
        let in_place = [&plan.writable, &plan.readable, &plan.shared, &plan.private, &plan.emptied, &plan.home.caches];
        let moved = plan.tools.iter().map(|(_, inside)| inside);
        let mut others = in_place.into_iter().flatten().chain(moved).chain(&plan.home.fixed_entries);
        plan.home.own_settings().flat_map(|own| &own.paths).any(|settings| folder.starts_with(settings))
            && !others.any(|other| other.starts_with(folder))
    }

    fn mount_view(&mut self, path: &Path, stack: &Stack, view: &Path) -> io::Result<()> {
        self.mount(path, Mount::clone_of(view)?)?;
        self.fix_entries_within(path, stack, view)
    }

    /// Lays a skeleton of its own over each folder with fixed entries that the mount at `path` shows.
    fn fix_entries_within(&mut self, path: &Path, stack: &Stack, view: &Path) -> io::Result<()> {
        let mut last: Option<&Path> = None;
        for folder in &self.plan.home.fixed_entries {
            let Ok(relative) = folder.strip_prefix(path) else { continue };
            // Filling the outer one takes care of it.
            if last.is_some_and(|outer| folder.starts_with(outer)) {
                continue;
            }
            let Some(stack) = stack.descend(relative) else { continue };
            self.fill(folder, &stack, Some(&view.join(relative)))?;
            let overlay = self.writable_overlay(folder, &[self.in_skeleton(folder)])?;
            self.home.mounts.push((folder.clone(), overlay));
            last = Some(folder);
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, source: &Path, view: Option<&Path>) -> io::Result<()> {
        // A file that the user cannot read is left out.
        let Ok(mut original) = files::open(source) else { return Ok(()) };
        let about = original.metadata()?;
        if self.plan.shared.iter().any(|shared| shared == path) {
            return make_mount_point(&self.in_skeleton(path), false);
        }
        let is_small = about.len() <= COPIED_BYTES && self.copied_bytes < COPIED_BYTES_IN_ALL;
        if is_small || self.plan.home.carried().any(|carried| carried == path) {
            self.copied_bytes += about.len();
            let mut copy =
                File::options().write(true).create_new(true).mode(about.mode()).open(self.in_skeleton(path))?;
            io::copy(&mut original, &mut copy)?;
            return Ok(());
        }
        let mount = match view {
            Some(view) => Mount::clone_of(view)?,
            None => Mount::clone_of(source)?.read_only()?,
        };
        self.mount(path, mount)
    }

    /// For a home that one overlay cannot cover: it has mounts beneath it, or overlayfs rejects its file system.
    fn folder_on_its_own(&mut self, path: &Path, stack: &Stack) -> io::Result<()> {
        if let Ok(view) = self.copy_on_write(path, stack) {
            return self.mount_view(path, stack, &view);
        }
        let plan = self.plan;
        let replaced = plan.home.replaced.iter().map(|(path, _)| path);
        let mut special = plan.home.carried().chain(replaced).chain(&plan.hidden).chain(&plan.home.session_only);
        let holds_special = special.any(|special| special.starts_with(path) && special != path);
        let is_settings = plan.home.own_settings().flat_map(|own| &own.paths).any(|settings| settings == path);
        if holds_special || is_settings || self.table.has_mount_beneath(path) {
            return self.fill(path, stack, None);
        }
        let is_cache = plan.home.caches.iter().any(|cache| path.starts_with(cache));
        // An empty cache works, and a read-only one does not.
        if is_cache { Ok(()) } else { self.mount(path, Mount::clone_of(&stack.0[0])?.read_only()?) }
    }

    fn mount(&mut self, path: &Path, mount: Mount) -> io::Result<()> {
        make_mount_point(&self.in_skeleton(path), is_folder(&mount)?)?;
        self.home.mounts.push((path.into(), mount));
        Ok(())
    }

    /// Mounts the stack of the folder at `path` under a writable layer, and gives where.
    fn copy_on_write(&mut self, path: &Path, stack: &Stack) -> io::Result<PathBuf> {
        if self.table.has_mount_beneath(path) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut lower = stack.0.clone();
        let has_carried_layers = lower.iter().any(|layer| !layer.starts_with(&self.stage));
        if has_carried_layers && self.plan.state.starts_with(path) {
            // One layer may not lie inside another, so the real folder goes behind an overlay of its own.
            let real = lower.iter_mut().rfind(|layer| layer.starts_with(&self.stage)).ok_or(io::ErrorKind::NotFound)?;
            let empty = self.scratch()?;
            let wrapped = self.scratch()?;
            Mount::overlay(&[real.clone(), empty], None)?.attach(&wrapped)?;
            *real = wrapped;
        }
        let view = self.scratch()?;
        self.writable_overlay(path, &lower)?.attach(&view)?;
        Ok(view)
    }

    fn writable_overlay(&mut self, path: &Path, lower: &[PathBuf]) -> io::Result<Mount> {
        let in_memory = self.scratch()?;
        let on_disk = self.layers.new_upper(self.scratch_folders, path)?;
        if let Ok(overlay) = Mount::overlay(lower, Some(&on_disk.join("upper"))) {
            return Ok(overlay);
        }
        fs::create_dir(in_memory.join("upper"))?;
        let overlay = Mount::overlay(lower, Some(&in_memory.join("upper")))?;
        self.home.memory_layers.push(MemoryLayer::new(&in_memory, &on_disk)?);
        Ok(overlay)
    }

    fn in_skeleton(&self, path: &Path) -> PathBuf {
        self.stage.join("skeleton").join(path.strip_prefix("/").unwrap_or(path))
    }

    /// A link in the skeleton may be one that a session left, and would lead into the host's tree from here.
    fn is_behind_a_link(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != self.plan.home.path);
        folders.any(|folder| self.in_skeleton(folder).is_symlink())
    }

    fn scratch(&mut self) -> io::Result<PathBuf> {
        self.scratch_folders += 1;
        let path = self.stage.join(self.scratch_folders.to_string());
        fs::create_dir(&path)?;
        Ok(path)
    }
}
