//! What runs when a confined session starts `xdg-open`, `xclip` or `wl-paste`.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::paths::find_program;
use crate::proxy_client::ProxyClient;

/// `stand_in` is the script that the session has started, which is named after the program.
pub fn run_in_place_of(stand_in: &Path, arguments: &[String]) -> Result<()> {
    let name = stand_in.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    // The person's display is never named inside, so this one is the session's own, such as that of `xvfb-run`.
    let has_own_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|variable| std::env::var_os(variable).is_some());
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
