//! Spares curl the public roots in a session that has tunnels, and so needs the whole bundle.
//!
//! curl parses all of its bundle at every start, which takes four times as long as the rest of a call. Debian and its
//! descendants build curl to search the system's folder of roots too, where it reads only the root that it needs.

use std::io;
use std::path::{Path, PathBuf};

use super::supplies::Supplies;
use crate::{exports, public};

const SYSTEM_CURL: &str = "/usr/bin/curl";
/// In the public folder.
const STAND_IN: &str = "curl";

/// Puts a script just ahead of the system's curl in `search`. Any other curl keeps the whole bundle, since it may not
/// search that folder.
pub fn add_stand_in(search: &mut Vec<PathBuf>, supplies: &Supplies) -> io::Result<()> {
    if !Path::new("/etc/debian_version").exists() {
        return Ok(());
    }
    let has_system_curl = |folder: &PathBuf| folder == Path::new("/usr/bin") || folder == Path::new("/bin");
    let Some(position) = search.iter().position(has_system_curl).filter(|_| Path::new(SYSTEM_CURL).exists()) else {
        return Ok(());
    };
    let [whole, short] = [exports::BUNDLE, public::SHORT_BUNDLE].map(|name| supplies.public.join(name));
    let script = format!(
        "#!/bin/sh\n[ \"${{CURL_CA_BUNDLE-}}\" != {} ] || CURL_CA_BUNDLE={}\nexec {SYSTEM_CURL} \"$@\"\n",
        whole.display(),
        short.display()
    );
    public::put(&supplies.public_outside.join(STAND_IN).join("curl"), script.as_bytes(), 0o755)?;
    search.insert(position, supplies.public.join(STAND_IN));
    Ok(())
}
