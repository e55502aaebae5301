//! What a plan means where there are no mounts: a Seatbelt profile, and a stand-in home folder made of links.
//! These are the decisions of macOS's confinement, kept portable so that they are tested everywhere.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::Plan;
use crate::state::{Layer, worktrees};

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
    let mut profile = Profile(BASE.into());
    let home = &plan.home.path;
    profile.add("deny file-read-data", "subpath", plan.private.iter().chain(&plan.emptied).chain([home]));
    profile.add("allow file-read*", "subpath", shown(plan, home).iter().chain(&plan.home.tools).chain(&plan.readable));
    profile.add("allow file-read* file-write*", "subpath", plan.writable.iter().chain(&plan.shared));
    profile.add("allow file-read* file-write-data file-ioctl", "literal", terminal);
    let originals = plan.home.replaced.iter().map(|(path, _)| path);
    let programs = plan.private.iter().filter(|path| plan.shared.iter().any(|shared| path.starts_with(shared)));
    profile.add("deny file-read* file-write*", "subpath", plan.hidden.iter().chain(originals).chain(programs));
    profile.add("allow file-read*", "subpath", plan.tools.iter().map(|(outside, _)| outside));
    let kept = Layer::added(&plan.state, home);
    let caches = plan.home.caches.iter().map(|cache| kept.place_of(cache));
    profile.add("allow file-read* file-write*", "subpath", caches.chain([session.join("home"), session.join("tmp")]));
    // Resolving a path looks at each folder on the way.
    let own = [session.to_owned(), kept.place_of(home)];
    let on_the_way = plan.writable.iter().chain(&plan.readable).chain(&own).flat_map(|path| path.ancestors());
    profile.add("allow file-read-metadata", "literal", on_the_way);
    // git prunes a worktree whose `.git` it cannot find.
    for record in worktrees::records_in(&plan.git_dirs()) {
        if let Some(place) = worktrees::place_out_of_sight(&record, plan) {
            profile.add("allow file-read-metadata", "literal", place.join(".git").ancestors());
        }
    }
    profile.add("deny file-write-unlink", "literal", plan.writable.iter().chain(&plan.pinned_folders()));
    // With no mounts a session can have no hooks of its own, and a real one would only be held.
    let hooks = plan.guard.repository.iter().map(|repository| repository.git_dir.join("hooks"));
    profile.add("deny file-write*", "subpath", hooks);
    profile.add("allow network*", "subpath", [session.join("tmp")]);
    for port in plan.host_ports.iter().chain([&plan.proxy_port]) {
        profile.0 += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    for port in &plan.reserved_ports {
        profile.0 += &format!("(deny network-bind (local ip \"*:{port}\"))\n");
    }
    profile.0 + &format!("(deny file-ioctl (ioctl-command {TYPE_INTO_TERMINAL}))\n")
}

/// The variables that lead programs to the session's own folders, since the real home and `/tmp` are denied.
pub(crate) fn variables(session: &Path) -> [(&'static str, PathBuf); 4] {
    let temporary = session.join("tmp");
    [
        ("HOME", session.join("home")),
        // Claude Code, and zsh for its here-documents, use `/tmp` whatever `TMPDIR` says.
        ("CLAUDE_CODE_TMPDIR", temporary.clone()),
        ("TMPPREFIX", temporary.join("zsh")),
        ("TMPDIR", temporary),
    ]
}

struct Profile(String);

impl Profile {
    /// Adds one rule for each path, since a rule with no path at all would hold for everything.
    fn add(&mut self, verdict: &str, filter: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            self.0 += &format!("({verdict} ({filter} {}))\n", quoted(path.as_ref()));
        }
    }
}

/// Fills `stand_in` with links: to the real dotfiles, which are read-only, and to the caches that carry over.
/// `folder` is relative to home.
pub(crate) fn furnish(plan: &Plan, stand_in: &Path, folder: &Path) -> io::Result<()> {
    let home = &plan.home;
    let real_folder = home.path.join(folder);
    let replaced = home.replaced.iter().map(|(path, _)| path);
    let special: Vec<&PathBuf> = home.carried().chain(replaced).chain(&plan.shared).collect();
    let next_steps =
        special.iter().filter_map(|path| Some(real_folder.join(path.strip_prefix(&real_folder).ok()?.iter().next()?)));
    fs::create_dir_all(stand_in.join(folder))?;
    for real in shown(plan, &real_folder).into_iter().chain(next_steps).collect::<BTreeSet<_>>() {
        let relative = folder.join(real.file_name().unwrap_or_default());
        let place = stand_in.join(&relative);
        if let Some((_, content)) = home.replaced.iter().find(|(path, _)| *path == real) {
            fs::write(place, content)?;
        } else if special.iter().any(|path| path.starts_with(&real) && **path != real) {
            furnish(plan, stand_in, &relative)?;
        } else if plan.shared.contains(&real) || !home.carried().any(|path| real.starts_with(path)) {
            symlink(real, place)?;
        } else if home.caches.contains(&real) && !real.is_file() {
            let kept = Layer::added(&plan.state, &home.path).place_of(&real);
            // A session may have left a link there, and making a folder follows none.
            fs::create_dir_all(kept.parent().unwrap_or(&kept))?;
            let _ = fs::create_dir(&kept);
            symlink(kept, place)?;
        } else if real.is_file() && !plan.hidden.contains(&real) {
            fs::copy(real, place)?;
        } else if real.exists() {
            symlink(real, place)?;
        }
    }
    Ok(())
}

/// The entries of a folder in home that a session may see, unless they are hidden.
fn shown(plan: &Plan, folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| plan.home.shows(path)).collect()
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HomePlan, Settings};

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
        Plan {
            writable: vec![path.join("a \"b\"")],
            hidden: vec![path.join(".ssh"), root.join("state")],
            shared: vec![path.join(".claude/projects")],
            home: HomePlan {
                caches: vec![path.join(".cargo/registry")],
                settings: vec![Settings { name: "claude".into(), paths: vec![path.join(".claude")], is_own: true }],
                replaced: vec![(path.join(".npmrc"), "filtered".into())],
                seeded: Vec::new(),
                path,
                ..HomePlan::default()
            },
            state: root.join("state/sandbox"),
            proxy_port: 7000,
            ..Plan::default()
        }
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
    fn each_variable_leads_to_a_place_that_the_profile_lets_the_session_write() {
        let root = tempfile::tempdir().unwrap();
        let plan = plan(root.path());
        let session = plan.state.join("session");
        let profile = profile(&plan, &session, None);
        assert!(!allows(&profile, "file-write", "/private/tmp/claude-501".as_ref()));
        for (name, path) in variables(&session) {
            assert!(allows(&profile, "file-write", &path), "{name}");
        }
    }

    #[test]
    fn the_stand_in_home_leads_caches_away_from_the_real_ones() {
        let root = tempfile::tempdir().unwrap();
        let plan = plan(root.path());
        let stand_in = root.path().join("stand-in");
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
