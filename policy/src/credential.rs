//! One credential of a policy, merged with its preset and checked.

use std::ops::Range;
use std::sync::LazyLock;

use crate::action::{Action, Kind};
use crate::file::{CredentialEntry, List, Mint, MintKind};
use crate::host::{HostPattern, Target};
use crate::path::readings;
use crate::placeholder::{self, Salt};
use crate::presets::{SERVICES, Service, TOKEN_PREFIXES, prefix_of_token};
use crate::rules::{Case, Match, Rules};
use crate::words::{Approve, EnvName, Inject, Name, Rate, SshAccount};

pub struct Credential {
    pub name: Name,
    pub placeholder: String,
    pub service: Option<Name>,
    /// An empty one where the entry names no service.
    pub preset: &'static Service,
    pub hosts: Vec<HostPattern>,
    pub inject: Vec<Inject>,
    pub env: Vec<EnvName>,
    pub approve: Approve,
    pub rate: Option<Rate>,
    pub mint: Option<Mint>,
    pub from: Option<Vec<String>>,
    pub ssh: Vec<SshAccount>,
    pub(crate) id: placeholder::Id,
    prefix_length: usize,
    /// The rules of each entry of `preset.mask`, in its order.
    masked_at: Vec<Rules>,
    pub(crate) only: Option<Rules>,
    pub(crate) ask: Rules,
    pub(crate) preset_ask: Rules,
    pub(crate) deny: Rules,
    pub(crate) harmless: Rules,
    pub(crate) graphql: Rules,
}

impl Credential {
    pub(crate) fn new(name: Name, entry: CredentialEntry, salt: &Salt) -> Result<Self, String> {
        static NO_PRESET: LazyLock<Service> = LazyLock::new(Service::default);
        let preset = match &entry.service {
            Some(service) => SERVICES
                .get(service.as_str())
                .ok_or_else(|| format!("there is no preset `{service}`; `garita presets` lists them"))?,
            None => &NO_PRESET,
        };
        check(&entry, preset)?;
        let (id, body) = placeholder::make(salt, &name, &preset.shape);
        let prefix = entry.prefix.as_ref().unwrap_or(&preset.shape.prefix);
        let placeholder = format!("{prefix}{body}");
        let is_ssh = !entry.ssh.is_empty();
        let mut inject = own_or(entry.inject, &preset.inject);
        if inject.is_empty() && !is_ssh {
            inject.push(Inject::Bearer);
        }
        let mut env = own_or(entry.env, &preset.env);
        if env.is_empty() && inject.contains(&Inject::Aws) {
            env.push(EnvName("AWS_ACCESS_KEY_ID".into()));
        }
        Ok(Self {
            env,
            prefix_length: prefix.len(),
            masked_at: preset.mask.iter().map(|mask| Rules::new(mask.at.iter(), Case::Ignored)).collect(),
            only: entry.only.map(|rules| Rules::new(rules.iter(), Case::Exact)),
            ask: Rules::new(entry.ask.iter(), Case::Ignored),
            preset_ask: Rules::new(preset.ask.iter(), Case::Ignored),
            deny: Rules::new(entry.deny.iter().chain(preset.deny.iter()), Case::Ignored),
            harmless: Rules::new(preset.harmless.iter(), Case::Exact),
            graphql: Rules::new(preset.graphql.iter(), Case::Ignored),
            hosts: own_or(entry.hosts, &preset.hosts),
            approve: entry.approve.unwrap_or(if is_ssh { Approve::Call } else { Approve::Writes }),
            service: entry.service,
            rate: entry.rate,
            mint: entry.mint,
            from: entry.from,
            ssh: entry.ssh.0,
            name,
            placeholder,
            preset,
            inject,
            id,
        })
    }

    /// Where the placeholder stands in the text. Files keep the prefix that it had when they were written, so the
    /// preset's own and every token's prefix count as well as today's.
    pub fn find_placeholder(&self, text: &[u8]) -> Option<Range<usize>> {
        let (current, body) = self.placeholder.split_at(self.prefix_length);
        // Nearly always it ends the text, and then no search is needed.
        let before = match text.strip_suffix(body.as_bytes()) {
            Some(before) => before,
            None => &text[..memchr::memmem::find(text, body.as_bytes())?],
        };
        let is_there = |prefix: &&str| before.ends_with(prefix.as_bytes());
        // The usual case, `Bearer PLACEHOLDER`, needs no look at the other prefixes.
        let prefix = if matches!(before.strip_suffix(current.as_bytes()), Some([] | [.., b' '])) {
            current
        } else {
            let known = TOKEN_PREFIXES.iter().map(|prefix| prefix.text);
            known.chain([current, &self.preset.shape.prefix]).filter(is_there).max_by_key(|prefix| prefix.len())?
        };
        Some(before.len() - prefix.len()..before.len() + body.len())
    }

