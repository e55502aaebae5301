//! The system's files that a session sees with other content, so that clients work which read no variable.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use garita_sandbox::{Plan, Substitute};

use super::layout::Layout;
use super::supplies::Supplies;
use crate::paths::{find_program, is_within};
use crate::{exports, public};

/// It has no search domains: every name resolves, so a search would end at the first, wrong, name.
const RESOLVER_SETTINGS: &str = "nameserver 127.0.0.1\n";
/// On some systems OpenSSL reads no bundle by default, and only this folder.
const ROOTS_FOLDER: &str = "/etc/ssl/certs";
/// Where Chromium looks first for its NSS database, in the home folder.
const NSS_FOLDER: &str = ".pki/nssdb";
/// The trust stores that the JDKs of Debian, Fedora, SUSE and Arch share.
const SHARED_JAVA_STORES: [&str; 4] = [
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/ca-trust/extracted/java/cacerts",
    "/var/lib/ca-certificates/java-cacerts",
    "/etc/ca-certificates/extracted/java-cacerts.jks",
];
/// Folders with a JDK in each entry. The relative ones are in the home folder.
const JDK_FOLDERS: [&str; 7] = [
    "/usr/lib/jvm",
    "/opt/java",
    ".sdkman/candidates/java",
    ".jdks",
    ".gradle/jdks",
    ".asdf/installs/java",
    ".local/share/mise/installs/java",
];

/// `public` is the public folder, as it is outside.
pub fn add(plan: &mut Plan, layout: &Layout, public: &Path, supplies: &Supplies) -> io::Result<()> {
    let mut substitute = |path: PathBuf, name: &str| {
        if !is_within(&path, &plan.hidden) && !is_within(&path, &plan.writable) {
            plan.substitutes.push(Substitute { path, with: supplies.public.join(name) });
        }
    };
    public::put(&public.join("resolv.conf"), RESOLVER_SETTINGS.as_bytes(), 0o644)?;
    substitute("/etc/resolv.conf".into(), "resolv.conf");

    if let Some(hosts) = fs::read("/etc/hosts").ok().and_then(|hosts| without_other_machines(&hosts)) {
        public::put(&public.join("hosts"), hosts.as_bytes(), 0o644)?;
        substitute("/etc/hosts".into(), "hosts");
    }
    for store in java_stores(layout) {
        substitute(store, exports::JAVA_STORE);
    }
    if let Ok(roots) = fs::canonicalize(ROOTS_FOLDER)
        && !is_within(&roots, &plan.hidden)
        && !plan.writable.iter().any(|writable| roots.starts_with(writable) || writable.starts_with(&roots))
    {
        plan.extended.push((roots, fs::canonicalize(public)?.join(exports::HASHED_ROOTS)));
    }
    // The person's own database is hidden, since it can hold private keys.
    plan.home.seeded.push((layout.home.join(NSS_FOLDER), public.join(exports::NSS_STORE)));
    Ok(())
}

/// The hosts file without the entries for other machines, if it has any. A client that dialled their real address
/// would arrive at the gate with no name.
fn without_other_machines(hosts: &[u8]) -> Option<String> {
    let is_elsewhere = |line: &str| {
        let address = line.split_whitespace().next().and_then(|word| word.parse::<IpAddr>().ok());
        address.is_some_and(|address| !address.is_loopback() && !address.is_unspecified())
    };
    let hosts = String::from_utf8_lossy(hosts);
    if !hosts.lines().any(is_elsewhere) {
        return None;
    }
    Some(hosts.split_inclusive('\n').filter(|line| !is_elsewhere(line)).collect())
}

fn java_stores(layout: &Layout) -> BTreeSet<PathBuf> {
    let mut jdks = Vec::from_iter(std::env::var_os("JAVA_HOME").map(PathBuf::from));
    if let Some(java) = find_program("java".as_ref(), &[]).and_then(|java| fs::canonicalize(java).ok()) {
        jdks.extend(java.ancestors().nth(2).map(PathBuf::from));
    }
    for folder in JDK_FOLDERS.map(|folder| layout.home.join(folder)) {
        if !is_within(&folder, &layout.stalled) {
            jdks.extend(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    let mut stores = Vec::from(SHARED_JAVA_STORES.map(PathBuf::from));
    for jdk in jdks {
        stores.push(jdk.join("lib/security/cacerts"));
        stores.push(jdk.join("jre/lib/security/cacerts"));
    }
    // Asking first costs one system call, and most of them do not exist.
    stores.iter().filter(|store| store.is_file()).filter_map(|store| fs::canonicalize(store).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_machines_leave_the_hosts_file() {
        let own = "# comment\r\n127.0.1.1\tlaptop\n::1 localhost\n0.0.0.0 ads.example\n";
        assert_eq!(without_other_machines(own.as_bytes()), None);
        assert_eq!(without_other_machines(format!(" 10.0.0.5 git.example\n{own}").as_bytes()).unwrap(), own);
    }
}
