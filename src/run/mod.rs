//! `garita run`: starts a session, and stands in for its process until that ends.

mod agents;
mod announcer;
mod background;
mod bell;
mod codex_worktrees;
mod curl;
mod desktop;
pub mod dotfiles;
mod environment;
mod home;
mod layout;
pub mod lent_logins;
mod logins;
mod macos_advice;
mod own_keys;
mod plain_options;
mod plan;
mod pnpm;
pub mod presets;
mod project_variables;
mod reach;
mod registration;
mod repository;
mod second_mounts;
mod settings_keys;
mod stalled;
pub mod state;
mod supervise;
mod supplies;
mod system_files;
mod worktrees;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use garita_admin::client::Control;
use garita_admin::protocol::{Exports, Prepared, Request, Status};
use garita_gate::Desktop;
use garita_logins::LoginFile;
use garita_policy::presets::{AGENTS, TOKEN_PREFIXES};
use garita_policy::{KeyFingerprint, Name};
use garita_sandbox::{Confined, Plan, SessionFolder};

pub use environment::{inherited, is_removed};
pub use layout::Layout;
pub use logins::BrokeredKeys;
pub use supplies::PROXY_FILE;

use crate::cli::Run;
use crate::client::Client;
use crate::console;
use announcer::Announcer;
use bell::Bell;
use plan::Planned;
use registration::{Registration, Sockets};
use stalled::Watchdog;
use supervise::Running;
use supplies::Supplies;
use worktrees::Worktrees;

pub const NOTHING_SHOWS_CARDS: &str =
    "nothing is there to show cards; run `garita watch` in another terminal, or `garita admin`";

/// What a session starts from, confined or not.
struct Launch {
    client: Client,
    control: Control,
    options: Run,
    prepared: Prepared,
    /// The inherited variables that hold a stored secret.
    with_secrets: Vec<String>,
    /// The real files of the logins for which the session has placeholders.
    login_files: Vec<LoginFile>,
    own_keys: Vec<KeyFingerprint>,
    /// Its trust bundle has no public roots.
    has_short_bundle: bool,
}

pub fn run(mut client: Client, options: Run) -> Result<ExitCode> {
    // A folder that cannot be confined is told before the passphrase is asked.
    let layout = if options.unconfined { None } else { Some(Layout::here()?) };
    if layout.is_some() {
        // The search for tokens in the environment needs the presets, and parsing them need not hold the launch up.
        std::thread::spawn(|| LazyLock::force(&TOKEN_PREFIXES));
        std::thread::spawn(|| LazyLock::force(&AGENTS));
    }
    let mut control = match client.find_relay()? {
        Some(relay) => relay,
        None => {
            client.create_vault_if_missing()?;
            connect(&client, &options)?
        }
    };
    // This process lives as long as the agent, so it keeps no passphrase.
    client.passphrase.forget();
    let (names, texts): (Vec<_>, _) = inherited().unzip();
    let prepared: Prepared = control.call(&Request::Prepare { scope: scope(&options), texts })?;
    lent_logins::adopt(&prepared, layout.is_some())?;
    if !prepared.can_show_cards {
        console::tell(NOTHING_SHOWS_CARDS);
    }
    let with_secrets = names.into_iter().zip(&prepared.holds_secret).filter(|(_, holds)| **holds);
    let with_secrets = with_secrets.map(|(name, _)| name).collect();

    let launch = Launch {
        client,
        control,
        options,
        prepared,
        with_secrets,
        login_files: Vec::new(),
        own_keys: Vec::new(),
        has_short_bundle: false,
    };
    match layout {
        Some(layout) => launch.confined(layout),
        None => launch.unconfined(),
    }
}

/// A remembered passphrase serves only for a confined session that gets no further folders.
fn connect(client: &Client, options: &Run) -> Result<Control> {
    let is_plain = !options.unconfined && options.read.is_empty() && options.write.is_empty();
    if is_plain && let Some(control) = client.recall()? {
        return Ok(control);
    }
    client.authenticate_if_possible()
}

fn scope(options: &Run) -> Option<Vec<Name>> {
    (!options.with.is_empty()).then(|| options.with.clone())
}

impl Launch {
    fn confined(mut self, mut layout: Layout) -> Result<ExitCode> {
        let state = state::of(&self.client);
        state.finish_interrupted(&mut state::tell);
        let watchdog = Watchdog::start();
        let daemon = self.control.call::<Status>(&Request::Status)?.proxy.context("the daemon has no address")?;
        // Only Linux can show the session another file in the bundle's place.
        self.has_short_bundle = cfg!(target_os = "linux") && !self.prepared.has_tunnels;
        let supplies = Supplies::new(&self.client.home.public(), daemon.port(), self.has_short_bundle)?;
        let Planned { mut plan, logins, codex_worktrees } =
            plan::make(&self.client, &mut layout, &self.options, &self.prepared, &supplies)?;
        self.login_files = logins.files();
        logins::tell_of_overriding_keys(&plan.command, &layout, &self.prepared.exports);
        if cfg!(target_os = "macos") {
            let agents = agents::own_agents(&plan.command);
            if let Some(advice) = macos_advice::advice(&agents, &plan.command, &self.prepared.exports) {
                console::tell(advice);
            }
        }
        self.own_keys = own_keys::find(&layout, &self.options.command);
        crate::project_secrets::warn_of_project(&plan.workdir, &plan.hidden);
        self.leave_variables_to_project(&layout)?;
        let worktrees = Worktrees::before_session(&layout);

        let folder = state.begin(&mut plan, &mut state::tell).context("cannot make the session's folder")?;
        logins.swap_keys(&mut plan);
        if let Some(worktrees) = codex_worktrees {
            worktrees.tell_codex(&mut plan);
        }
        let ended = self.run_confined(&plan, &folder, &supplies, watchdog);
        logins.hand_back(&folder);
        folder.finish(&mut state::tell);
        if let Some(worktrees) = worktrees {
            worktrees.tell_of_refusal();
        }
        Ok(ended?.exit_code())
    }