    /// Whether the text is the placeholder and nothing else.
    pub fn is_placeholder(&self, text: &[u8]) -> bool {
        self.find_placeholder(text) == Some(0..text.len())
    }

    /// The keys whose values must be masked in a JSON reply to this action, however a server reads its path.
    pub fn masked_fields(&self, action: &Action) -> Vec<&'static str> {
        let mut fields = Vec::new();
        let Kind::Http(call) = &action.kind else { return fields };
        if self.masked_at.is_empty() {
            return fields;
        }
        let readings = readings(call.path());
        for (rules, mask) in self.masked_at.iter().zip(&self.preset.mask) {
            if !matches!(rules.find(&call.method, &action.target.host, || &readings), Match::No) {
                fields.extend(mask.fields.iter().map(String::as_str));
            }
        }
        fields
    }

    pub(crate) fn prefix(&self) -> &str {
        &self.placeholder[..self.prefix_length]
    }

    /// The `prefix` that the entry needs for its placeholder to begin as this token does.
    pub(crate) fn prefix_for(&self, token: &[u8]) -> &str {
        let current = self.prefix();
        let usual = &self.preset.shape.prefix;
        // What is stored for minting is not the token that the placeholder stands for.
        if self.preset.shape.fixed || self.mint.is_some() || self.inject.contains(&Inject::Aws) || !self.ssh.is_empty()
        {
            return current;
        }
        if !current.is_empty() && token.starts_with(current.as_bytes()) {
            return current;
        }
        match prefix_of_token(token) {
            Some(known) if usual.is_empty() || !token.starts_with(usual.as_bytes()) => known.text,
            _ => usual,
        }
    }

    pub fn is_bound_to(&self, target: &Target) -> bool {
        self.hosts.iter().any(|pattern| pattern.matches(target, 443))
    }

    pub fn logs_in_as(&self, user: &str, target: &Target) -> bool {
        self.ssh.iter().any(|account| account.user == user && account.host.matches(target, 22))
    }

    /// Its hosts or SSH accounts, for a person to read.
    pub fn destinations(&self) -> Vec<String> {
        self.hosts.iter().map(ToString::to_string).chain(self.ssh.iter().map(ToString::to_string)).collect()
    }
}

fn own_or<T: Clone>(own: List<T>, preset: &[T]) -> Vec<T> {
    if own.is_empty() { preset.to_vec() } else { own.0 }
}

fn check(entry: &CredentialEntry, preset: &Service) -> Result<(), String> {
    let hosts = if entry.hosts.is_empty() { &preset.hosts } else { &entry.hosts };
    let mut rules = entry.only.iter().flat_map(|only| only.iter()).chain(entry.ask.iter()).chain(entry.deny.iter());
    if entry.from.as_ref().is_some_and(Vec::is_empty) {
        return Err("`from` needs a command".into());
    }
    let is_prefix_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if entry.prefix.as_ref().is_some_and(|prefix| prefix.len() > 32 || !prefix.bytes().all(is_prefix_byte)) {
        return Err("`prefix` takes up to 32 letters, digits, dots, dashes and underscores".into());
    }
    if !entry.ssh.is_empty() {
        let http = [
            entry.prefix.is_some(),
            entry.service.is_some(),
            entry.mint.is_some(),
            entry.only.is_some(),
            rules.next().is_some(),
        ];
        if http.contains(&true) || !(hosts.is_empty() && entry.inject.is_empty() && entry.env.is_empty()) {
            return Err("an `ssh` credential takes only `approve`, `rate` and `from` besides".into());
        }
        return Ok(());
    }
    if hosts.is_empty() {
        return Err("it needs `hosts`, `service` or `ssh`".into());
    }
    // A slip in a rule's host would otherwise leave a deny that never matches.
    let is_stray = |host: &crate::Host| !hosts.iter().any(|pattern| pattern.matches_host(host));
    if let Some(stray) = rules.filter_map(|rule| rule.host()?.exact()).find(is_stray) {
        return Err(format!("a rule names `{stray}`, which is not among its hosts; a path begins with /"));
    }
    entry.mint.as_ref().map_or(Ok(()), check_mint)
}

