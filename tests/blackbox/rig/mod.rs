//! One user's world: a home, a project, a vault with its daemon, and an origin that stands for every host.

pub mod git;
mod measure;
pub mod model;
mod origin;
mod process;
pub mod registries;
pub mod sshd;
pub mod terminal;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use measure::{peak_megabytes, trial_size};
pub use origin::{Body, Handler, Origin, Seen, chunked, echo, reply};
pub use process::{Job, Output, Run};

pub const SECRET: &str = "sk-Real/Secret+0123456789abcdefXYZ";
pub const PASSPHRASE: &str = "correct horse battery staple";
pub const TOOLS: &str = "/opt/garita-test-tools";
/// Sends the placeholder, and prints the refusal's code or else the status.
pub const CALL: &str = r#"call() { curl -sS -o "${OUT:-/dev/null}" -w '%header{garita-error} %{http_code}' -H "Authorization: Bearer $TOKEN" "$@" | awk '{print $1}'; }"#;
/// Sends the placeholder, and prints the reply as it arrives.
pub const CURL: &str = r#"curl -sSN -H "Authorization: Bearer $TOKEN""#;
/// Runs each line that [`Job::ask`] sends.
pub const SHELL: &str = "while read -r line; do eval \"$line\"; done";
pub const FREE: &str = "credentials:\n  deploy: {hosts: [api.example], env: TOKEN, approve: session}\n";
pub const DEPLOY: &str = "credentials:\n  deploy: {hosts: [api.example], env: TOKEN}\n";

/// The user and group as which everything runs. Root would hide each missing permission.
pub static USER: LazyLock<(u32, u32)> = LazyLock::new(|| match rustix::process::geteuid().is_root() {
    true => fs::metadata("/home/garita-test").map(|home| (home.uid(), home.gid())).expect("tests/run makes this user"),
    false => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
});

pub struct Rig {
    pub origin: Origin,
    pub root: PathBuf,
    pub user: (u32, u32),
    _folder: tempfile::TempDir,
}

impl Rig {
    /// With nothing set up but folders and the origin.
    pub fn bare(handler: impl Handler) -> Self {
        Self::bare_as(*USER, handler)
    }

    /// The same, with an origin that answers 200 to everything.
    pub fn idle() -> Self {
        Self::bare(|_| reply(200, &[], ""))
    }

    pub fn bare_as(user: (u32, u32), handler: impl Handler) -> Self {
        let folder = tempfile::Builder::new().prefix("garita-").tempdir_in("/tmp").unwrap();
        let root = folder.path().to_owned();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        std::os::unix::fs::chown(&root, Some(user.0), Some(user.1)).unwrap();
        // The build's own folder may be closed to the test user.
        let (built, own) = (env!("CARGO_BIN_EXE_garita"), root.join("bin/garita"));
        fs::create_dir(root.join("bin")).unwrap();
        fs::hard_link(built, &own)
            .unwrap_or_else(|_| assert!(Command::new("cp").arg(built).arg(&own).status().unwrap().success()));
        let rig = Self { origin: Origin::start(handler), root, user, _folder: folder };
        rig.write("passphrase", format!("{PASSPHRASE}\n"));
        rig.write("origin-ca.pem", &rig.origin.ca);
        rig.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
        rig.make_folder(&rig.project());
        rig
    }

    /// Unlocked, with this policy, and `SECRET` as every credential's secret. The origin echoes.
    pub fn new(policy: &str) -> Self {
        Self::serving(policy, echo)
    }

    pub fn serving(policy: &str, handler: impl Handler) -> Self {
        Self::bare(handler).with_policy(policy)
    }

    pub fn with_policy(self, policy: &str) -> Self {
        self.start_daemon();
        self.apply(policy);
        for credential in self.rows("garita list --json").iter().filter(|credential| credential["has_secret"] == false)
        {
            self.set_secret(credential["name"].as_str().unwrap(), SECRET);
        }
        self
    }

