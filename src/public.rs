//! Writes what clients read: the trust bundle in each of its forms, and the presets' files. None of it is secret.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use garita_admin::protocol::Exports;
use garita_certs::Authority;
use garita_gate::Snapshot;
use garita_policy::Name;

use crate::exports;

/// The bundle without the public roots, which take a client 20 ms to parse. It is for confined sessions with no
/// tunnels. Any other program can connect to a public host directly, and gets the whole bundle.
pub const SHORT_BUNDLE: &str = "ca-short.pem";

/// After this, the bundle is made anew, with a fresh CA certificate.
const BUNDLE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The files that were made for one snapshot, so that a launch does not pay for them again.
#[derive(Default)]
struct Cache(Mutex<Option<Arc<Made>>>);

struct Made {
    when: SystemTime,
    trust: Files,
    signers: (String, Vec<u8>),
}

/// Each file's name and content.
type Files = Vec<(String, Vec<u8>)>;

pub fn write(folder: &Path, snapshot: &Snapshot, session: &Exports) -> io::Result<()> {
    let made = current(snapshot)?;
    let of_session: Files = session_files(session).collect();
    for (name, content) in made.trust.iter().chain([&made.signers]).chain(&of_session) {
        put(&folder.join(name), content, 0o644)?;
    }
    Ok(())
}

/// The files for a session on a machine that has only these credentials.
pub fn for_scope(snapshot: &Snapshot, scope: &[Name], session: &Exports) -> io::Result<Files> {
    let mut files = current(snapshot)?.trust.clone();
    files.push(signers_file(snapshot, Some(scope)));
    files.extend(session_files(session));
    Ok(files)
}

fn current(snapshot: &Snapshot) -> io::Result<Arc<Made>> {
    let cache = snapshot.attachment(Cache::default);
    let mut cache = cache.0.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(fresh) = cache.as_ref().filter(|made| made.when.elapsed().is_ok_and(|age| age < BUNDLE_LIFETIME)) {
        return Ok(fresh.clone());
    }
    let trust = trust_files(snapshot).map_err(io::Error::other)?;
    let made = Made { when: SystemTime::now(), trust, signers: signers_file(snapshot, None) };
    Ok(cache.insert(Arc::new(made)).clone())
}

/// Replaces a file in one step, unless it has this content already.
pub fn put(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(content)?;
    draft.persist(path)?;
    Ok(())
}

/// Garita's certificate, as an entry for a folder such as `/etc/ssl/certs`.
fn hashed_root(snapshot: &Snapshot) -> Result<(String, Vec<u8>), garita_certs::Error> {
    let authority = Authority::new(&snapshot.ca_key)?;
    let pem = garita_certs::bundle([&authority.certificate(SystemTime::now())?]);
    Ok((format!("{}/{}", exports::HASHED_ROOTS, authority.hashed_file_name()), pem.into()))
}

fn trust_files(snapshot: &Snapshot) -> Result<Files, garita_certs::Error> {
    let mut roots = vec![Authority::new(&snapshot.ca_key)?.certificate(SystemTime::now())?];
    // Tunnelled hosts show their own certificates, which the policy's extra roots may have signed.
    for pem in snapshot.roots.values() {
        roots.extend(garita_certs::parse_roots(pem)?);
    }
    let without_public_roots = || roots.iter().chain(garita_certs::added_roots());
    let nss_store = garita_certs::nss_store(without_public_roots())?;
    let short_bundle = garita_certs::bundle(without_public_roots());
    let roots = || roots.iter().chain(garita_certs::system_roots());
    let mut files = vec![
        (exports::BUNDLE.into(), garita_certs::bundle(roots()).into()),
        (SHORT_BUNDLE.into(), short_bundle.into()),
        (exports::JAVA_STORE.into(), garita_certs::java_store(roots())),
        (exports::NSS_STORE.into(), nss_store),
    ];
    files.push(hashed_root(snapshot)?);
    files.push((exports::KNOWN_HOSTS.into(), garita_sshkeys::own_known_hosts(&snapshot.ca_key).into()));
    Ok(files)
}

fn signers_file(snapshot: &Snapshot, scope: Option<&[Name]>) -> (String, Vec<u8>) {
    let signers = exports::allowed_signers(&exports::from_policy(snapshot, scope).signing_keys);
    (exports::ALLOWED_SIGNERS.into(), signers.into())
}

/// The presets' files that a session's variables name.
fn session_files(session: &Exports) -> impl Iterator<Item = (String, Vec<u8>)> {
    session.files.values().flatten().map(|(name, text)| (name.clone(), text.clone().into()))
}
