//! One user's machine: a home, a project, a vault with its daemon, and an origin server that stands for every host.
//!
//! [`Rig`] has its methods in several files: folders and files here, then `shell`, `daemon` and `cards`.

mod cards;
mod daemon;
pub mod far;
pub mod git;
pub mod model;
mod origin;
pub mod page;
pub mod postgres;
mod process;
pub mod project;
pub mod registries;
mod replies;
mod shell;
pub mod sshd;
pub mod subscription;
pub mod terminal;
mod util;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub use daemon::peak_megabytes;
pub use origin::{Body, Handler, Origin, Seen};
pub use process::{Job, Output, Run};
pub use replies::{chunked, compressed, echo, reply};
pub use shell::{CALL, CURL, SHELL};
pub use util::{assert_has, free_port, source, text, trial_size, wait_for, wait_until};

pub const SECRET: &str = "sk-Real/Secret+0123456789abcdefXYZ";
pub const PASSPHRASE: &str = "correct horse battery staple";
pub const TOOLS: &str = "/opt/garita-test-tools";
/// A policy with one credential, whose writes each need a card.
pub const DEPLOY: &str = "credentials:\n  deploy: {hosts: [api.example], env: TOKEN}\n";
/// The same credential, but an approved session uses it with no further card.
pub const FREE: &str = "credentials:\n  deploy: {hosts: [api.example], env: TOKEN, approve: session}\n";

/// The user and group as which everything runs. It is never root, who would hide each missing permission.
pub static USER: LazyLock<(u32, u32)> = LazyLock::new(|| {
    if rustix::process::geteuid().is_root() {
        let home = fs::metadata("/home/garita-test").expect("tests/run makes this user");
        (home.uid(), home.gid())
    } else {
        (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
    }
});

/// What stands in a reply where `SECRET` was.
pub fn mask() -> String {
    "*".repeat(SECRET.len())
}

pub struct Rig {
    pub origin: Origin,
    /// The folder that holds everything. Scripts know it as `$ROOT`.
    pub root: PathBuf,
    pub user: (u32, u32),
    _folder: tempfile::TempDir,
}

impl Rig {
    /// An unlocked daemon with this policy, and `SECRET` as every credential's secret. The origin echoes.
    pub fn new(policy: &str) -> Self {
        Self::serving(policy, echo)
    }

    /// Like [`Self::new`], with an origin that answers as `handler` says.
    pub fn serving(policy: &str, handler: impl Handler) -> Self {
        Self::bare(handler).with_policy(policy)
    }

    /// Only the folders and the origin. There is no vault and no daemon yet.
    pub fn bare(handler: impl Handler) -> Self {
        Self::bare_as(*USER, handler)
    }

    /// Like [`Self::bare`], with an origin that answers 200 to everything.
    pub fn idle() -> Self {
        Self::bare(|_| reply(200, &[], ""))
    }

    pub fn bare_as(user: (u32, u32), handler: impl Handler) -> Self {
        let folder = tempfile::Builder::new().prefix("garita-").tempdir_in("/tmp").unwrap();
        let rig = Self { origin: Origin::start(handler), root: folder.path().to_owned(), user, _folder: folder };
        fs::set_permissions(&rig.root, fs::Permissions::from_mode(0o755)).unwrap();
        rig.give_to_user(&rig.root);
        rig.install_binary();
        rig.write("passphrase", format!("{PASSPHRASE}\n"));
        rig.write("origin-ca.pem", &rig.origin.ca);
        rig.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
        rig.make_folder(&rig.project());
        rig
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn project(&self) -> PathBuf {
        self.root.join("home/project")
    }

    /// Garita's state folder.
    pub fn state(&self) -> PathBuf {
        self.root.join("home/.local/share/garita")
    }

    /// Writes a file that the user owns, at a path under the rig's root.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(relative);
        self.make_folder(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        self.give_to_user(&path);
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.root.join(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Whether anything is at this path, a broken link included.
    pub fn has(&self, relative: &str) -> bool {
        fs::symlink_metadata(self.root.join(relative)).is_ok()
    }

    /// Copies a program from `tests/clients` into the project.
    pub fn add_client(&self, name: &str) {
        let program = fs::read(source("tests/clients").join(name)).unwrap();
        self.write(&format!("home/project/{name}"), program);
    }

    /// Puts the binary in `$ROOT/bin`, since the build's own folder may be closed to the test user.
    fn install_binary(&self) {
        let built = env!("CARGO_BIN_EXE_garita");
        let installed = self.root.join("bin/garita");
        fs::create_dir(self.root.join("bin")).unwrap();
        if fs::hard_link(built, &installed).is_err() {
            // Another process copies it. If this one had it open for writing, a child that another test forks
            // meanwhile would inherit that, and running the copy would fail with "Text file busy".
            assert!(Command::new("cp").arg(built).arg(&installed).status().unwrap().success());
        }
    }

    fn make_folder(&self, path: &Path) {
        if !path.exists() {
            self.make_folder(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            self.give_to_user(path);
        }
    }

    fn give_to_user(&self, path: &Path) {
        let (uid, gid) = self.user;
        chown(path, Some(uid), Some(gid)).unwrap();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // The test may have removed the project folder.
        let _ = self.shell("garita stop").current_dir("/").output();
    }
}
