//! `import`: seals a file's credentials, and only then puts placeholders in their place.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use garita_admin::client::Control;
use garita_admin::protocol::{CredentialInfo, PolicyChange, PolicyText, Private, Request};
use garita_policy::edit::{self, NewCredential};
use garita_policy::presets::SERVICES;
use garita_policy::{Approve, DatabaseAccount, Name, Policy, text};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::client::Client;
use crate::console::{self, say};
use crate::exports;
use crate::findings::{self, MOST_TOKENS, Obstacle, Replacement, Token};

const FILE_BYTES: usize = 16 << 20;
/// One of these in the name of a database, or of its variable, suggests that it is only for tests.
const TEST_WORDS: [&str; 4] = ["test", "tests", "testing", "testdb"];

/// A token, and the credential that it is to become.
pub(super) struct Import {
    pub token: Token,
    pub credential: NewCredential,
}

/// What takes a secret's place in a file.
pub(super) struct Edit {
    pub label: String,
    pub span: Range<usize>,
    pub text: String,
}

pub fn import(client: &Client, file: &Path, yes: bool) -> Result<()> {
    let content = Zeroizing::new(console::read_text(file, FILE_BYTES)?);
    ensure!(yes || console::terminal().is_some(), "with no terminal, give --yes to take what is recognised");
    let shown = file.display();
    let tokens = findings::tokens_to_import(&content);
    ensure!(tokens.len() <= MOST_TOKENS, "{shown} holds more than the limit of {MOST_TOKENS} tokens; split it");
    let mut imports = choose(tokens, yes)?;
    if imports.is_empty() {
        return Ok(say!("Nothing was imported from {shown}.")?);
    }
    // A folder that cannot be written stops the import before anything is sealed.
    let real_path = fs::canonicalize(file)?;
    draft_beside(&real_path)?.close()?;
    for Import { token, credential } in &imports {
        say!("{}: for {}", text::visible(&token.label), text::host_list(&hosts_of(credential)))?;
    }
    ensure!(
        yes || console::confirm(&format!("Store these, and put placeholders in {shown}?"))?,
        "nothing was imported"
    );
    if !yes {
        imports.iter_mut().try_for_each(Import::ask_if_for_tests)?;
    }

    client.create_vault_if_missing()?;
    let mut control = client.authenticate()?;
    let names = seal(&mut control, &imports)?;
    let replacements = replacements(&mut control, &imports, &names)?;
    for (Import { token, .. }, name) in imports.iter().zip(&names) {
        let credential = super::credentials::find(&mut control, name)?;
        let label = text::visible(&token.label);
        match credential.env.first() {
            Some(variable) if !credential.env.contains(&token.label) => {
                say!("{label} is now the credential {name}, in ${variable}.")?
            }
            _ => say!("{label} is now the credential {name}.")?,
        }
        super::credentials::check_roles(&mut control, &credential)?;
    }
    rewrite(real_path, &content, replacements)?;
    Ok(say!(
        "Programs that read {shown} now need `garita run`. If it was ever committed or shared, rotate its tokens."
    )?)
}

/// The edits that put the placeholders of these sealed credentials into their file.
pub(super) fn replacements(control: &mut Control, imports: &[Import], names: &[Name]) -> Result<Vec<Edit>> {
    let sealed: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let mut edits = Vec::new();
    for (Import { token, .. }, name) in imports.iter().zip(names) {
        let credential = sealed.iter().find(|own| own.name == *name).context("the policy has changed meanwhile")?;
        for place in &token.places {
            let text = match place.replacement {
                Replacement::Placeholder => credential.placeholder.as_str(),
                Replacement::AwsStandIn => exports::AWS_STAND_IN,
                Replacement::Nothing => "",
                Replacement::Prefer => "prefer",
            };
            edits.push(Edit { label: token.label.clone(), span: place.span.clone(), text: text.into() });
        }
    }
    edits.sort_by_key(|edit| edit.span.start);
    Ok(edits)
}

/// What is recognised, and what the person supplies the rest for.
fn choose(tokens: Vec<Token>, yes: bool) -> Result<Vec<Import>> {
    let mut imports = Vec::new();
    for token in tokens {
        imports.extend(choose_one(token, yes)?);
    }
    Ok(imports)
}

