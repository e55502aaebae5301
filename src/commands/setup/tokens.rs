//! Offers the tokens in files, in the environment and in the keyring of `gh`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use garita_admin::client::Control;
use garita_admin::protocol::Request;
use garita_policy::{Name, sensitive, text};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{current, github_cli};
use crate::commands::credentials;
use crate::commands::import::{self, Import};
use crate::commands::scan::{self, Visibility};
use crate::console::{self, BOLD, say};
use crate::findings::{self, MOST_TOKENS, Token};
use crate::project_secrets::read_file;
use crate::run::{self, BrokeredKeys, Layout};

struct Offers<'a> {
    control: &'a mut Control,
    /// The digests of the secrets that the person has turned down, so that a second copy raises no second question.
    declined: HashSet<[u8; 32]>,
    brokered: BrokeredKeys,
}

pub(super) fn offer(control: &mut Control, layout: &Layout) -> Result<()> {
    let mut offers = Offers { control, declined: HashSet::new(), brokered: BrokeredKeys::find(layout) };
    for (named, visibility) in scan::files(layout) {
        let Some(path) = real_file(layout, &named) else { continue };
        let content = Zeroizing::new(read_file(&path).unwrap_or_default());
        let place = text::visible(&scan::shown(layout, &path)).into_owned();
        let stored = offers.offer_all(&place, &content, visibility)?;
        // A file that sessions cannot read stays as it is, so that its program goes on working outside.
        if visibility != Visibility::None && !stored.is_empty() {
            offers.offer_rewrite(&path, &place, &content, stored)?;
        }
    }
    offers.offer_all("The environment", &environment_as_file(), Visibility::None)?;
    offers.offer_all("The login of gh", &github_cli::logins_as_file(layout), Visibility::None)?;
    Ok(())
}

impl Offers<'_> {
    /// Gives the tokens of this text that are in the vault afterwards, with their credentials' names.
    fn offer_all(&mut self, place: &str, content: &str, visibility: Visibility) -> Result<Vec<(Import, Name)>> {
        let is_exposed = visibility != Visibility::None;
        let mut tokens = Vec::new();
        for token in findings::tokens_to_import(content).into_iter().take(MOST_TOKENS) {
            // No session sees this key, and the agent needs it in its file to work outside.
            if visibility == Visibility::OwnAgent && self.brokered.contains(&token.secret) {
                continue;
            }
            let owners: Vec<Name> = self.control.call(&Request::OwnersOf(token.secret.as_bytes().to_vec().into()))?;
            let is_settled = !owners.is_empty() || self.declined.contains(&digest(&token));
            // An agent's own login needs no set-up, and cannot be stored.
            if (is_exposed || !is_settled) && token.obstacle != Some(findings::Obstacle::Renewed) {
                tokens.push((token, owners));
            }
        }
        if !tokens.is_empty() {
            say!("\n{BOLD}{place}{BOLD:#}")?;
        }
        let mut stored = Vec::new();
        for (token, owners) in tokens {
            let digest = digest(&token);
            match self.offer_one(token, &owners)? {
                Some(credential) => stored.push(credential),
                None => {
                    self.declined.insert(digest);
                }
            }
        }
        Ok(stored)
    }

    fn offer_one(&mut self, token: Token, owners: &[Name]) -> Result<Option<(Import, Name)>> {
        let is_recognised = token.obstacle.is_none();
        let Some(mut import) = import::choose_one(token, false)? else { return Ok(None) };
        let label = text::visible(&import.token.label).into_owned();
        let hosts = text::host_list(&import::hosts_of(&import.credential));
        let policy = current::policy(self.control)?;
        let is_stored = owners.iter().any(|owner| import.can_share(&policy, owner));
        // The person has just named the host of one that is not recognised.
        if is_recognised && !is_stored && !console::confirm(&format!("Store {label}, for {hosts}?"))? {
            return Ok(None);
        }
        if !is_stored {
            import.ask_if_for_tests()?;
        }
        let names = match import::seal(self.control, std::slice::from_ref(&import)) {
            Ok(names) => names,
            Err(error) => {
                console::tell(format!("{label} was not stored: {error:#}"));
                return Ok(None);
            }
        };
        say!("{label} is the credential {}.", names[0])?;
        let credential = credentials::find(self.control, &names[0])?;
        credentials::check_roles(self.control, &credential)?;
        Ok(Some((import, names[0].clone())))
    }

    fn offer_rewrite(&mut self, path: &Path, place: &str, content: &str, stored: Vec<(Import, Name)>) -> Result<()> {
        let (imports, names): (Vec<Import>, Vec<Name>) = stored.into_iter().unzip();
        let replacements = import::replacements(self.control, &imports, &names)?;
        say!("An agent can still read the real values in {place}. This change would put placeholders there:")?;
        for replacement in &replacements {
            let line = 1 + content[..replacement.span.start].matches('\n').count();
            let new_text = if replacement.text.is_empty() { "nothing" } else { &replacement.text };
            say!("  line {line}, {}: the secret → {new_text}", text::visible(&replacement.label))?;
        }
        say!("Programs that read the file would then need `garita run`, and no command can print a stored secret.")?;
        if console::confirm(&format!("Change {place}?"))? {
            match import::rewrite(path.into(), content, replacements) {
                Ok(()) => say!("Changed {place}. If it was ever committed or shared, rotate its tokens.")?,
                Err(error) => console::tell(format!("{error:#}")),
            }
        }
        Ok(())
    }
}

/// The file that would be changed, which is the one to show. A session may have left a link out of the project.
fn real_file(layout: &Layout, named: &Path) -> Option<PathBuf> {
    let real = fs::canonicalize(named).ok()?;
    let leaves_project =
        layout.project().is_some_and(|project| named.starts_with(project) && !real.starts_with(project));
    (!leaves_project).then_some(real)
}

fn digest(token: &Token) -> [u8; 32] {
    Sha256::digest(token.secret.as_bytes()).into()
}

/// The credentials among the variables, as a `.env` file. Each comes with its relatives, since one such as
/// `OPENAI_BASE_URL` says where `OPENAI_API_KEY` goes.
fn environment_as_file() -> Zeroizing<String> {
    let family = |name: &str| name.split('_').next().unwrap_or(name).to_owned();
    let credentials = run::inherited().filter(|(name, value)| sensitive::is_credential(name, value));
    let families: HashSet<String> = credentials.map(|(name, _)| family(&name)).collect();
    let mut file = Zeroizing::new(String::new());
    for (name, value) in run::inherited() {
        if families.contains(&family(&name)) && !value.contains(['\'', '\n']) {
            file.push_str(&format!("{name}='{value}'\n"));
        }
    }
    file
}
