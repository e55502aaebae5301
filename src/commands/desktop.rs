//! What runs when a confined session starts `xdg-open`, `xclip`, `wl-paste` or `codex`.

use std::io::{self, IsTerminal, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use crate::paths::find_program;
use crate::proxy_client::ProxyClient;

/// `stand_in` is the script that the session has started, which is named after the program.
pub fn run_in_place_of(stand_in: &Path, arguments: &[String]) -> Result<()> {
    let name = stand_in.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    // The person's display is never named inside, so this one is the session's own, such as that of `xvfb-run`.
    let is_set = |variable: &&str| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let has_own_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(is_set);
    if name == "codex" {
        return start_codex(stand_in, arguments, !has_own_display && io::stdin().is_terminal());
    }
    if name != "xdg-open"
        && has_own_display
        && let Some(real) = find_program(Path::new(name), &[stand_in.with_file_name("")])
    {
        return Err(Command::new(real).args(arguments).exec().into());
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let proxy = ProxyClient::find()?;
    let media_type = match (name, arguments) {
        ("xdg-open", [link]) => {
            return runtime.block_on(proxy.open_link(link)).with_context(|| format!("{link} was not opened"));
        }
        ("xdg-open", _) => bail!("give one http or https link"),
        ("xclip", _) => xclip_type(arguments)?,
        _ => wl_paste_type(arguments)?,
    };
    let content = runtime.block_on(proxy.read_clipboard(media_type))?;
    Ok(io::stdout().write_all(&content)?)
}

fn start_codex(stand_in: &Path, arguments: &[String], may_paste: bool) -> Result<()> {
    // A version manager's shim searches PATH again, and must not come back here.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| Some(folder.as_path()) != stand_in.parent());
    let mut codex = Command::new("codex");
    codex.env("PATH", std::env::join_paths(others)?);
    if may_paste {
        lend_clipboard(&mut codex)?;
    }
    Err(codex.args(arguments).exec()).context("cannot start codex")
}

/// The commands that Codex runs must not get this display, since they would try to open windows on it.
fn lend_clipboard(codex: &mut Command) -> io::Result<()> {
    let socket = tempfile::Builder::new().prefix("clipboard-").tempdir_in("/tmp")?.keep().join("display");
    let mut server = Command::new(std::env::current_exe()?);
    server.arg("wayland-clipboard").stdin(OwnedFd::from(UnixListener::bind(&socket)?));
    // In a group of its own, it outlives a Ctrl-C that Codex survives.
    server.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    codex.env("WAYLAND_DISPLAY", socket).args(["--config", r#"shell_environment_policy.set.WAYLAND_DISPLAY="""#]);
    Ok(())
}

const ONLY_IMAGES: &str = "a confined session can read images from the clipboard, and do nothing else with it";

/// The type of image that is asked for, or `None` for the list of types. xclip takes any beginning of an option's name.
fn xclip_type(arguments: &[String]) -> Result<Option<&str>> {
    let is = |argument: &str, option: &str| argument.len() >= 2 && option.starts_with(argument);
    let value = |option| arguments.iter().skip_while(|argument| !is(argument, option)).nth(1).map(String::as_str);
    let reads = arguments.iter().any(|argument| is(argument, "-out"));
    let is_clipboard = value("-selection").is_some_and(|selection| selection.starts_with('c'));
    match value("-target").filter(|_| reads && is_clipboard) {
        Some("TARGETS") => Ok(None),
        Some(media_type) if media_type.starts_with("image/") => Ok(Some(media_type)),
        _ => bail!(ONLY_IMAGES),
    }
}

fn wl_paste_type(arguments: &[String]) -> Result<Option<&str>> {
    let words: Vec<&str> = arguments.iter().flat_map(|argument| argument.splitn(2, '=')).collect();
    let has = |options: [&str; 2]| words.iter().position(|word| options.contains(word));
    if has(["-p", "--primary"]).is_some() {
        bail!(ONLY_IMAGES);
    }
    if has(["-l", "--list-types"]).is_some() {
        return Ok(None);
    }
    match has(["-t", "--type"]).and_then(|index| words.get(index + 1)) {
        Some(&"image") => Ok(Some("image/png")),
        Some(media_type) if media_type.starts_with("image/") => Ok(Some(media_type)),
        _ => bail!(ONLY_IMAGES),
    }
}
