//! `import`: seals a file's credentials, and only then puts placeholders in their place.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use garita_admin::client::Control;
use garita_admin::protocol::{CredentialInfo, PolicyText, Private, Request};
use garita_policy::edit::{self, NewCredential};
use garita_policy::presets::{SERVICES, Service};
use garita_policy::{EnvName, Name, Policy, Secret, Target, text};

use crate::console::{self, say};
use crate::exports;
use crate::findings::{self, Setting};
use crate::link::Link;

const FILE_BYTES: usize = 16 << 20;

/// One secret, wherever it stands in the file.
struct Find {
    label: String,
    secret: Private,
    credential: NewCredential,
    /// Each place, with the text for it where that is not the placeholder.
    places: Vec<(Range<usize>, Option<&'static str>)>,
}

pub fn import(link: &Link, file: &Path, yes: bool) -> Result<()> {
    let content = zeroize::Zeroizing::new(console::read_text(file, FILE_BYTES)?);
    ensure!(yes || console::terminal().is_some(), "with no terminal, give --yes to take what is recognised");
    let finds = finds(&content, yes)?;
    if finds.is_empty() {
        return Ok(say!("Nothing was imported from {}.", file.display())?);
    }
    // Made first, so that a folder that cannot be written stops the import before anything is sealed.
    let real = fs::canonicalize(file)?;
    let draft = || {
        tempfile::Builder::new()
            .prefix(".garita-")
            .tempfile_in(real.parent().unwrap_or(&real))
            .with_context(|| format!("cannot write beside {}", real.display()))
    };
    drop(draft()?);
    ensure!(
        yes || console::confirm(&format!("Seal these, and put placeholders in {}?", file.display()))?,
        "nothing was imported"
    );

    let mut control = link.authorised_or_new()?;
    let names = seal(&mut control, &finds)?;
    let all: Vec<CredentialInfo> = control.call(&Request::Credentials)?;
    let mut replacements = Vec::new();
    for (find, name) in finds.iter().zip(&names) {
        let CredentialInfo { placeholder, env, .. } =
            all.iter().find(|credential| credential.name == *name).context("the policy has changed meanwhile")?;
        replacements.extend(find.places.iter().map(|(span, instead)| (span.clone(), instead.unwrap_or(placeholder))));
        let variable = env.first().filter(|_| !env.contains(&find.label)).map(|own| format!(", in ${own}"));
        say!("{} is now the credential {name}{}.", text::visible(&find.label), variable.unwrap_or_default())?;
    }
    replacements.sort_by_key(|(span, _)| span.start);
    let (mut draft, mut copied) = (draft()?, 0);
    for (span, instead) in replacements.into_iter().chain([(content.len()..content.len(), "")]) {
        write!(draft, "{}{instead}", &content[std::mem::replace(&mut copied, span.end)..span.start])?;
    }
    draft.as_file().set_permissions(fs::metadata(&real)?.permissions())?;
    draft.as_file().sync_all()?;
    ensure!(
        fs::read(&real)? == content.as_bytes(),
        "{} has changed meanwhile and was left alone; import it again",
        file.display()
    );
    draft.persist(&real)?;
    Ok(say!(
        "Programs that read {} now need `garita run`. If it was ever committed or shared, rotate its tokens.",
        file.display()
    )?)
}

/// What is recognised, and what the person gives a host for.
fn finds(content: &str, yes: bool) -> Result<Vec<Find>> {
    let settings = findings::settings(content);
    let mut finds = aws_finds(content, &settings);
    for setting in settings.iter().filter(|setting| setting.is_credential()) {
        let (token, label) = (
            setting.token(),
            if text::looks_random(setting.name) || setting.name.is_empty() { "A token" } else { setting.name },
        );
        let start = token.as_ptr().addr() - content.as_ptr().addr();
        let place = (start..start + token.len(), None);
        if finds.iter().flat_map(|find| &find.places).any(|(span, _)| span.contains(&start)) {
            continue;
        }
        if let Some(same) = finds.iter_mut().find(|find| *find.secret == token.as_bytes()) {
            same.places.push(place);
            continue;
        }
        let service = findings::service_of(setting.name, token).filter(|service| *service != "aws");
        let mut credential = NewCredential { service: service.map(Into::into), ..NewCredential::default() };
        let is_literal = !token.contains(['\n', '\\']) && (setting.quote == Some('\'') || !token.contains(['$', '`']));
        let is_for_http = !setting.value.contains("://") || setting.value.starts_with("https://");
        if !is_literal || !is_for_http || Secret::from_input(token.as_bytes()).is_err() {
            say!("{}: left as it is, since it is no plain token for HTTPS.", text::visible(label))?;
            continue;
        }
        if service.is_none_or(|service| !is_for_usual_hosts(setting.name, &SERVICES[service], &settings)) {
            let Some(placed) = (if yes { None } else { ask_for_host(label, &credential)? }) else {
                say!("{}: left as it is, since its host is not known.", text::visible(label))?;
                continue;
            };
            credential = placed;
        }
        credential.env =
            setting.name.parse::<EnvName>().ok().map(|name| name.0).filter(|name| *name == name.to_ascii_uppercase());
        finds.push(Find {
            label: label.into(),
            secret: token.as_bytes().to_vec().into(),
            credential,
            places: vec![place],
        });
    }
    for Find { label, credential, .. } in finds.iter().filter(|_| !yes) {
        let usual = credential
            .service
            .iter()
            .filter(|_| credential.hosts.is_empty())
            .flat_map(|own| SERVICES[own].hosts.iter());
        let hosts = Vec::from_iter(usual.map(ToString::to_string).chain(credential.hosts.clone()));
        say!("{}: for {}", text::visible(label), hosts.join(", "))?;
    }
    Ok(finds)
}

fn ask_for_host(label: &str, credential: &NewCredential) -> Result<Option<NewCredential>> {
    let label = text::visible(label);
    loop {
        let host = console::ask(&format!("{label} looks like a credential. Its host (or Enter to leave it):"))?;
        if host.is_empty() {
            return Ok(None);
        }
        let place = console::ask("Where it goes (Enter for bearer, or header:NAME, query:NAME, basic:USER, path):")?;
        let inject = Some(place).filter(|place| !place.is_empty());
        let placed = NewCredential { hosts: vec![host], inject, ..credential.clone() };
        match edit::add_credential("", &"new".parse().map_err(anyhow::Error::msg)?, placed.clone()) {
            Ok(_) => return Ok(Some(placed)),
            Err(error) => console::tell(error.0.trim_start_matches("credentials.new.")),
        }
    }
}

/// It is not where `OPENAI_API_KEY` has an `OPENAI_BASE_URL` beside it that leads elsewhere.
fn is_for_usual_hosts(name: &str, preset: &Service, settings: &[Setting]) -> bool {
    const ENDINGS: [&str; 9] =
        ["url", "host", "endpoint", "base_url", "server_url", "api_url", "api_host", "api_base", "api_endpoint"];
    let is_address = |setting: &&Setting| {
        let (own, ending) = setting.name.split_once('_').unwrap_or_default();
        name.split('_').next() == Some(own) && ENDINGS.contains(&ending.to_ascii_lowercase().as_str())
    };
    let is_usual = |setting: &Setting| {
        let authority = setting.value.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
        Target::parse(authority, 443).is_ok_and(|target| preset.hosts.iter().any(|host| host.matches(&target, 443)))
    };
    !preset.hosts.is_empty() && settings.iter().filter(is_address).all(is_usual)
}

/// A key id, its secret and any session token belong together within a section.
fn aws_finds(content: &str, settings: &[Setting]) -> Vec<Find> {
    let is_aws = |setting: &&Setting| setting.name.to_ascii_lowercase().starts_with("aws_");
    let settings: Vec<&Setting> = settings.iter().filter(is_aws).collect();
    let sections = settings.chunk_by(|one, next| {
        !content[one.span.end..next.span.start].lines().any(|line| line.trim_start().starts_with('['))
    });
    let find = |section: &[&Setting]| {
        let all = |name: &str| {
            section.iter().filter(|setting| setting.name[4..].eq_ignore_ascii_case(name)).collect::<Vec<_>>()
        };
        let ([id], [key], token @ ([] | [_])) =
            (&all("access_key_id")[..], &all("secret_access_key")[..], &all("session_token")[..])
        else {
            return None;
        };
        let parts = [id, key].into_iter().chain(token);
        let instead = [None, Some(exports::AWS_STAND_IN), Some("")];
        (id.is_credential() && key.is_credential()).then(|| Find {
            label: id.name.into(),
            secret: parts.clone().map(|setting| setting.value).collect::<Vec<_>>().join(":").into_bytes().into(),
            credential: NewCredential { service: Some("aws".into()), ..NewCredential::default() },
            places: parts.map(|setting| setting.span.clone()).zip(instead).collect(),
        })
    };
    sections.filter_map(find).collect()
}

/// Stores them in one change, and gives each one's name. A secret that is stored already keeps its credential.
fn seal(control: &mut Control, finds: &[Find]) -> Result<Vec<Name>> {
    let PolicyText { mut text, version, .. } = control.call(&Request::Policy)?;
    let (mut names, mut secrets) = (Vec::new(), Vec::new());
    for Find { label, secret, credential, .. } in finds {
        if let Some(name) = control.call(&Request::OwnerOf(secret.clone()))? {
            names.push(name);
            continue;
        }
        let policy = Policy::parse(&text, &Default::default())?;
        let words: Vec<&str> = label
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .take(4)
            .collect();
        let stem = credential.service.clone().unwrap_or(words.join("-"));
        let candidates = (1..1000)
            .flat_map(|number| if number == 1 { stem.parse::<Name>() } else { format!("{stem}-{number}").parse() });
        let name = candidates
            .into_iter()
            .find(|name| policy.credential(name.as_str()).is_none())
            .with_context(|| format!("{label} gives no name"))?;
        // A preset's own variables are best; the file's, or a new one, serve where those are taken.
        let own = format!("{}_TOKEN", name.as_str().to_ascii_uppercase().replace(['-', '.'], "_"));
        let with = |env| edit::add_credential(&text, &name, NewCredential { env, ..credential.clone() });
        let best = credential.env.clone().filter(|_| credential.service.is_none());
        text = with(best).or_else(|_| with(credential.env.clone())).or_else(|_| with(Some(own)))?;
        secrets.push((name.clone(), Some(secret.clone())));
        names.push(name);
    }
    if !secrets.is_empty() {
        super::credentials::change(control, Some((text, version)), secrets)?;
    }
    Ok(names)
}
