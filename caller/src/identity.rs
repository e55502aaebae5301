//! Hashes the code that a process runs, and reads any signature that lies beside it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use garita_policy::{CodeFile, Program};
use parking_lot::Mutex;
use sha2::{Digest, Sha256, Sha512};
use ssh_key::{HashAlg, PublicKey, SshSig};

use crate::types::Process;
use crate::{os, script};

/// The `-n` of `ssh-keygen -Y sign`. A signature made for another purpose does not count.
const NAMESPACE: &str = "garita";
const MAX_DIGESTS: usize = 1024;
const MAX_SIGNATURE_BYTES: u64 = 64 << 10;
/// Change times are coarse, so a file that has changed more recently than this could change again unnoticed.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Remembers digests, since an agent's executable can be hundreds of megabytes.
#[derive(Default)]
pub struct Inspector {
    digests: Mutex<HashMap<FileState, String>>,
}

/// It differs once a file has been written to, since no user can set a change time back.
#[derive(PartialEq, Eq, Hash)]
struct FileState {
    place: Place,
    inode: u64,
    size: u64,
    changed: SystemTime,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Device(u64),
    /// Each session has its own overlay of home, where agents are installed, and so its own device for the same file.
    Overlay(PathBuf),
}

impl FileState {
    fn of(file: &File, path: &Path) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let place = if os::is_on_overlay(file) { Place::Overlay(path.into()) } else { Place::Device(metadata.dev()) };
        let since_1970 = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        Ok(Self { place, inode: metadata.ino(), size: metadata.size(), changed: SystemTime::UNIX_EPOCH + since_1970 })
    }
}

impl Inspector {
    /// Blocks while it reads. Gives `None` once the process has gone.
    pub fn program(&self, process: Process) -> Option<Program> {
        let path = os::executable_path(process.pid).unwrap_or_else(|| "unknown".into());
        let script = script::of(process.pid, &path).map(|script| self.code_file(script.path, &script.location));
        let executable = self.code_file(path, &os::executable_location(process.pid));
        let program = Program { executable, script, team_id: os::team_id(process.pid) };
        process.is_running().then_some(program)
    }

    fn code_file(&self, path: PathBuf, location: &Path) -> CodeFile {
        let file = open_regular(location).ok();
        let sha256 = file.as_ref().and_then(|file| self.sha256(file, &path).ok());
        let signer = file.and_then(|file| signer(&file, &path));
        CodeFile { path, sha256, signer }
    }

    fn sha256(&self, file: &File, path: &Path) -> io::Result<String> {
        let state = FileState::of(file, path)?;
        if let Some(digest) = self.digests.lock().get(&state) {
            return Ok(digest.clone());
        }
        let is_settled = state.changed.elapsed().is_ok_and(|age| age > SETTLING_TIME);
        let digest = hex::encode(hash::<Sha256>(file)?);
        let mut digests = self.digests.lock();
        if digests.len() >= MAX_DIGESTS {
            digests.clear();
        }
        if is_settled {
            digests.insert(state, digest.clone());
        }
        Ok(digest)
    }
}

/// The key that made a valid `PATH.sig` over the file.
fn signer(file: &File, path: &Path) -> Option<String> {
    let mut armoured = String::new();
    let signature_file = open_regular(&path.with_added_extension("sig")).ok()?;
    signature_file.take(MAX_SIGNATURE_BYTES).read_to_string(&mut armoured).ok()?;
    let signature = SshSig::from_pem(garita_policy::text::clean(&armoured)).ok()?;
    let digest = match signature.hash_alg() {
        HashAlg::Sha256 => hash::<Sha256>(file).ok()?,
        _ => hash::<Sha512>(file).ok()?,
    };
    let key = PublicKey::from(signature.public_key().clone());
    key.verify_prehash(NAMESPACE, &digest, &signature).ok()?;
    key.to_openssh().ok()
}

/// An agent names these paths, and opening a FIFO would block for ever.
fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
}

fn hash<D: Digest>(mut file: &File) -> io::Result<Vec<u8>> {
    let mut hasher = D::new();
    let mut buffer = vec![0; 256 << 10];
    file.rewind()?;
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().to_vec()),
            read => hasher.update(&buffer[..read]),
        }
    }
}
