//! Visits sites: scans each, remembers what is new to the guard, and checks what has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::memory::Memory;
use super::scan::{Found, Scan, Scanner};
use super::sites::{self, Folder, GitSources};
use super::walk::Site;
use super::watch::Watch;
use super::{git_folder, work_tree};
use crate::review::Review;

pub struct Visitor {
    pub memory: Memory,
    pub sources: GitSources,
    pub is_last_look: bool,
    /// The reviews that this session has filed, by id.
    pub filed: BTreeMap<String, Review>,
    /// Whether one was filed or changed since this was last cleared.
    pub has_news: bool,
    /// The git folders that were visited since this was last cleared.
    pub seen_git_dirs: BTreeSet<PathBuf>,
    pub failures: BTreeSet<String>,
    /// The sites to visit again when a path changes, and when any entry of a folder does.
    by_path: HashMap<PathBuf, HashSet<Site>>,
    by_folder: HashMap<PathBuf, HashSet<Site>>,
}

impl Visitor {
    pub fn new(memory: Memory, sources: GitSources) -> Self {
        Self {
            memory,
            sources,
            is_last_look: false,
            filed: BTreeMap::new(),
            has_news: false,
            seen_git_dirs: BTreeSet::new(),
            failures: BTreeSet::new(),
            by_path: HashMap::new(),
            by_folder: HashMap::new(),
        }
    }

    pub fn sites_that_read(&self, path: &Path) -> impl Iterator<Item = &Site> {
        let listing = path.parent().and_then(|folder| self.by_folder.get(folder));
        self.by_path.get(path).into_iter().chain(listing).flatten()
    }

    /// Visits the site and the git folders that it leads to, passing over those in `visited`.
    pub fn visit(&mut self, site: Site, visited: &mut HashSet<Site>, watch: &mut dyn Watch) {
        let mut due = vec![site];
        let mut scans = Vec::new();
        while let Some(site) = due.pop() {
            if !visited.insert(site.clone()) {
                continue;
            }
            let is_surveyed = self.memory.meet_site(&site);
            let scan = self.scan(&site, watch);
            due.extend(scan.git_dirs.iter().cloned().map(Site::GitDir));
            scans.push((site, scan, is_surveyed));
        }
        // All are scanned first, since a folder's files are looked up in its git folder's history.
        for (site, scan, is_surveyed) in scans.into_iter().rev() {
            for (path, found) in &scan.found {
                if let Err(error) = self.check(path, found, is_surveyed) {
                    self.failures.insert(format!("cannot review {} ({error}), so look at it yourself", path.display()));
                }
            }
            if !self.is_last_look {
                self.note_interests(&site, scan);
            }
        }
    }

    fn scan(&mut self, site: &Site, watch: &mut dyn Watch) -> Scan {
        let baseline = &mut self.memory.baseline;
        let (Site::Folder(place) | Site::GitDir(place)) = site;
        let mut scanner = Scanner::new(&baseline.project, place, watch);
        match site {
            Site::Folder(path) => {
                let folder = baseline
                    .folders
                    .entry(path.clone())
                    .or_insert_with(|| Folder { is_new: baseline.is_complete, ..Folder::default() });
                sites::scan_folder(&mut scanner, &self.memory.git, &self.sources, path, folder);
            }
            Site::GitDir(path) => {
                sites::scan_git_dir(&mut scanner, path);
                self.seen_git_dirs.insert(path.clone());
            }
        }
        scanner.scan
    }

    fn check(&mut self, path: &Path, found: &Found, is_surveyed: bool) -> io::Result<()> {
        let memory = &mut self.memory;
        if !memory.baseline.files.contains_key(path) {
            let version = memory.version_at_launch(path, found, is_surveyed);
            memory.baseline.files.insert(path.into(), version);
            if !found.role.is_held() {
                work_tree::leave_out_unanswered(memory, path, found);
            }
        }
        if memory.baseline.launched.is_none() || memory.baseline.files.get(path) == Some(&found.version) {
            memory.last_checked.remove(path);
            return Ok(());
        }
        let filed = if found.role.is_held() {
            git_folder::check(memory, path, found, self.is_last_look)?
        } else {
            Vec::from_iter(work_tree::check(memory, &self.sources, path, found)?)
        };
        for review in filed {
            self.filed.insert(review.id(), review);
            self.has_news = true;
        }
        Ok(())
    }

    fn note_interests(&mut self, site: &Site, scan: Scan) {
        for path in scan.probed {
            self.by_path.entry(path).or_default().insert(site.clone());
        }
        for folder in scan.listed {
            self.by_folder.entry(folder).or_default().insert(site.clone());
        }
    }
}
