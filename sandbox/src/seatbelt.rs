//! What a plan means where there are no mounts: a Seatbelt profile, and a stand-in home folder made of links.
//! These are the decisions of macOS's confinement, kept portable so that they are tested everywhere.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::Plan;

/// Everything is denied but this. No service here reaches the keychain, the pasteboard or Launch Services.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty sysctl-read ipc-posix-sem ipc-posix-shm file-read*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
  "com.apple.system.notification_center" "com.apple.logd" "com.apple.bsd.dirhelper" "com.apple.trustd.agent" "com.apple.FSEvents"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(deny file-read* (regex #"^/dev/ttys[0-9]+$") (subpath "/private/tmp" "/private/var/tmp" "/private/var/folders" "/Volumes"))
(allow file-read* file-write-data file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;
/// `TIOCSTI`, as macOS numbers it.
const TYPE_INTO_TERMINAL: u32 = 0x8001_7472;

/// The last rule that matches wins, so each group below overrides the ones before it.
pub(crate) fn profile(plan: &Plan, session: &Path, terminal: Option<&Path>) -> String {
    let (home, kept) = (&plan.home.path, plan.state.join("kept"));
    let mut profile = String::from(BASE);
    let mut rule = |verdict: &str, filter: &str, paths: &mut dyn Iterator<Item = PathBuf>| {
        // With no filter a rule would hold for everything.
        paths.for_each(|path| profile += &format!("({verdict} ({filter} {}))\n", quoted(&path)));
    };
    let private = || plan.private.iter().cloned();
    rule("deny file-read-data", "subpath", &mut private().chain([home.clone()]));
    rule(
        "allow file-read*",
        "subpath",
        &mut shown(plan, "".as_ref()).into_iter().map(|name| home.join(name)).chain(plan.readable.clone()),
    );
    rule("allow file-read* file-write*", "subpath", &mut plan.writable.iter().chain(&plan.shared).cloned());
    rule("allow file-read* file-write-data file-ioctl", "literal", &mut terminal.into_iter().map(Into::into));
    let originals = plan.home.replaced.iter().map(|(path, _)| home.join(path));
    let programs = private().filter(|path| plan.shared.iter().any(|shared| path.starts_with(shared)));
    rule("deny file-read* file-write*", "subpath", &mut plan.hidden.iter().cloned().chain(originals).chain(programs));
    rule("allow file-read*", "subpath", &mut plan.tools.iter().map(|(outside, _)| outside.clone()));
    let carried = plan.home.caches.iter().chain(&plan.home.settings).map(|path| kept.join(path));
    rule("allow file-read* file-write*", "subpath", &mut carried.chain(["home", "tmp"].map(|name| session.join(name))));
    // Resolving a path looks at each folder on the way.
    let ways = plan
        .writable
        .iter()
        .chain(&plan.readable)
        .map(PathBuf::as_path)
        .chain([session, &kept])
        .flat_map(Path::ancestors);
    rule("allow file-read-metadata", "literal", &mut ways.map(Into::into));
    rule("deny file-write-unlink", "literal", &mut plan.writable.iter().cloned().chain(plan.pinned_folders()));
    // With no mounts a session can have no hooks of its own, and a real one would only be held.
    let mut hooks = plan.guard.repository.iter().map(|repository| repository.git_dir.join("hooks"));
    rule("deny file-write*", "subpath", &mut hooks);
    rule("allow network*", "subpath", &mut [session.join("tmp")].into_iter());
    for port in plan.host_ports.iter().chain([&plan.proxy_port]) {
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    for port in &plan.reserved_ports {
        profile += &format!("(deny network-bind (local ip \"*:{port}\"))\n");
    }
    profile + &format!("(deny file-ioctl (ioctl-command {TYPE_INTO_TERMINAL}))\n")
}

/// Fills `stand_in` with links: to the real dotfiles, which are read-only, and to the kept caches and settings.
pub(crate) fn furnish(plan: &Plan, stand_in: &Path, folder: &Path) -> io::Result<()> {
    let (home, kept) = (&plan.home, plan.state.join("kept"));
    let shared: Vec<&Path> = plan.shared.iter().filter_map(|path| path.strip_prefix(&home.path).ok()).collect();
    let carried = || home.caches.iter().chain(&home.settings).map(PathBuf::as_path);
    let special: Vec<&Path> =
        carried().chain(home.replaced.iter().map(|(path, _)| path.as_path())).chain(shared.iter().copied()).collect();
    let next_steps =
        special.iter().filter_map(|path| Some(folder.join(path.strip_prefix(folder).ok()?.iter().next()?)));
    fs::create_dir_all(stand_in.join(folder))?;
    for relative in shown(plan, folder).into_iter().chain(next_steps).collect::<std::collections::BTreeSet<_>>() {
        let (place, real) = (stand_in.join(&relative), home.path.join(&relative));
        if let Some((_, content)) = home.replaced.iter().find(|(path, _)| *path == relative) {
            fs::write(place, content)?;
        } else if special.iter().any(|path| path.starts_with(&relative) && *path != relative) {
            furnish(plan, stand_in, &relative)?;
        } else if shared.contains(&&*relative) || !carried().any(|path| relative.starts_with(path)) {
            symlink(real, place)?;
        } else if home.caches.contains(&relative) && !real.is_file() {
            // A session may have left a link there, and making a folder follows none.
            fs::create_dir_all(kept.join(&relative).parent().unwrap_or(&kept))?;
            let _ = fs::create_dir(kept.join(&relative));
            symlink(kept.join(&relative), place)?;
        } else if real.is_file() && !plan.hidden.contains(&real) {
            fs::copy(real, place)?;
        } else if real.exists() {
            symlink(real, place)?;
        }
    }
    Ok(())
}

/// The entries of a folder under home that a session may see, hidden ones aside.
fn shown(plan: &Plan, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(plan.home.path.join(folder))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| folder.join(entry.file_name()));
    entries.filter(|relative| plan.home.shows(relative)).collect()
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HomePlan;

    fn plan(root: &Path) -> Plan {
        let path = root.join("home");
        for file in [
            ".gitconfig",
            ".npmrc",
            ".ssh/key",
            ".cargo/bin/tool",
            ".claude/settings.json",
            ".claude/projects/a",
            "Documents/a",
            "a \"b\"/code",
        ] {
            fs::create_dir_all(path.join(file).parent().unwrap()).unwrap();
            fs::write(path.join(file), "real").unwrap();
        }
        let (writable, hidden, shared) = (
            vec![path.join("a \"b\"")],
            vec![path.join(".ssh"), root.join("state")],
            vec![path.join(".claude/projects")],
        );
        let (caches, settings) = (vec![".cargo/registry".into()], vec![".claude".into()]);
        let home = HomePlan {
            path,
            caches,
            settings,
            replaced: vec![(".npmrc".into(), "filtered".into())],
            ..HomePlan::default()
        };
        Plan { home, writable, hidden, shared, state: root.join("state/sandbox"), proxy_port: 7000, ..Plan::default() }
    }

    /// The verdict of the last rule whose `subpath` holds the file.
    fn allows(profile: &str, operation: &str, file: &Path) -> bool {
        let covers =
            |rule: &&str| file.ancestors().any(|folder| rule.ends_with(&format!("(subpath {}))", quoted(folder))));
        let last =
            profile.lines().rev().filter(covers).find(|rule| rule.split(" (").next().unwrap().contains(operation));
        last.map_or(operation == "file-read", |rule| rule.starts_with("(allow"))
    }

    #[test]
    fn the_profile_shows_dotfiles_hides_the_rest_and_guards_hooks() {
        let root = tempfile::tempdir().unwrap();
        let mut plan = plan(root.path());
        let top = plan.writable[0].clone();
        plan.guard.repository = Some(garita_review::Repository { git_dir: top.join(".git"), top });
        let profile = profile(&plan, &plan.state.join("session"), None);
        for (file, is_read, is_written) in [
            ("home/.gitconfig", true, false),
            ("home/.npmrc", false, false),
            ("home/.ssh/key", false, false),
            ("home/Documents/a", false, false),
            ("home/.claude/settings.json", true, false),
            ("home/.claude/projects/a", true, true),
            ("home/a \"b\"/code", true, true),
            ("home/a \"b\"/.git/hooks/pre-commit", true, false),
            ("state/vault.db", false, false),
            ("state/sandbox/kept/.cargo/registry/a", true, true),
        ] {
            assert_eq!(
                ["file-read", "file-write"].map(|operation| allows(&profile, operation, &root.path().join(file))),
                [is_read, is_written],
                "{file}"
            );
        }
        assert_eq!(profile.matches("network-outbound").count(), 1);
    }

    #[test]
    fn the_stand_in_home_leads_caches_away_from_the_real_ones() {
        let root = tempfile::tempdir().unwrap();
        let (plan, stand_in) = (plan(root.path()), root.path().join("stand-in"));
        furnish(&plan, &stand_in, "".as_ref()).unwrap();
        let target = |path: &str| fs::read_link(stand_in.join(path)).ok();
        assert_eq!(target(".cargo/registry"), Some(plan.state.join("kept/.cargo/registry")));
        assert_eq!(
            [target(".cargo/bin"), target(".claude/projects")],
            [".cargo/bin", ".claude/projects"].map(|path| Some(plan.home.path.join(path)))
        );
        assert_eq!([target(".claude/settings.json"), target("Documents")], [None, None]);
        assert_eq!(fs::read_to_string(stand_in.join(".npmrc")).unwrap(), "filtered");
    }
}