pub(super) fn choose_one(token: Token, yes: bool) -> Result<Option<Import>> {
    let label = text::visible(&token.label).into_owned();
    let known = NewCredential {
        service: token.service.map(Into::into),
        hosts: token.target().map(|target| target.authority(443)).into_iter().collect(),
        postgres: token.databases.iter().map(DatabaseAccount::for_policy).collect(),
        ..NewCredential::default()
    };
    let Some(obstacle) = token.obstacle else { return Ok(Some(Import { token, credential: known })) };
    let can_ask = !yes && matches!(obstacle, Obstacle::UnknownHost | Obstacle::UnknownPlace);
    let answered = if can_ask { ask_about(&label, &known)? } else { None };
    if answered.is_none() {
        say!("{label}: left as it is, since {}.", explain(obstacle))?;
    }
    Ok(answered.map(|credential| Import { token, credential }))
}

fn explain(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NotPlain => "it is no plain token for HTTPS, and no password for Postgres that could be masked",
        Obstacle::Renewed => "it belongs to a login that its program renews",
        Obstacle::UnknownHost => "its host is not known",
        Obstacle::UnknownPlace => "its place in a request is not known",
    }
}

fn ask_about(label: &str, known: &NewCredential) -> Result<Option<NewCredential>> {
    let suggested = known.hosts.first();
    let question = match suggested {
        Some(host) => format!("{label} looks like a credential. Its host (y for {host}, or Enter to leave it):"),
        None => format!("{label} looks like a credential. Its host (or Enter to leave it):"),
    };
    let trial_name: Name = "new".parse().map_err(anyhow::Error::msg)?;
    loop {
        let answer = console::ask(&question)?;
        // The questions around this one take yes or no.
        let host = match (answer.to_lowercase().as_str(), suggested) {
            ("" | "n" | "no", _) => return Ok(None),
            ("y" | "yes", Some(host)) => host.clone(),
            ("y" | "yes", None) => {
                console::tell("type the name of the host that it is sent to, such as api.example.com");
                continue;
            }
            _ => answer,
        };
        let mut credential = NewCredential { hosts: vec![host], ..known.clone() };
        // A preset knows the place.
        if known.service.is_none() {
            let place =
                console::ask("Where it goes (Enter for bearer, or header:NAME, query:NAME, basic:USER, path):")?;
            credential.inject = Some(place).filter(|place| !place.is_empty());
        }
        match edit::add_credential("", &trial_name, credential.clone()) {
            Ok(_) => return Ok(Some(credential)),
            Err(error) => console::tell(error.to_string().trim_start_matches("credentials.new.")),
        }
    }
}

pub(super) fn hosts_of(credential: &NewCredential) -> Vec<String> {
    match &credential.service {
        None if !credential.postgres.is_empty() => {
            let accounts = credential.postgres.iter().filter_map(|account| account.parse::<DatabaseAccount>().ok());
            accounts.map(|account| account.to_string()).collect()
        }
        Some(service) if credential.hosts.is_empty() => {
            SERVICES[service].hosts.iter().map(ToString::to_string).collect()
        }
        _ => credential.hosts.clone(),
    }
}

/// Stores them in one change, and gives each one's name.
pub(super) fn seal(control: &mut Control, imports: &[Import]) -> Result<Vec<Name>> {
    let PolicyText { mut text, version, .. } = control.call(&Request::Policy)?;
    let mut names = Vec::new();
    let mut secrets = Vec::new();
    for import in imports {
        let policy = Policy::parse(&text, &Default::default())?;
        let secret = Private::from(import.token.secret.as_bytes().to_vec());
        let owners: Vec<Name> = control.call(&Request::OwnersOf(secret.clone()))?;
        if let Some(owner) = owners.into_iter().find(|owner| import.can_share(&policy, owner)) {
            names.push(owner);
            continue;
        }
        let name = import.free_name(&policy)?;
        text = import.add_to(&text, &name)?;
        secrets.push((name.clone(), Some(secret)));
        names.push(name);
    }
    if !secrets.is_empty() {
        super::credentials::change(control, Some(PolicyChange { text, based_on: version }), secrets)?;
    }
    Ok(names)
}

