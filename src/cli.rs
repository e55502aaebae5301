//! The command line, and the help that teaches it.

use std::ffi::OsString;
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{ArgGroup, Args, CommandFactory, Parser, Subcommand};
use garita_audit::Head;
use garita_gate::Lifetime;
use garita_policy::file::Span;
use garita_policy::{Name, Target};

/// Lets a coding agent use credentials without holding them
///
/// The agent gets fake tokens, called placeholders. Garita sees which process sends a request, adds the real secret,
/// and logs the request. If the request needs your approval, Garita first shows it to you on a card. One run of an
/// agent is a session, and an approval that also covers further requests is a grant.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Start here:
  garita drill             rehearse on a throwaway vault
  garita setup             create the vault, and store your tokens and keys
  garita run -- claude     start an agent that can use them, but never sees them

State lives in $GARITA_HOME, by default ~/.local/share/garita."
)]
pub struct Cli {
    /// Take the passphrase from this file's first line instead of asking
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub passphrase_file: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create the vault, and choose which of your tokens and keys to store
    ///
    /// It offers each credential that it finds, and shows any change to a file before making it. You can run it again
    /// at any time.
    Setup,
    /// Store a credential, and say which hosts may get it
    ///
    /// The secret comes from a hidden prompt, or from standard input.
    #[command(after_help = "\
Examples:
  garita add github                                  a preset; `garita presets` lists them
  garita add deploy --host api.example.com --env TOKEN
  garita add search --host api.example.com --inject header:X-Api-Key --approve session
  garita add staging --ssh deploy@staging.example < ~/.ssh/id_ed25519
  garita add backups --ssh me@backups.example:2222 --generate")]
    Add(Add),
    /// Start an agent, or any other program, in a sandbox where it can use your credentials
    ///
    /// The program can write in this folder. It cannot see your keys or your other projects, and it reaches the
    /// network only through Garita. Giving the passphrase approves the session. Otherwise a card asks you when the
    /// program first uses a credential.
    #[command(after_help = "\
Examples:
  garita run -- claude
  garita run --with github --read ~/src/library -- codex
  garita run -- bash")]
    Run(Run),
    /// Lend credentials to a container or another machine, and keep the secrets and the cards here
    ///
    /// It runs `garita relay` through the command that you give, and stays in the foreground. On that machine, use
    /// `garita run` as usual.
    #[command(after_help = "\
Examples:
  garita attach --with github --with claude -- ssh devbox
  garita attach --with github -- docker exec -i box
  garita attach --with github -- kubectl exec -i my-pod --")]
    Attach(Attach),
    /// Stand in for the daemon on an attached machine. `garita attach` runs this
    #[command(hide = true)]
    Relay,
    /// Answer cards in this terminal as they come, each with one key
    Watch,
    /// List the cards that wait for an answer
    Pending(Format),
    /// Show a card and approve it: once, for a while, or always
    Approve(Approve),
    /// List the grants, which are the approvals that cover further requests
    Grants(Format),
    /// Deny a card. The same request is then refused for 5 minutes
    Deny {
        /// The card's id, as `garita pending` shows it
        id: String,
    },
    /// Show a session's changes to git hooks, editor tasks and the like, and keep or undo them
    Review(ReviewOptions),
    /// Say what each session did: what it wrote and where, what was refused, and which hosts it read
    Report(ReportOptions),
    /// List the running sessions
    Sessions(Format),
    /// End a grant, or take a session's access away permanently. Its open transfers are cut off
    #[command(group(ArgGroup::new("which").required(true)))]
    Revoke {
        /// The id of a grant or a session, as `garita grants` or `garita sessions` shows it
        #[arg(group = "which")]
        id: Option<String>,
        /// Revoke every session
        #[arg(long, group = "which")]
        all: bool,
    },
    /// List the stored credentials, without their secrets
    List(Format),
    /// Remove a credential and its secret
    Remove { name: Name },
    /// Set or rotate a secret
    #[command(subcommand)]
    Secret(SecretCommand),
    /// List the presets, which are the services that `garita add` knows by name
    Presets,
    /// See, test and change what is allowed
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Read and verify the log
    #[command(subcommand)]
    Audit(AuditCommand),
    /// Print the exports that let this shell use Garita, without a sandbox
    #[command(after_help = "Use it as: eval \"$(garita env)\"")]
    Env,
    /// Run an MCP server that offers your credentials as tools. The agent starts this
    #[command(after_help = "\
To add it:
  claude mcp add --scope user garita -- garita mcp
  codex mcp add garita -- garita mcp
  gemini mcp add --scope user garita garita mcp")]
    Mcp,
    /// Trust the SSH host keys in a known_hosts file
    #[command(group(ArgGroup::new("what").required(true).multiple(true)))]
    SshTrust {
        #[arg(group = "what")]
        file: Option<PathBuf>,
        /// First forget the keys of HOST or HOST:PORT, for instance because it has a new one
        #[arg(long, group = "what", value_name = "HOST")]
        forget: Option<String>,
    },
    /// Print ssh settings that route ssh through Garita, only in shells that ran `garita env`
    #[command(
        after_help = "Save them as ~/.ssh/garita, and put `Include garita` at the top of ~/.ssh/config.\n`garita run` needs none of this."
    )]
    SshConfig,
    /// Connect ssh to Garita. ssh runs this as its ProxyCommand
    SshProxy {
        host: String,
        port: u16,
        /// The host's name as it was given to ssh. Garita follows that name's ProxyJump setting
        #[arg(long)]
        alias: Option<String>,
    },
    /// Open the admin page: cards, sessions, the log, credentials and policy
    Admin,
    /// List the credentials that an agent could read today, without their values
    Scan(Format),
    /// Move a file's credentials into the vault, and leave placeholders in their place
    Import {
        /// Import the tokens that Garita recognises without asking, and leave the rest in the file
        #[arg(long)]
        yes: bool,
        /// A .env file, a shell profile, ~/.aws/credentials, ~/.npmrc, an MCP settings file or the like
        file: PathBuf,
    },
    /// Check the set-up, and say how to fix what is wrong
    Doctor {
        /// Print the AppArmor profile that Garita's sandbox needs on Ubuntu 24.04 and later
        #[arg(long)]
        apparmor_profile: bool,
    },
    /// Free disk space by deleting what ended sessions left outside their projects and added to caches
    Clean,
    /// Write the vault and the log to one file, encrypted with the passphrase
    Backup { file: PathBuf },
    /// Restore a backup. The present vault is moved aside, and a log that continues the backup's is kept
    Restore { file: PathBuf },
    /// Rehearse approving, denying and revoking, on a throwaway vault and local servers
    Drill {
        /// Answer the cards without asking. This is the default with no terminal
        #[arg(long)]
        auto: bool,
    },
    /// Create the vault. Other commands offer to, when there is none
    Init,
    /// Open the vault. Running agents carry on once you approve their sessions again
    Unlock,
    /// Close the vault. This ends every transfer and approval, and refuses requests until you unlock
    Lock,
    /// Change the passphrase
    Passwd {
        /// Take the new passphrase from this file's first line instead of asking
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
    },
    /// Say whether the daemon is stopped, locked or unlocked, and where it listens
    Status(Format),
    /// Run the daemon in the foreground. Other commands start it when they need it
    Serve(Serve),
    /// Stop the daemon
    Stop,
    /// Print completions for a shell
    #[command(after_help = "For bash: garita completions bash > ~/.local/share/bash-completion/completions/garita")]
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Warden { descriptor: i32 },
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    #[command(hide = true)]
    DrillAgent,
    /// A confined session's `xdg-open`, `xclip`, `wl-paste` and `codex` run this.
    #[command(hide = true, disable_help_flag = true)]
    DesktopProgram {
        stand_in: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Codex's display in a confined session.
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    WaylandClipboard,
    /// Git runs this as its `gpg.ssh.program`.
    #[command(hide = true, short_flag = 'Y')]
    SshKeygen {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    #[cfg(target_os = "macos")]
    #[command(hide = true)]
    Notification { title: String, body: String },
}

#[derive(Args)]
pub struct Approve {
    /// The card's id, as `garita pending` shows it. For several cards, the passphrase is asked for once
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
    /// Also allow requests of the same kind, for a time such as 15m, or until the session ends if you give `session`
    #[arg(long = "for", value_name = "DURATION")]
    pub lifetime: Option<Lifetime>,
    /// Also allow the credential's other writes, or every command for the SSH account, for 15m unless --for is given
    #[arg(long)]
    pub all: bool,
    /// Write a rule into the policy, so that no session is asked about this kind of request again
    #[arg(long, conflicts_with_all = ["lifetime", "all"])]
    pub always: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ReportOptions {
    /// Show only this session, in full
    pub session: Option<String>,
    /// How far to look back, as in 90m or 7d [default: 24h, or all of SESSION]
    #[arg(long, value_name = "DURATION")]
    pub since: Option<Span>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ActivityOptions {
    /// Show only recent requests, going back as far as 90m or 7d, for instance
    #[arg(long, value_name = "DURATION")]
    pub since: Option<Span>,
    /// Show only the requests of this session. `garita report` shows the ids
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Show only requests with this credential
    #[arg(long, value_name = "NAME")]
    pub credential: Option<String>,
    /// Show only requests to exactly this host, given as HOST or HOST:PORT
    #[arg(long, value_parser = |host: &str| Target::parse(host, 0).map(|_| host.to_owned()))]
    pub host: Option<String>,
    /// Show only writes, whether they were sent or refused
    #[arg(long)]
    pub writes: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ReviewOptions {
    /// Accept these changes as they were shown, so that they also apply outside sessions
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with_all = ["put_back", "json"])]
    pub keep: Vec<PathBuf>,
    /// Undo these changes. Garita saves a copy of each
    #[arg(long, value_name = "PATH", num_args = 1.., conflicts_with = "json")]
    pub put_back: Vec<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Add {
    /// A preset's name, or one of your own
    pub name: Name,
    /// A host that may get the secret, as HOST or HOST:PORT; `*` stands for one part of the name
    #[arg(long)]
    pub host: Vec<String>,
    /// Where the secret goes in a request: bearer (default), basic:USER, header:NAME, query:NAME, path or aws
    #[arg(long, value_name = "PLACE")]
    pub inject: Option<String>,
    /// The variable in which a session finds the placeholder [default: NAME_TOKEN, or DATABASE_URL for a database]
    #[arg(long, value_name = "VAR")]
    pub env: Option<String>,
    /// When to ask you: `writes` before each write (the default), `call` before every use, or `session` once a session
    #[arg(long, value_name = "MODE")]
    pub approve: Option<String>,
    /// The preset to use, if NAME is not the preset's name
    #[arg(long, value_name = "PRESET")]
    pub service: Option<String>,
    /// An SSH account that the key logs in to, as USER@HOST or USER@HOST:PORT
    #[arg(long, value_name = "USER@HOST")]
    pub ssh: Vec<String>,
    /// Store an SSH key that signs git commits and tags, and nothing else
    #[arg(long)]
    pub sign: bool,
    /// A database that the password logs in to, as postgres://USER@HOST:PORT/DATABASE
    #[arg(long, value_name = "URL")]
    pub postgres: Vec<String>,
    #[command(flatten)]
    pub key: KeyOptions,
}

#[derive(Args)]
pub struct KeyOptions {
    /// For SSH: make a new Ed25519 key, and print its public half
    #[arg(long)]
    pub generate: bool,
    /// For SSH: take the key's own passphrase from this file's first line instead of asking
    #[arg(long, value_name = "FILE")]
    pub key_passphrase_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Run {
    /// Give the session only this credential. Repeat the option for more
    #[arg(long, value_name = "NAME")]
    pub with: Vec<Name>,
    /// Also let the program read this folder
    #[arg(long, value_name = "DIR", conflicts_with = "unconfined")]
    pub read: Vec<PathBuf>,
    /// Also let the program write in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "unconfined")]
    pub write: Vec<PathBuf>,
    /// Run the program without a sandbox. It can then read your files and bypass Garita
    #[arg(long)]
    pub unconfined: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Attach {
    /// Lend this credential, or this agent's login (claude, codex or gemini). Repeat the option for more
    #[arg(long, required = true, value_name = "NAME")]
    pub with: Vec<String>,
    /// A command that runs a program on that machine and passes its input and output through, such as `ssh HOST`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Serve {
    /// The proxy's loopback address; port 0 picks one [default: 127.0.0.1:7467]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// The admin page's loopback address [default: 127.0.0.1:7468]
    #[arg(long, value_name = "ADDR")]
    pub admin_listen: Option<SocketAddr>,
    /// Leave the terminal's session, as when another command starts it
    #[arg(long, hide = true)]
    pub detach: bool,
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Set a credential's secret, from a hidden prompt or standard input. For SSH, a private key
    Set {
        name: Name,
        #[command(flatten)]
        key: KeyOptions,
    },
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Show how a file differs from the policy in the vault, and then store it there. Until then it has no effect
    Apply {
        /// Do not ask for confirmation
        #[arg(long)]
        yes: bool,
        file: PathBuf,
    },
    /// Print the policy that is stored in the vault
    Show,
    /// Change the stored policy in $EDITOR
    Edit,
    /// Check a policy file for mistakes, without applying it
    Check { file: PathBuf },
    /// Say what would happen to a request, with each credential and with none
    #[command(after_help = "Example: garita policy explain DELETE https://api.github.com/repos/me/app")]
    Explain { method: String, url: String },
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// List each request and command with its result, oldest first
    Activity(ActivityOptions),
    /// List sessions, cards and decisions, oldest first
    Sessions(Format),
    /// Check that the log is whole, and exit with 1 if it is not. This needs no passphrase and no daemon
    Verify {
        /// A copy of the log's folder to check, instead of the live one
        dir: Option<PathBuf>,
        /// What `garita audit head` printed earlier. Without it, Garita cannot tell if the log's end was cut off
        #[arg(long, value_name = "HEAD")]
        expect: Option<Head>,
    },
    /// Print the log's length and last hash. Keep them elsewhere, for a later `verify --expect`
    Head,
}

pub fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // clap_complete panics if it cannot write, as to a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "garita", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(())
}

pub fn man_pages(folder: PathBuf) -> anyhow::Result<()> {
    clap_mangen::generate_to(Cli::command(), folder)?;
    Ok(())
}
