//! What a card shows of a channel, and what its approval is bound to.

use std::time::Duration;

use garita_gate::{ApprovalDetails, Unseen};
use garita_policy::{CommandRule, RequestKind, text};
use russh::{ChannelMsg, ChannelReadHalf};
use sha2::{Digest, Sha256};

use crate::connection::ClientConnection;
use crate::request::{GitCommand, SessionRequest};

/// Input that ends this soon, and is this short, is shown on the card and bound to it. On a busy machine a
/// client can take a few hundred milliseconds to send it, and no grant covers it if it comes too late.
const INPUT_WAIT: Duration = Duration::from_millis(500);
const SHOWN_INPUT_BYTES: usize = 64 << 10;

/// For a command, a shell or a subsystem. It reads the input that comes at once into `request`.
pub(crate) async fn for_session(request: &mut SessionRequest, channel: &mut ChannelReadHalf) -> ApprovalDetails {
    request.read_input(channel, SHOWN_INPUT_BYTES, INPUT_WAIT).await;
    request.input_needs_approval = request.has_idle_input();
    with_input_so_far(request)
}

/// For input that comes late to a command which was permitted with none.
pub(crate) fn for_late_input(command: &str) -> ApprovalDetails {
    let line =
        "OPEN-ENDED: this command was allowed with no input. It is running, and input has come that is not shown.";
    ApprovalDetails {
        title: Some(format!("send input to {command}")),
        unseen: Some(Unseen::OpenEnded),
        ..details(format!("input for {command}"), vec![line.into()])
    }
}

pub(crate) fn for_forward(description: &str) -> ApprovalDetails {
    let lines = vec!["OPEN-ENDED: whatever goes through it is not shown.".into()];
    ApprovalDetails {
        title: Some(opening(description)),
        unseen: Some(Unseen::OpenEnded),
        ..details(description, lines)
    }
}

/// `commands` name each commit by its hash, so the approval covers the pack's content too.
pub(crate) fn for_push(command: &str, commands: &[u8], lines: Vec<String>, summary: String) -> ApprovalDetails {
    ApprovalDetails { summary: Some(summary), ..details([command.as_bytes(), commands].concat(), lines) }
}

pub(crate) fn for_host_key(known_hosts_line: &str) -> ApprovalDetails {
    details(known_hosts_line, vec!["This host is new. Approve only if that is its fingerprint.".into()])
}

/// Binds the approval to this account and to this way to the host, too.
pub(crate) fn bind_to(connection: &ClientConnection, mut details: ApprovalDetails) -> ApprovalDetails {
    let jump_hosts = connection.jump_hosts();
    let login = format!("{:?}", (&connection.user, &jump_hosts));
    details.digest = Sha256::new().chain_update(details.digest).chain_update(login).finalize().into();
    if let Some(kind) = &mut details.kind {
        kind.account = Some(format!("{}@{}", connection.user, connection.target.ssh_authority()));
    }
    if let Some(jump_hosts) = jump_hosts {
        details.lines.push(format!("Through {jump_hosts}."));
    }
    details
}

fn with_input_so_far(request: &mut SessionRequest) -> ApprovalDetails {
    let is_all_input = request.input_has_ended || request.input_needs_approval;
    let whole_input = if is_all_input { String::from_utf8(request.input.concat()).ok() } else { None };
    let shown_input = whole_input.as_ref().filter(|input| !input.is_empty());
    let mut lines = describe_input(request, whole_input.as_deref());
    if request.has_terminal {
        lines.push("With a terminal.".into());
    }
    if !request.environment.is_empty() {
        let variables: Vec<String> =
            request.environment.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        lines.push(format!("Environment: {}", variables.join(" ")));
    }

    let mut modes = Vec::new();
    for message in &mut request.messages {
        if let ChannelMsg::RequestPty { terminal_modes, .. } = message {
            // Modes can make any character erase what came before, and then the input is not what the card shows.
            if shown_input.is_some() {
                terminal_modes.clear();
            }
            modes.push(terminal_modes.clone());
        }
    }
    let body_sha256 = shown_input.map(|input| Sha256::digest(input).into());
    let covered = format!("{:?}", (&request.command, request.is_exec, &request.environment, modes, &whole_input));
    let is_open_ended = whole_input.is_none() && request.git_command().is_none();
    ApprovalDetails {
        body_sha256,
        title: Some(title_of(request)),
        kind: kind_of(request, &covered, shown_input.is_some()),
        unseen: is_open_ended.then_some(Unseen::OpenEnded),
        ..details(&covered, lines)
    }
}