impl Import {
    /// Whether a credential that holds this secret already will do. It will not where the file names another host.
    pub fn can_share(&self, policy: &Policy, owner: &Name) -> bool {
        if self.credential.hosts.is_empty() && !self.token.has_named_host() {
            return true;
        }
        let owned = policy.credential(owner.as_str()).map(|owner| owner.destinations()).unwrap_or_default();
        hosts_of(&self.credential).iter().all(|host| owned.contains(host))
    }

    /// A test suite empties its database all the time, and no grant covers that.
    pub fn ask_if_for_tests(&mut self) -> Result<()> {
        let Some(account) = self.token.databases.first() else { return Ok(()) };
        let names = format!("{} {}", self.token.label, account.database).to_ascii_lowercase();
        if !names.split(|letter: char| !letter.is_ascii_alphabetic()).any(|word| TEST_WORDS.contains(&word)) {
            return Ok(());
        }
        let database = text::visible(&account.database);
        if console::confirm(&format!("Is {database} only for tests, so that agents may change and empty it unasked?"))?
        {
            self.credential.approve = Some(Approve::Session.to_string());
        }
        Ok(())
    }

    fn free_name(&self, policy: &Policy) -> Result<Name> {
        let label = &self.token.label;
        let words = label.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let host =
            self.token.target().map(|target| target.host.to_string()).filter(|host| host.parse::<Name>().is_ok());
        let database = self.token.databases.first().map(|account| account.database.clone());
        let host = host.or(database.filter(|database| database.parse::<Name>().is_ok()));
        // The preset's own name stays free for the public service.
        let stem = host.or(self.credential.service.clone()).unwrap_or(words.take(4).collect::<Vec<_>>().join("-"));
        free_name(policy, &stem).with_context(|| format!("{label} gives no name"))
    }

    /// Adds the credential under the first variable that is free: the preset's own, the file's, or a new one.
    fn add_to(&self, policy_text: &str, name: &Name) -> Result<String> {
        let with = |env| edit::add_credential(policy_text, name, NewCredential { env, ..self.credential.clone() });
        let is_public_service = self.credential.service.is_some() && self.credential.hosts.is_empty();
        if is_public_service && let Ok(text) = with(None) {
            return Ok(text);
        }
        if self.token.variable.is_some()
            && let Ok(text) = with(self.token.variable.clone())
        {
            return Ok(text);
        }
        // A database gets its usual variable, if that is free.
        Ok(with(self.token.databases.is_empty().then(|| edit::variable_for(name, "TOKEN")))?)
    }
}

/// The stem itself if no credential has that name, and else the stem with a number.
pub(super) fn free_name(policy: &Policy, stem: &str) -> Option<Name> {
    let numbered = (2..1000).map(|number| format!("{stem}-{number}"));
    let mut names = std::iter::once(stem.to_owned()).chain(numbered).filter_map(|name| name.parse::<Name>().ok());
    names.find(|name| policy.credential(name.as_str()).is_none())
}

fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    let draft = tempfile::Builder::new().prefix(".garita-").tempfile_in(path.parent().unwrap_or(path));
    draft.with_context(|| format!("cannot write beside {}", path.display()))
}

/// Replaces the file in one step, unless it has changed since `content` was read.
pub(super) fn rewrite(path: PathBuf, content: &str, edits: Vec<Edit>) -> Result<()> {
    let mut draft = draft_beside(&path)?;
    let mut copied = 0;
    for Edit { span, text, .. } in edits {
        write!(draft, "{}{text}", &content[copied..span.start])?;
        copied = span.end;
    }
    draft.write_all(&content.as_bytes()[copied..])?;
    draft.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
    draft.as_file().sync_all()?;
    let is_unchanged = *Zeroizing::new(fs::read(&path)?) == content.as_bytes();
    ensure!(is_unchanged, "{} has changed meanwhile and was left alone; import it again", path.display());
    draft.persist(&path)?;
    Ok(())
}
