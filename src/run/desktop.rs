//! Lends a confined session the person's browser and clipboard, through the gate.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use garita_gate::Desktop;
use garita_sandbox::Plan;

use super::reach::Reach;
use super::supplies::Supplies;
use crate::console::shell_quoted;
use crate::paths::find_program;
use crate::public;

/// In the public folder.
const STAND_INS: &str = "desktop";
/// Apart from the others, since only a session that has both Codex and a clipboard gets it.
const CODEX_STAND_IN: &str = "desktop-codex";
/// What `xdg-open`, a browser and the clipboard's programs need. A name that ends in `_` stands for all that begin so.
const DESKTOP_VARIABLES: &str = "PATH DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS DESKTOP_SESSION BROWSER HOME USER LANG LC_ XDG_ KDE_ WSL_";

/// Where programs, and the files that name the default browser, are looked for.
const FOLDER_LISTS: [&str; 5] = ["PATH", "XDG_DATA_HOME", "XDG_DATA_DIRS", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"];

/// The desktop that `run` was started on, if any.
pub fn of_launcher(plan: &Plan) -> Option<Desktop> {
    let is_needed = |name: &str| {
        DESKTOP_VARIABLES.split(' ').any(|needed| name == needed || (needed.ends_with('_') && name.starts_with(needed)))
    };
    let inherited =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut variables: BTreeMap<_, _> =
        inherited.filter(|(name, value)| is_needed(name) && !value.is_empty()).collect();
    // An editor's remote terminal has no display, and names a program that reaches the browser.
    if !["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"].iter().any(|name| variables.contains_key(*name)) {
        return None;
    }
    // The session must not be able to supply a program that is run outside, nor the settings that choose one.
    let reach = Reach { writable: &plan.writable };
    let is_out_of_reach = |path: &PathBuf| {
        let resolved = path.ancestors().find_map(|part| part.exists().then(|| reach.resolve(part))).flatten();
        path.is_absolute() && resolved.is_some_and(|resolved| !reach.is_writable(&resolved))
    };
    for name in FOLDER_LISTS {
        if let Some(list) = variables.remove(name) {
            let kept = std::env::join_paths(std::env::split_paths(&list).filter(is_out_of_reach)).ok()?;
            variables.insert(name.into(), kept.into_string().ok()?);
        }
    }
    // Each of its commands is a name on `PATH`, or holds paths.
    let is_safe_word = |word: &str| !word.contains('/') || is_out_of_reach(&word.into());
    variables
        .retain(|name, value| !value.is_empty() && (name != "BROWSER" || value.split([':', ' ']).all(is_safe_word)));
    Some(Desktop { variables })
}

/// Writes the scripts that stand in for the desktop's programs, and gives their folders as the session sees them.
pub fn write_stand_ins(supplies: &Supplies) -> io::Result<Vec<PathBuf>> {
    let garita = shell_quoted(&supplies.garita.to_string_lossy());
    let script = format!("#!/bin/sh\nexec {garita} desktop-program \"$0\" \"$@\"\n");
    let write = |folder: &str, names: &[&str]| {
        for name in names {
            public::put(&supplies.public_outside.join(folder).join(name), script.as_bytes(), 0o755)?;
        }
        io::Result::Ok(supplies.public.join(folder))
    };
    let mut folders = vec![write(STAND_INS, &["xdg-open", "xclip", "wl-paste"])?];
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if has_display && find_program("codex".as_ref(), &[]).is_some() {
        folders.push(write(CODEX_STAND_IN, &["codex"])?);
    }
    Ok(folders)
}
