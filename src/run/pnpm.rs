//! Makes pnpm use the same store inside a session as outside.
//!
//! pnpm picks a store into which it can hard-link the project's files, and refuses a `node_modules` that came from
//! another. Inside, the project is a mount of its own and no link leaves it. So the session's copy of pnpm's global
//! settings names the store. A project's own settings still override that, as they would not a variable.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use garita_sandbox::Plan;
use rustix::fs::Access;

use super::home::{make_copy_on_write, read};
use super::layout::Layout;
use crate::paths::{expand_home, find_program};

/// Each file of settings and how the store's line in it begins: that of pnpm 10 and before, and that of later ones.
const SETTINGS: [(&str, &str, char); 2] =
    [(".config/pnpm/rc", "store-dir", '='), (".config/pnpm/config.yaml", "storeDir", ':')];

pub fn keep_store(plan: &mut Plan, layout: &Layout) {
    if !layout.workdir.join("package.json").exists() && find_program("pnpm".as_ref(), &[]).is_none() {
        return;
    }
    let Some(usual_store) = usual_store(layout) else { return };
    for (name, key, separator) in SETTINGS {
        let Some(file) = layout.places(name).pop().filter(|file| plan.home.shows(file)) else { continue };
        let filtered = plan.home.replaced.iter().position(|(path, _)| *path == file);
        let text =
            filtered.map(|index| plan.home.replaced[index].1.clone()).or_else(|| read(&file)).unwrap_or_default();
        let store = match configured_store(&text, key, separator) {
            Some(store) => store,
            None => {
                // A JSON string is also a quoted value of YAML and of INI.
                let quoted = serde_json::Value::from(usual_store.to_string_lossy());
                let own = text.trim_end().trim_end_matches("{}");
                plan.home.replaced.retain(|(path, _)| *path != file);
                plan.home.replaced.push((file, format!("{own}\n{key}{separator} {quoted}\n")));
                usual_store.clone()
            }
        };
        make_copy_on_write(plan, layout, &store);
        plan.home.caches.push(layout.resolve(&store));
    }
}

fn configured_store(settings: &str, key: &str, separator: char) -> Option<PathBuf> {
    let value = settings.lines().find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix(separator))?;
    Some(expand_home(value.trim().trim_matches(['"', '\'']).as_ref()))
}

/// The store that pnpm picks outside when no setting names one.
fn usual_store(layout: &Layout) -> Option<PathBuf> {
    let in_home = layout.named_places(".local/share/pnpm/store").pop()?;
    let device = |path: &Path| path.ancestors().find_map(|folder| fs::metadata(folder).ok()).map(|about| about.dev());
    let projects_device = device(&layout.workdir);
    if device(&in_home) == projects_device {
        return Some(in_home);
    }
    // On another disk it is in the topmost folder that the person can write.
    let on_disk = layout.workdir.ancestors().take_while(|folder| device(folder) == projects_device);
    let top = on_disk.filter(|folder| rustix::fs::access(*folder, Access::WRITE_OK).is_ok()).last()?;
    if top == layout.workdir {
        return Some(in_home);
    }
    let store = top.join(".pnpm-store");
    if layout.workdir.join("pnpm-lock.yaml").exists() {
        let _ = fs::create_dir(&store);
    }
    store.is_dir().then_some(store)
}