    /// With this policy, and an `api.example` that is another server than the origin, under the same certificate.
    pub fn with_api_at(self, port: u16, policy: &str) -> Self {
        let upstream =
            format!("upstream: {{ca_files: [origin-ca.pem], connect_to: {{api.example: '127.0.0.1:{port}'}}}}");
        self.with_policy(&format!("{policy}{upstream}"))
    }

    /// The same for the server that `command` starts on `$AT`, with the file `$PEM`. It prints a line once it is up.
    pub fn with_api_server(self, command: &str, policy: &str) -> (Self, Job) {
        let port = free_port();
        self.write("identity.pem", &self.origin.certificate_and_key);
        let mut server = self.shell(&format!("AT={port} PEM=$ROOT/identity.pem; exec {command}")).start();
        server.line();
        (self.with_api_at(port, policy), server)
    }

    /// On ports of its own, so that tests do not compete for the usual ones.
    pub fn start_daemon(&self) {
        self.start_daemon_under("");
    }

    pub fn start_daemon_under(&self, wrapper: &str) {
        self.sh(&format!("{wrapper} garita $KEY serve --detach --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 >>$ROOT/daemon.log 2>&1 &")).ok();
        wait_until("the daemon is up", || self.status()["state"] == "unlocked");
    }

    /// Adds an `upstream` section that leads every host of the tests to the origin.
    pub fn apply(&self, policy: &str) {
        self.write("policy.yaml", self.complete(policy));
        self.sh("garita $KEY policy apply --yes $ROOT/policy.yaml").ok();
    }

    pub fn complete(&self, policy: &str) -> String {
        let policy = policy
            .replace("$PORT", &self.origin.port.to_string())
            .replace("$PLAIN", &self.origin.plain_port.to_string());
        if policy.contains("upstream:") {
            return policy;
        }
        let (tls, plain) = (self.origin.port, self.origin.plain_port);
        let routes = origin::HOSTS
            .split_whitespace()
            .map(|host| format!("    {host}: 127.0.0.1:{tls}\n    {host}:80: 127.0.0.1:{plain}\n"));
        format!("{policy}\nupstream:\n  ca_files: [origin-ca.pem]\n  connect_to:\n{}", routes.collect::<String>())
    }

    pub fn set_secret(&self, name: &str, value: &str) {
        self.shell(&format!("garita $KEY secret set {name}")).input(value).ok();
    }

