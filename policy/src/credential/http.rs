//! A credential that goes into HTTPS requests: where it may go, its place there, and its rules.

use crate::action::HttpAction;
use crate::error::Problem;
use crate::file::{CredentialEntry, List, Mint, RuleLists};
use crate::host::{HostPattern, Target};
use crate::keywords::MintKind;
use crate::path::readings;
use crate::presets::{Service, prefix_of_token};
use crate::rules::{Case, Match, Rule, Rules};
use crate::values::{EnvName, Inject, Name};

pub struct HttpCredential {
    pub service: Option<Name>,
    /// An empty one where the entry names no service.
    pub preset: &'static Service,
    pub hosts: Vec<HostPattern>,
    /// Never empty.
    pub inject: Vec<Inject>,
    pub env: Vec<EnvName>,
    pub mint: Option<Mint>,
    pub(crate) only: Option<Rules>,
    pub(crate) ask: Rules,
    pub(crate) preset_ask: Rules,
    pub(crate) allow: Rules,
    pub(crate) deny: Rules,
    /// What `deny` leaves alone. It lifts nothing that the preset denies.
    pub(crate) deny_except: Rules,
    pub(crate) preset_deny: Rules,
    pub(crate) harmless: Rules,
    pub(crate) graphql: Rules,
    /// The rules of each entry of `preset.mask`, in its order.
    masked_at: Vec<Rules>,
}

impl HttpCredential {
    pub(super) fn new(entry: CredentialEntry, preset: &'static Service) -> Result<Self, Problem> {
        let hosts = own_or_preset(&entry.hosts, &preset.hosts);
        let RuleLists { only, ask, allow, deny } = entry.parse_rules::<Rule>()?;
        let only_list = only.as_deref().unwrap_or_default();
        let lists = [
            ("only", only_list),
            ("ask", &ask),
            ("allow", &allow),
            ("deny", &deny),
            ("deny_except", &entry.deny_except),
        ];
        check_hosts(&hosts, &lists)?;
        if let Some(mint) = &entry.mint {
            check_mint(mint)?;
        }
        let mut inject = own_or_preset(&entry.inject, &preset.inject);
        if inject.is_empty() {
            inject.push(Inject::Bearer);
        }
        let mut env = own_or_preset(&entry.env, &preset.env);
        if env.is_empty() && inject.contains(&Inject::Aws) {
            env.push(EnvName("AWS_ACCESS_KEY_ID".into()));
        }
        Ok(Self {
            service: entry.service,
            preset,
            hosts,
            inject,
            env,
            mint: entry.mint,
            only: only.map(|rules| Rules::new(rules.iter(), Case::Exact)),
            ask: Rules::new(&ask, Case::Ignored),
            preset_ask: Rules::new(preset.ask.iter(), Case::Ignored),
            allow: Rules::new(&allow, Case::Exact),
            deny: Rules::new(deny.iter(), Case::Ignored),
            deny_except: Rules::new(entry.deny_except.iter(), Case::Exact),
            preset_deny: Rules::new(preset.deny.iter(), Case::Ignored),
            harmless: Rules::new(preset.harmless.iter(), Case::Exact),
            graphql: Rules::new(preset.graphql.iter(), Case::Ignored),
            masked_at: preset.mask.iter().map(|mask| Rules::new(mask.at.iter(), Case::Ignored)).collect(),
        })
    }

    pub fn is_bound_to(&self, target: &Target) -> bool {
        self.hosts.iter().any(|pattern| pattern.matches(target, 443))
    }

    /// The keys whose values must be masked in a JSON reply to this action, however a server reads its path.
    pub fn masked_fields(&self, action: &HttpAction) -> Vec<&'static str> {
        let mut fields = Vec::new();
        if self.masked_at.is_empty() {
            return fields;
        }
        let readings = readings(action.path());
        for (rules, mask) in self.masked_at.iter().zip(&self.preset.mask) {
            if !matches!(rules.find(&action.method, &action.target.host, || &readings), Match::No) {
                fields.extend(mask.fields.iter().map(String::as_str));
            }
        }
        fields
    }

    /// The prefix that a placeholder needs in order to begin as this token does. `current` is the one that it has.
    pub(crate) fn prefix_for<'a>(&self, token: &[u8], current: &'a str) -> &'a str {
        let usual = &self.preset.shape.prefix;
        // What is stored for minting or signing is not the token that the placeholder stands for.
        if self.preset.shape.fixed || self.mint.is_some() || self.inject.contains(&Inject::Aws) {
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
}

fn own_or_preset<T: Clone>(own: &List<T>, preset: &[T]) -> Vec<T> {
    if own.is_empty() { preset.to_vec() } else { own.to_vec() }
}

fn check_hosts(hosts: &[HostPattern], rule_lists: &[(&str, &[Rule])]) -> Result<(), Problem> {
    if hosts.is_empty() {
        return Err("it needs `hosts`, `service`, `ssh`, `sign` or `postgres`".into());
    }
    // A typing mistake in a rule's host would otherwise leave a deny that never matches.
    for (key, rules) in rule_lists {
        for (index, rule) in rules.iter().enumerate() {
            if let Some(host) = rule.host().and_then(HostPattern::exact)
                && !hosts.iter().any(|pattern| pattern.matches_host(&host))
            {
                let problem = format!("a rule names `{host}`, which is not among its hosts; a path begins with /");
                return Err(Problem::at(&[key, &index.to_string()], problem));
            }
        }
    }
    Ok(())
}

fn check_mint(mint: &Mint) -> Result<(), Problem> {
    if mint.token_url.as_ref().is_some_and(|url| Target::of_https_url(url).is_none()) {
        return Err(Problem::at(&["mint", "token_url"], "`token_url` must be an https:// URL"));
    }
    let missing = match mint.kind {
        MintKind::OauthRefresh | MintKind::OauthClient if mint.token_url.is_none() => "`token_url`",
        MintKind::GithubApp if mint.app_id.is_none() || mint.installation_id.is_none() => {
            "`app_id` and `installation_id`"
        }
        MintKind::GoogleServiceAccount if mint.scopes.is_empty() => "`scopes`",
        _ => return Ok(()),
    };
    Err(Problem::at(&["mint"], format!("`{}` needs {missing}", mint.kind)))
}