fn title_of(request: &SessionRequest) -> String {
    match request.git_command() {
        Some(GitCommand::Fetch) => "git fetch".into(),
        _ if request.is_exec => format!("run {}", request.command),
        _ => opening(&request.command),
    }
}

/// `description` is in brackets, as in `[a shell]`.
fn opening(description: &str) -> String {
    format!("open {}", description.trim_matches(['[', ']']))
}

/// The same command, with the same input and variables, since either can decide what it does.
fn kind_of(request: &SessionRequest, covered: &str, has_input: bool) -> Option<RequestKind> {
    // A push that is not spelled as git spells it is never read, so it could be forced.
    if request.command.contains("receive-pack") {
        return None;
    }
    let input = if has_input { " with this input" } else { "" };
    let rule = CommandRule::text_for(&request.command).filter(|_| request.is_plain_command() && !has_input);
    Some(RequestKind {
        key: covered.into(),
        rule,
        ..RequestKind::new(format!("the command `{}`{input}", request.command))
    })
}

fn describe_input(request: &SessionRequest, whole_input: Option<&str>) -> Vec<String> {
    match (request.git_command(), whole_input) {
        (Some(GitCommand::Fetch), _) => vec!["A git fetch. Under `approve: writes` it would need no card.".into()],
        (Some(GitCommand::Push { .. }), _) => vec!["The start of a git push, which only lists the refs.".into()],
        (None, Some("")) if request.input_needs_approval => vec!["If input comes later, you are asked again.".into()],
        (None, Some("")) => Vec::new(),
        (None, Some(input)) => {
            let mut lines = vec!["With this input:".into()];
            lines.extend(text::quoted_lines(input));
            lines
        }
        (None, None) => vec!["OPEN-ENDED: whatever it goes on to send as input is not shown.".into()],
    }
}

/// `covered` is everything that the approval covers, beside the account and the host.
fn details(covered: impl AsRef<[u8]>, lines: Vec<String>) -> ApprovalDetails {
    ApprovalDetails { digest: Sha256::digest(covered).into(), lines, ..ApprovalDetails::default() }
}

#[cfg(test)]
mod tests {
    use russh::Pty;

    use super::*;

    fn with_kill_character(kill: u8, input_has_ended: bool) -> SessionRequest {
        let terminal = ChannelMsg::RequestPty {
            want_reply: false,
            term: "xterm".into(),
            col_width: 0,
            row_height: 0,
            pix_width: 0,
            pix_height: 0,
            terminal_modes: vec![(Pty::VKILL, kill.into())],
        };
        let input = vec!["# a %rm b\n".into()];
        SessionRequest { messages: vec![terminal], input, input_has_ended, ..SessionRequest::default() }
    }

    #[test]
    fn terminal_modes_cannot_rewrite_the_input_that_a_card_shows() {
        let mut request = with_kill_character(b'%', true);
        assert!(with_input_so_far(&mut request).lines.contains(&"│ # a %rm b".into()));
        let ChannelMsg::RequestPty { terminal_modes, .. } = &request.messages[0] else { panic!("it is kept") };
        assert!(terminal_modes.is_empty());
    }

    #[test]
    fn an_open_ended_approval_is_bound_to_the_modes() {
        let digest = |kill| with_input_so_far(&mut with_kill_character(kill, false)).digest;
        assert_ne!(digest(b'%'), digest(21));
    }
}