    fn run_confined(
        self,
        plan: &Plan,
        folder: &SessionFolder,
        supplies: &Supplies,
        watchdog: Watchdog,
    ) -> Result<Ended> {
        let mut warden = Command::new(std::env::current_exe()?);
        warden.arg("warden");
        environment::confined(&mut warden, self.prepared.exports.clone(), plan, supplies, &self.with_secrets)?;
        warden.env("TMPDIR", environment::temporary_folder(plan, folder));
        let signals = supervise::catch_signals()?;
        let mut confined = Confined::prepare(warden, plan).map_err(|error| {
            anyhow!(
                "cannot confine the session: {error}. `garita run --unconfined` runs it with all of your rights instead"
            )
        })?;
        drop(watchdog);
        let sockets = Sockets {
            listener: confined.listener.try_clone()?,
            netlink: confined.netlink.take(),
            link: confined.link.take(),
        };
        let mut running = Running::Confined(confined);
        let reviews = Announcer::new(self.client.home.clone(), plan.writable.clone());
        let registration =
            self.register(&mut running, sockets, desktop::of_launcher(plan), Bell::new(plan.writable.clone()))?;
        Ok(Ended { status: running.supervise(signals, &reviews)?, registration })
    }

    fn unconfined(mut self) -> Result<ExitCode> {
        if let Ok(layout) = Layout::anywhere() {
            logins::tell_of_overriding_keys(&self.options.command, &layout, &self.prepared.exports);
            self.own_keys = own_keys::find(&layout, &self.options.command);
            self.leave_variables_to_project(&layout)?;
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        rustix::net::listen(&listener, i32::MAX)?;
        let mut command = self.unconfined_command(&self.prepared.exports, listener.local_addr()?)?;
        let reviews = Announcer::new(self.client.home.clone(), Vec::new());
        reviews.at_launch();
        let signals = supervise::catch_signals()?;
        let mut running = match command.spawn() {
            Ok(child) => Running::Unconfined(child),
            Err(error) => {
                console::tell(format!("cannot run {}: {error}", self.options.command[0].display()));
                return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        let registration =
            self.register(&mut running, Sockets { listener, netlink: None, link: None }, None, Bell::new(Vec::new()))?;
        Ok(Ended { status: running.supervise(signals, &reviews)?, registration }.exit_code())
    }

    fn leave_variables_to_project(&mut self, layout: &Layout) -> Result<()> {
        let Some(project) = layout.project() else { return Ok(()) };
        let repository = repository::around(layout);
        let mut folders = vec![project];
        folders.extend(repository.iter().map(|repository| repository.top.as_path()));
        folders.dedup();
        project_variables::leave_to_files(&mut self.prepared.exports, &folders, |value| {
            let request = Request::Prepare { scope: scope(&self.options), texts: vec![value.into()] };
            Ok(self.control.call::<Prepared>(&request)?.holds_secret.contains(&true))
        })
    }

    fn unconfined_command(&self, exports: &Exports, proxy: SocketAddr) -> Result<Command> {
        let public = self.client.home.public();
        let mut command = Command::new(&self.options.command[0]);
        command.args(&self.options.command[1..]);
        environment::unconfined(&mut command, exports.clone(), proxy, &public, &self.with_secrets)?;
        if exports.has_ssh {
            let folders = [crate::ssh_config::wrappers(&public)?].into_iter().chain(crate::paths::search_path());
            command.env("PATH", std::env::join_paths(folders)?);
        }
        Ok(command)
    }

    /// Makes the session known to the daemon, or else ends it.
    fn register(
        self,
        running: &mut Running,
        sockets: Sockets,
        desktop: Option<Desktop>,
        bell: Bell,
    ) -> Result<Registration> {
        let request = Request::Launch {
            pid: running.pid(),
            name: self.options.command[0].to_string_lossy().into_owned(),
            // The message is JSON, which cannot carry a path that is not text.
            folder: std::env::current_dir().ok().filter(|folder| folder.to_str().is_some()),
            scope: scope(&self.options),
            confined: !self.options.unconfined,
            logins: self.login_files,
            desktop,
            own_keys: self.own_keys,
            has_short_bundle: self.has_short_bundle,
        };
        Registration::start(self.control, self.client, request, sockets, bell).inspect_err(|_| running.kill())
    }
}

/// A session whose process has ended.
struct Ended {
    status: ExitStatus,
    registration: Registration,
}

impl Ended {
    /// It does not return if the process died of a signal, since `run` then dies of it too.
    fn exit_code(self) -> ExitCode {
        if let Some(finished) = self.registration.finish() {
            if let Some(report) = &finished.report {
                crate::commands::report::tell_at_end(report);
            }
            console::tell(format!(
                "to check later that the log is unaltered: garita audit verify --expect {}",
                finished.head
            ));
        }
        supervise::pass_on(self.status)
    }
}
