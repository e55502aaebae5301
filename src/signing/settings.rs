//! The git settings under which a session signs through Garita, and verifies what you can verify outside.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use garita_admin::protocol::{Exports, SigningKey};
use garita_policy::{Name, text};
use sha2::{Digest, Sha256};

use crate::exports::allowed_signers;
use crate::paths::expand_home;
use crate::public;

/// Marks a `user.signingKey` as the name of a credential. Git takes it for a file's name, and passes it on unread.
pub(super) const KEY_PREFIX: &str = "garita:";
const MAX_KEY_FILE_BYTES: u64 = 4 << 20;

/// Where Garita's files are.
pub struct Places<'a> {
    pub public: &'a Path,
    /// The same folder, and Garita's binary, as the session sees them.
    pub public_inside: &'a Path,
    pub garita_inside: &'a Path,
}

/// What the person's own git configuration says about signing, in the working folder.
#[derive(Default)]
pub struct UserSettings(HashMap<String, Option<String>>);

impl UserSettings {
    pub fn read(git: &Path) -> Self {
        Self::ask(&mut Command::new(git))
    }

    /// Without the project's settings, which a session may have written.
    pub fn read_global(git: &Path, home: &Path) -> Self {
        Self::ask(Command::new(git).current_dir(home))
    }

    fn ask(git: &mut Command) -> Self {
        let keys = r"^(commit\.gpgsign|gpg\.format|user\.signingkey|gpg\.ssh\.allowedsignersfile)$";
        let output = git.args(["config", "--null", "--get-regexp", keys]).stdin(Stdio::null()).output();
        let Ok(output) = output else { return Self::default() };
        let mut settings = HashMap::new();
        for entry in String::from_utf8_lossy(&output.stdout).split_terminator('\0') {
            match entry.split_once('\n') {
                Some((key, value)) => settings.insert(key.to_owned(), Some(value.to_owned())),
                None => settings.insert(entry.to_owned(), None),
            };
        }
        Self(settings)
    }

    pub fn signs_commits(&self) -> bool {
        match self.0.get("commit.gpgsign") {
            Some(Some(value)) => !["", "0", "false", "no", "off"].contains(&value.to_ascii_lowercase().as_str()),
            // A key with no value is true.
            Some(None) => true,
            None => false,
        }
    }

    /// What to tell someone who signs their commits, when the session has no key to sign with.
    pub fn advice_without_key(&self, withheld_key: Option<&Name>) -> Option<String> {
        self.signs_commits().then_some(if let Some(name) = withheld_key {
            format!("commits are unsigned in this session; to sign them, add `{name}` to `--with`")
        } else if self.get("gpg.format") == Some("ssh") {
            "commits are unsigned in this session; to sign them, run `garita add signing --sign < YOUR_PRIVATE_KEY`"
                .into()
        } else {
            "commits are unsigned in this session, since Garita signs only with SSH keys; \
             run `garita add signing --sign --generate` and register that key with your git host"
                .into()
        })
    }

    /// The key with which git signs, if that is an SSH key: a file's path, or a public key.
    pub fn ssh_signing_key(&self) -> Option<&str> {
        self.get("user.signingkey").filter(|_| self.get("gpg.format") == Some("ssh"))
    }

    pub fn allowed_signers_file(&self) -> Option<&str> {
        self.get("gpg.ssh.allowedsignersfile")
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_deref()
    }

    /// The key that git would sign with outside, if Garita has it, and else Garita's first.
    fn choose<'a>(&self, keys: &'a [SigningKey]) -> Option<&'a SigningKey> {
        let setting = self.get("user.signingkey").unwrap_or_default();
        // It is a public key, or the path of a public or a private one.
        let own = format!("{setting} {}", public_key_lines(&format!("{}.pub", setting.trim_end_matches(".pub"))));
        keys.iter().find(|key| key.public_key.as_ref().is_some_and(|public| own.contains(public))).or(keys.first())
    }
}

/// For a session that is not confined. With no key stored, it signs as the person does.
pub fn add_git_settings_in_place(exports: &mut Exports, public: &Path) -> io::Result<()> {
    if exports.signing_keys.is_empty() {
        return Ok(());
    }
    let places = Places { public, public_inside: public, garita_inside: &std::env::current_exe()? };
    add_git_settings(exports, &UserSettings::read(Path::new("git")), &places)
}

pub fn add_git_settings(exports: &mut Exports, user: &UserSettings, places: &Places) -> io::Result<()> {
    let mut set = |key: &str, value: String| exports.git.push((key.into(), value));
    if let Some(key) = user.choose(&exports.signing_keys) {
        set("commit.gpgSign", "true".into());
        // A push certificate is neither a commit nor a tag.
        set("push.gpgSign", "false".into());
        set("gpg.format", "ssh".into());
        set("gpg.ssh.program", places.garita_inside.display().to_string());
        set("user.signingKey", format!("{KEY_PREFIX}{}", key.name));
    }

    // The person's list is often in a folder that is hidden, so the session gets a copy. Theirs comes first, since
    // git names the first signer that matches.
    let own_signers = user.allowed_signers_file().map(public_key_lines).unwrap_or_default();
    let signers = own_signers + &allowed_signers(&exports.signing_keys);
    if !signers.is_empty() {
        let digest = Sha256::digest(&signers);
        let name = format!("allowed_signers-{}", hex::encode(&digest[..8]));
        public::put(&places.public.join(&name), signers.as_bytes(), 0o644)?;
        set("gpg.ssh.allowedSignersFile", places.public_inside.join(name).display().to_string());
    }
    Ok(())
}

/// Only the lines that hold a public key, since a repository's settings could name any file.
fn public_key_lines(path: &str) -> String {
    let mut content = String::new();
    let path = expand_home(Path::new(path));
    if path.is_file()
        && let Ok(file) = File::open(path)
    {
        // A file that cannot be read has no keys, as for git.
        let _ = file.take(MAX_KEY_FILE_BYTES).read_to_string(&mut content);
    }
    let content = text::clean(&content);
    content.lines().filter(|line| garita_sshkeys::holds_public_key(line)).map(|line| format!("{line}\n")).collect()
}