    /// A shell outside any session, in the project. `$KEY` gives `garita` the passphrase.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/bash");
        let root = self.root.display();
        command
            .args(["-c", &format!("{CALL}\n{script}")])
            .current_dir(self.project())
            .uid(self.user.0)
            .gid(self.user.1)
            .env_clear();
        command.env(
            "PATH",
            format!("{root}/bin:{TOOLS}/bin:{TOOLS}/node_modules/.bin:{TOOLS}/rust/bin:/usr/bin:/bin:/usr/sbin"),
        );
        command
            .env("HOME", self.home())
            .env("ROOT", &self.root)
            .env("KEY", format!("--passphrase-file={root}/passphrase"));
        command.env("PORT", self.origin.port.to_string()).env("PLAIN", self.origin.plain_port.to_string());
        command.env("LANG", "C.UTF-8").env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={root}/bus"));
        command
    }

    pub fn sh(&self, script: &str) -> Output {
        self.shell(script).finish()
    }

    /// A script under `garita run` with these arguments before the `--`.
    pub fn session(&self, arguments: &str, script: &str) -> Command {
        let mut command = self.shell(&format!("exec garita run {arguments} -- bash -c \"$1\""));
        command.args(["bash", &format!("{CALL}\n{script}")]);
        command
    }

    /// Runs the script in a confined, approved session.
    pub fn agent(&self, script: &str) -> Output {
        self.session("$KEY", script).finish()
    }

    pub fn start_agent(&self, script: &str) -> Job {
        self.session("$KEY", script).start()
    }

    pub fn rows(&self, script: &str) -> Vec<Value> {
        self.sh(script).ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn status(&self) -> Value {
        self.rows("garita status --json").remove(0)
    }

    /// The cards that are open now.
    pub fn cards(&self) -> Vec<Value> {
        self.rows("garita pending --json")
    }

    /// What each card that was ever raised asked about, oldest first. It reads the log, so unlike [`Self::cards`] it
    /// includes the cards that were answered, or withdrawn when their session ended. It unlocks a locked vault.
    pub fn cards_raised(&self) -> Vec<String> {
        let rows = self.rows("garita $KEY audit sessions --json");
        rows.iter().filter(|row| row["event"] == "asked").map(|row| text(&row["detail"]).to_owned()).collect()
    }

    /// Waits until exactly one card is open.
    pub fn card(&self) -> Value {
        wait_for("one card", || <[Value; 1]>::try_from(self.cards()).ok().map(|[card]| card))
    }

    pub fn approve(&self) -> Value {
        self.answer("$KEY approve")
    }

    pub fn deny(&self) -> Value {
        self.answer("deny")
    }

    fn answer(&self, command: &str) -> Value {
        let card = self.card();
        self.sh(&format!("garita {command} {}", text(&card["id"]))).ok();
        card
    }

    /// Approves every card until the job ends, and gives its output and the cards.
    pub fn approve_all(&self, mut job: Job) -> (Output, Vec<Value>) {
        let mut cards = Vec::new();
        wait_until("the job has ended", || {
            for card in self.cards() {
                self.sh(&format!("garita $KEY approve {}", text(&card["id"])));
                cards.push(card);
            }
            job.has_ended()
        });
        (job.finish(), cards)
    }

    pub fn activity(&self) -> Vec<Value> {
        self.rows("garita $KEY audit activity --json")
    }

    /// The `result` of each row of the activity view.
    pub fn results(&self) -> Vec<String> {
        self.activity().iter().map(|row| row["result"].to_string().replace('"', "")).collect()
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn project(&self) -> PathBuf {
        self.root.join("home/project")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("home/.local/share/garita")
    }

    /// Writes a file of the user's, at a path under the rig's root.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(relative);
        self.make_folder(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        std::os::unix::fs::chown(&path, Some(self.user.0), Some(self.user.1)).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.root.join(relative)).unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    pub fn has(&self, relative: &str) -> bool {
        fs::symlink_metadata(self.root.join(relative)).is_ok()
    }

    /// Copies a program from `tests/clients` into the project.
    pub fn add_client(&self, name: &str) {
        self.write(&format!("home/project/{name}"), fs::read(source("tests/clients").join(name)).unwrap());
    }

    fn make_folder(&self, path: &Path) {
        if !path.exists() {
            self.make_folder(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            std::os::unix::fs::chown(path, Some(self.user.0), Some(self.user.1)).unwrap();
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.shell("cd /; garita stop").current_dir("/").output();
    }
}

pub fn source(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

/// What stands in a reply where `SECRET` was.
pub fn mask() -> String {
    "*".repeat(SECRET.len())
}

/// Node's zlib, as an encoder that Garita shares no code with.
pub fn compressed(coding: &str, text: &str) -> Vec<u8> {
    let function =
        [("gzip", "gzipSync"), ("deflate", "deflateSync"), ("br", "brotliCompressSync"), ("zstd", "zstdCompressSync")];
    let function = function.iter().find(|(name, _)| *name == coding).unwrap().1;
    let script = format!("process.stdout.write(require('zlib').{function}({text}))");
    std::process::Command::new(format!("{TOOLS}/bin/node")).args(["-e", &script]).output().unwrap().stdout
}

pub fn free_port() -> u16 {
    // Below the range from which the kernel picks, so that nothing else takes it meanwhile.
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let next =
        || 20_000 + (std::process::id() as u16 % 100) * 100 + NEXT.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
    std::iter::repeat_with(next).find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err()).unwrap()
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < process::PATIENCE, "waited in vain for: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(whole: impl AsRef<str>, parts: &[&str]) {
    for part in parts {
        assert!(whole.as_ref().contains(part), "{part:?} is not in:\n{}", whole.as_ref());
    }
}
