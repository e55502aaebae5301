//! The sandbox's folder in Garita's state: what sessions write in the home folder, and what becomes of it.
//!
//! Each session writes to layers of its own, since overlayfs cannot share one. When it has ended, its launcher hands
//! those back: caches and settings move into layers that later sessions get, a first login or history goes to the real
//! home, and the rest is set aside.
//!
//! | In the folder | Holds |
//! |---|---|
//! | `session-*` | A session's writable layers and its `/tmp` |
//! | `kept`, `changed` | What sessions added to caches, and the real files there that they changed |
//! | `settings-NAME` | One agent's settings |
//! | `outside-home` | The same three, for tool folders outside home |
//! | `unsaved`, `outdated` | What was set aside, by session |

mod budget;
pub(crate) mod files;
mod hand_back;
mod layer;
mod rules;
pub(crate) mod session;
mod share;
mod stamp;
mod unsaved;
pub(crate) mod worktrees;

use std::io;
use std::path::{Path, PathBuf};

use budget::{Budget, empty_caches, places_of_caches};
use hand_back::HandBack;
pub(crate) use layer::Layer;
use rules::Rules;
pub use session::SessionFolder;
use session::{
    Ending, Tell, is_done, is_in_use, lock_layers, remove_if_done_and_idle, remove_when_done, session_folders,
};
use unsaved::{OUTDATED, Reason, UNSAVED, Unsaved};

use crate::{Context, HomePlan, Plan};

pub struct State {
    path: PathBuf,
    budget: Budget,
}

impl Plan {
    /// Where the content is that the session would find at this path of its settings: in what an earlier session left,
    /// or else in the real file. It holds once [`State::begin`] has been called.
    pub fn source_of_settings(&self, real: &Path) -> PathBuf {
        let mut layers = self.home.own_settings().map(|own| Layer::settings(&own.name, &self.state, &self.home.path));
        // A session may have left a link there, to a file that it cannot read itself.
        let carried = layers.find_map(|layer| layer.find(real)).filter(|place| !place.is_symlink());
        carried.unwrap_or_else(|| real.into())
    }
}

/// What [`State::clean`] did.
pub struct Cleaned {
    pub freed_bytes: u64,
    /// The caches stay while a session is using them.
    pub caches_are_in_use: bool,
}

