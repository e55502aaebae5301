//! Reads what a client wants started on a session channel.

use std::time::Duration;

use bytes::Bytes;
use garita_policy::{Code, Refusal, SshPurpose};
use russh::{ChannelMsg, ChannelReadHalf};

/// The limit of a request's head, as over HTTP.
const MAX_BYTES: usize = 256 << 10;
/// What each kept message counts beside its text, so that their number has a bound too.
const MESSAGE_BYTES: usize = 256;
const SHELL: &str = "[a shell]";

/// Everything that a client says on a session channel, up to and including the command.
#[derive(Default)]
pub(crate) struct SessionRequest {
    /// As they came, to be sent on unchanged.
    pub messages: Vec<ChannelMsg>,
    /// The command, or in brackets the shell or subsystem. A forward has none.
    pub command: String,
    pub is_exec: bool,
    pub has_terminal: bool,
    pub environment: Vec<(String, String)>,
    /// What was read before the host was ready.
    pub input: Vec<Bytes>,
    pub input_has_ended: bool,
    /// A rule, a card or a grant has let the command start with no input, so any must come to the gate first.
    pub input_needs_approval: bool,
}

#[derive(PartialEq)]
pub(crate) enum GitCommand<'a> {
    Fetch,
    Push { repository: &'a str },
}

impl SessionRequest {
    /// `None` where the client leaves first.
    pub async fn read(channel: &mut ChannelReadHalf) -> Result<Option<Self>, Refusal> {
        let mut request = Self::default();
        let mut bytes = 0;
        while request.command.is_empty() {
            let Some(message) = channel.wait().await else { return Ok(None) };
            bytes += request.add(message)?;
            if bytes > MAX_BYTES {
                return Err(Code::TooLarge.because("The command and its environment exceed 256 KiB."));
            }
        }
        Ok(Some(request))
    }

    pub fn purpose(&self) -> SshPurpose {
        match self.git_command() {
            Some(GitCommand::Fetch) => SshPurpose::Read,
            // The push comes to the gate a second time, once it has said what it changes.
            Some(GitCommand::Push { .. }) => SshPurpose::Preparation,
            None if self.is_plain_command() && !self.has_input() => SshPurpose::Command,
            None => SshPurpose::Write,
        }
    }

    /// A fetch or a push. It must be exactly as git spells it, with nothing that a
    /// shell would act on.
    pub fn git_command(&self) -> Option<GitCommand<'_>> {
        let (program, quoted) = self.command.split_once(' ')?;
        let repository = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
        if !self.is_plain_command() || !is_plain(repository) || repository.starts_with('-') {
            return None;
        }
        match program {
            "git-upload-pack" => Some(GitCommand::Fetch),
            "git-receive-pack" => Some(GitCommand::Push { repository }),
            _ => None,
        }
    }

    pub fn is_plain_command(&self) -> bool {
        self.is_exec && self.has_plain_setting()
    }

    pub fn is_plain_shell(&self) -> bool {
        !self.is_exec && self.command == SHELL && self.has_plain_setting()
    }

    /// A variable can change what a command runs, and a terminal gives it a pager, from which a shell can be started.
    fn has_plain_setting(&self) -> bool {
        !self.has_terminal && self.environment.iter().all(|(name, value)| is_usual_variable(name, value))
    }

    pub fn has_input(&self) -> bool {
        self.input.iter().any(|data| !data.is_empty())
    }

    /// Whether a plain command's input is open, and there is no sign that any will come. So it is at a terminal.
    pub fn has_idle_input(&self) -> bool {
        self.purpose() == SshPurpose::Command && !self.input_has_ended && !self.server_speaks_first()
    }

    /// The clients of these programs send input as soon as they are greeted.
    fn server_speaks_first(&self) -> bool {
        let mut words = self.command.split(' ');
        let is_upload = words.next() == Some("scp") && words.any(|word| word == "-t");
        is_upload || ["receive-pack", "upload-pack", "git-lfs-transfer"].iter().any(|name| self.command.contains(name))
    }

    /// Reads input until it ends, `limit` bytes are passed, or `wait` is over.
    pub async fn read_input(&mut self, channel: &mut ChannelReadHalf, limit: usize, wait: Duration) {
        let read = async {
            let mut bytes: usize = self.input.iter().map(Bytes::len).sum();
            while !self.input_has_ended && bytes <= limit {
                let Some(message) = channel.wait().await else { break };
                bytes += self.add_input(message);
            }
        };
        let _ = tokio::time::timeout(wait, read).await;
    }

    /// Keeps input and its end, and drops any other message. Gives how many bytes that counts for.
    fn add_input(&mut self, message: ChannelMsg) -> usize {
        match message {
            // Nothing may follow the end of what a card has shown as the whole input.
            ChannelMsg::Data { data } if !self.input_has_ended => self.input.push_mut(data).len() + 1,
            ChannelMsg::Eof => {
                self.input_has_ended = true;
                1
            }
            _ => 1,
        }
    }

    /// Gives how many bytes the message counts for.
    fn add(&mut self, message: ChannelMsg) -> Result<usize, Refusal> {
        let text_bytes = match &message {
            ChannelMsg::RequestPty { term, .. } => {
                self.has_terminal = true;
                self.add_variable("TERM", term)
            }
            ChannelMsg::SetEnv { variable_name, variable_value, .. } => {
                self.add_variable(variable_name, variable_value)
            }
            ChannelMsg::RequestShell { .. } => self.set_command(SHELL.into()),
            ChannelMsg::RequestSubsystem { name, .. } => self.set_command(format!("[the subsystem {name}]")),
            ChannelMsg::Exec { command, .. } => {
                self.is_exec = true;
                self.set_command(as_text(command)?)
            }
            ChannelMsg::WindowChange { .. } => 0,
            _ => return Ok(self.add_input(message)),
        };
        self.messages.push(message);
        Ok(MESSAGE_BYTES + text_bytes)
    }

    fn add_variable(&mut self, name: &str, value: &str) -> usize {
        self.environment.push((name.into(), value.into()));
        name.len() + value.len()
    }

    fn set_command(&mut self, command: String) -> usize {
        self.command = command;
        self.command.len()
    }
}

fn as_text(command: &[u8]) -> Result<String, Refusal> {
    match str::from_utf8(command) {
        Ok(text) if !text.is_empty() && !text.contains('\0') => Ok(text.into()),
        _ => Err(Code::BadRequest.because("The command is empty or not text, so no card could show it.")),
    }
}

fn is_usual_variable(name: &str, value: &str) -> bool {
    let is_locale = name == "LANG" || name == "LANGUAGE" || name.starts_with("LC_");
    (name == "GIT_PROTOCOL" || is_locale) && is_plain(value) && !value.contains('/')
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-~@+=".contains(&byte))
}