fn check_mint(mint: &Mint) -> Result<(), String> {
    let needs = |present: bool, keys| if present { Ok(()) } else { Err(format!("`{}` needs {keys}", mint.kind)) };
    if mint.token_url.is_some() && mint.token_target().is_none() {
        return Err("`token_url` must be an https:// URL".into());
    }
    match mint.kind {
        MintKind::OauthRefresh | MintKind::OauthClient => needs(mint.token_url.is_some(), "`token_url`"),
        MintKind::GithubApp => needs(mint.app_id.and(mint.installation_id).is_some(), "`app_id` and `installation_id`"),
        MintKind::GoogleServiceAccount => needs(!mint.scopes.is_empty(), "`scopes`"),
    }
}

#[cfg(test)]
mod tests {
    use crate::edit::with_prefix_of_token;
    use crate::{Action, Policy};

    const BODY: &str = "0123456789abcdefghijklmn";

    fn policy(text: &str) -> Policy {
        Policy::parse(text, &[0; 32]).unwrap()
    }

    fn after_storing(text: &str, prefix: &str) -> String {
        with_prefix_of_token(&policy(text), &"a".parse().unwrap(), format!("{prefix}{BODY}").as_bytes())
            .unwrap()
            .unwrap_or(text.into())
    }

    fn placeholder(text: &str) -> String {
        policy(text).credential("a").unwrap().placeholder.clone()
    }

    #[test]
    fn a_placeholder_without_a_prefix_key_is_the_one_that_older_vaults_gave() {
        assert_eq!(placeholder("credentials: {a: {service: stripe}}"), "sk_live_garita41a0370c3d9f42773a59e8e016");
    }

    #[test]
    fn a_placeholder_follows_its_tokens_prefix_and_the_earlier_forms_still_count() {
        let live = "credentials:\n  a:\n    service: stripe  # mine\n";
        let test = after_storing(live, "sk_test_");
        assert!(placeholder(&test).starts_with("sk_test_garita"));
        assert_eq!(after_storing(&test, "sk_live_"), live);
        assert_eq!(after_storing(&test, "unknown_"), live);

        for (text, other) in [(live, test.as_str()), (test.as_str(), live)] {
            let policy = policy(text);
            let credential = policy.credential("a").unwrap();
            let header = format!("Bearer {} ", placeholder(other));
            assert_eq!(credential.find_placeholder(header.as_bytes()), Some(7..header.len() - 1));
            assert!(!credential.is_placeholder(placeholder(other).replace("sk_", "xx_").as_bytes()));
        }
    }

    #[test]
    fn only_a_prefix_that_clients_can_live_with_is_kept() {
        for (entry, prefix, expected) in [
            ("hosts: a.example", "ghp_", "ghp_garita"),
            ("hosts: a.example", "", "garita"),
            ("service: anthropic", "sk-ant-api03-", "sk-ant-api03-garita"),
            ("service: github", "github_pat_", "github_pat_garita"),
            ("service: fly", "fm2_", "garita"),
            ("service: aws", "ASIA", "AKIAgarita"),
        ] {
            let text = after_storing(&format!("credentials:\n  a:\n    {entry}\n"), prefix);
            assert!(placeholder(&text).starts_with(expected), "{text}");
        }
    }

    #[test]
    fn fields_are_masked_under_every_spelling_of_the_path() {
        let policy = policy("credentials: {a: {service: gitlab}}");
        let is_masked = |path: &str| {
            let action = Action::of_request("GET", &format!("https://gitlab.com{path}")).unwrap();
            policy.credential("a").unwrap().masked_fields(&action).contains(&"runners_token")
        };
        for path in ["/api/v4/projects/1", "/API/v4//projects/a%2Fb?x", "/api/v4/x/../%70rojects/1.json"] {
            assert!(is_masked(path), "{path}");
        }
        assert!(!is_masked("/api/v4/projects/1/repository/files/a.json/raw"));
    }
}