impl State {
    /// `path` has no links in it, and need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path, budget: Budget::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> u64 {
        files::size(&self.path)
    }

    /// About how much [`Self::clean`] would free now.
    pub fn size_to_clean(&self, home: &Path, caches: &[PathBuf]) -> u64 {
        let (running, mut folders): (Vec<_>, Vec<_>) =
            session_folders(&self.path).into_iter().partition(|folder| is_in_use(folder));
        folders.extend([UNSAVED, OUTDATED].map(|name| self.path.join(name)));
        if running.is_empty() {
            folders.extend(places_of_caches(&self.path, home, caches));
        }
        // One cache may lie in another.
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(&*outer));
        folders.iter().map(|folder| files::size(folder)).sum()
    }

    /// Makes a folder for the session and names it in the plan. The layers that the session will get give way to
    /// whatever the person has changed since.
    pub fn begin(&self, plan: &mut Plan, tell: Tell) -> io::Result<SessionFolder> {
        files::make_private_folder(&self.path).context(self.path.display())?;
        let one_at_a_time = lock_layers(&self.path)?;
        let name = SessionFolder::new_path(&self.path);
        let mut unsaved = Unsaved::new(&self.path, &name, &plan.home.path);
        let updated =
            self.separate_old_settings(&plan.home, &mut unsaved).and_then(|()| self.update(&plan.home, &mut unsaved));
        for notice in unsaved.notices() {
            let _ = tell(&notice);
        }
        updated.context("cannot update what earlier sessions wrote")?;
        let folder =
            SessionFolder::create(&self.path, name, &Rules::new(plan), self.budget).context(self.path.display())?;
        drop(one_at_a_time);
        plan.state = self.path.clone();
        plan.session = folder.path().into();
        Ok(folder)
    }

    /// Hands back what sessions wrote whose launcher was killed, or could not finish.
    pub fn finish_interrupted(&self, tell: Tell) {
        for path in session_folders(&self.path) {
            if let Some(folder) = SessionFolder::abandoned(&self.path, path.clone(), self.budget) {
                folder.finish_as(Ending::Interrupted, tell);
            }
            // Nothing in it is needed any more, and `clean` reports what keeps it from being removed.
            let _ = remove_if_done_and_idle(&path);
        }
    }

    /// Removes what was set aside and what sessions added to caches. Settings stay, and so does what is set aside only
    /// now, since the person has had no chance to look at it.
    pub fn clean(&self, home: &Path, caches: &[PathBuf], tell: Tell) -> io::Result<Cleaned> {
        if !self.path.exists() {
            return Ok(Cleaned { freed_bytes: 0, caches_are_in_use: false });
        }
        let before = self.size();
        for folder in session_folders(&self.path).iter().filter(|folder| is_done(folder)) {
            match remove_when_done(folder) {
                // Its warden was quicker.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.context(folder.display())?,
            }
        }
        let mut leftovers = session_folders(&self.path);
        leftovers.retain(|folder| !is_in_use(folder) && !is_done(folder));
        for folder in [UNSAVED, OUTDATED].iter().flat_map(|name| files::entries(&self.path.join(name))) {
            if !files::counterpart(&folder, &self.path).exists() {
                leftovers.push(folder);
            }
        }
        for folder in &leftovers {
            files::remove(folder).context(folder.display())?;
        }
        self.finish_interrupted(tell);

        let bin = files::counterpart(&SessionFolder::new_path(&self.path), &self.path.join(OUTDATED));
        let one_at_a_time = lock_layers(&self.path)?;
        let caches_are_in_use = session_folders(&self.path).iter().any(|folder| is_in_use(folder));
        if !caches_are_in_use {
            empty_caches(&self.path, home, caches, &bin)?;
        }
        drop(one_at_a_time);
        files::remove(&bin)?;
        Ok(Cleaned { freed_bytes: before.saturating_sub(self.size()), caches_are_in_use })
    }

    fn update(&self, home: &HomePlan, unsaved: &mut Unsaved) -> io::Result<()> {
        Layer::changed(&self.path, &home.path).update(&mut |own, real| unsaved.take(own, real, Reason::Outdated))?;
        for settings in home.own_settings() {
            let layer = Layer::settings(&settings.name, &self.path, &home.path);
            layer.update(&mut |own, real| unsaved.take(own, real, Reason::Superseded))?;
        }
        Ok(())
    }

    /// Release 0.2.0 kept the agents' settings, with their keys, in the layer that every session gets.
    fn separate_old_settings(&self, home: &HomePlan, unsaved: &mut Unsaved) -> io::Result<()> {
        let old = Layer::added(&self.path, &home.path);
        for settings in &home.settings {
            let mut pending = settings.paths.clone();
            while let Some(real) = pending.pop() {
                let Some(written) = old.find(&real).filter(|_| !home.caches.contains(&real)) else { continue };
                // A cache among the settings belongs in this layer.
                if files::is_folder(&written) && home.caches.iter().any(|cache| cache.starts_with(&real)) {
                    pending.extend(files::own_entries(&written)?.iter().map(|entry| files::counterpart(entry, &real)));
                    continue;
                }
                let rules = Rules::for_settings(&settings.name, &settings.paths, &home.path);
                let mut hand_back = HandBack::new(&self.path, &rules, unsaved, None);
                hand_back.sort(&written, &real);
                if let Some(error) = hand_back.error {
                    return Err(error);
                }
                files::remove(&written)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Ends a session that has written one file of this size under home, and gives the notices.
    fn end_session(state: &State, home: &Path, file: &str, bytes: usize) -> String {
        let home_plan = HomePlan { path: home.into(), caches: vec![home.join(".cache")], ..HomePlan::default() };
        let mut plan = Plan { home: home_plan, ..Plan::default() };
        let mut notices = String::new();
        let mut tell = |notice: &str| {
            notices.push_str(notice);
            Ok(())
        };
        let folder = state.begin(&mut plan, &mut tell).unwrap();
        let layer = plan.session.join(session::LAYERS).join("0");
        let written = layer.join("upper").join(file);
        fs::create_dir_all(written.parent().unwrap()).unwrap();
        fs::write(layer.join(session::PLACE), home.as_os_str().as_encoded_bytes()).unwrap();
        fs::write(written, vec![1; bytes]).unwrap();
        folder.finish(&mut tell);
        remove_when_done(&plan.session).unwrap();
        notices
    }

    fn small_state() -> (tempfile::TempDir, State, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let root = fs::canonicalize(folder.path()).unwrap();
        let budget = Budget { unsaved_bytes: 1_000_000, cache_bytes: 1_000_000 };
        (folder, State { path: root.join("state"), budget }, root.join("home"))
    }

    #[test]
    fn past_their_budget_the_caches_are_emptied_and_the_person_is_told() {
        let (_folder, state, home) = small_state();
        assert_eq!(end_session(&state, &home, ".cache/one", 600_000), "");
        assert_eq!(end_session(&state, &home, ".cache/one", 600_000), "", "a file that is replaced counts once");
        assert!(state.path.join("kept/.cache/one").exists());
        assert!(end_session(&state, &home, ".cache/two", 600_000).contains("Garita removed it"));
        assert!(state.size() < 100_000);
    }

    #[test]
    fn past_its_budget_the_largest_of_what_was_set_aside_goes_and_never_the_newest() {
        let (_folder, state, home) = small_state();
        assert!(!end_session(&state, &home, ".small", 10).contains("removed"));
        assert!(!end_session(&state, &home, ".large", 2_000_000).contains("removed"));
        assert!(end_session(&state, &home, ".last", 10).contains("Garita removed"));
        let sessions = files::entries(&state.path.join(UNSAVED));
        let mut left: Vec<_> = sessions.iter().flat_map(|session| files::entries(session)).collect();
        left.sort();
        assert_eq!(left.iter().map(|file| file.file_name().unwrap()).collect::<Vec<_>>(), [".small", ".last"]);
    }
}
