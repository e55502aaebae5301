//! Which host a file names for a credential. That host always wins over what the token's shape suggests: a private
//! registry may issue tokens that look like the public one's.

use std::collections::HashSet;

use garita_policy::Target;
use garita_policy::presets::{SERVICES, Service};
use garita_policy::sensitive::names_a_secret;
use garita_policy::text::BOM;

use super::addresses::{Address, NamedHost, normalized, parse_address};
use super::scopes::{Scope, Scopes};
use super::settings::Setting;

/// Services for which even a vague setting means one's own installation.
const SELF_HOSTED: [&str; 7] = ["github", "gitlab", "gitea", "sentry", "jira", "kubernetes", "pypi"];
/// What is left of a credential's name without these words says what it is for.
const SECRET_WORDS: [&str; 16] = [
    "token",
    "authtoken",
    "npmauthtoken",
    "key",
    "apikey",
    "secret",
    "password",
    "authorization",
    "api",
    "access",
    "auth",
    "oauth",
    "personal",
    "private",
    "id",
    "x",
];

/// Each credential is compared with each address, so past this many of either, no host is looked for.
pub const MOST_TOKENS: usize = 200;

pub struct HostFinder<'a> {
    content: &'a str,
    scopes: Scopes,
    is_past_limit: bool,
    /// The hosts of all the file's URLs, and of its settings such as `host` and `server`.
    mentioned: HashSet<NamedHost>,
}

/// A credential, with what its name and shape say of it.
struct Subject<'a> {
    setting: &'a Setting<'a>,
    /// Its position among the file's credentials.
    number: usize,
    service: Option<&'static str>,
    /// `work_gitlab` for `WORK_GITLAB_TOKEN`. It is empty for a generic name, such as `password` or any header's.
    stem: String,
    /// Whether it is named as a variable of a `.env` or a shell is.
    is_variable: bool,
}

impl<'a> HostFinder<'a> {
    pub fn new(content: &'a str, settings: &[Setting], credentials: &[&Setting]) -> Self {
        let scopes = Scopes::of(content, settings, credentials, |name| Address::of(name, "").is_some());
        let lines = content.split(['\r', '\n']).filter(|line| !line.trim_start().starts_with(['#', ';']));
        let mut mentioned: HashSet<NamedHost> = lines.flat_map(urls_in).map(parse_address).collect();
        let generic = scopes.all.iter().flat_map(addresses).filter(|address| address.stem.is_empty());
        mentioned.extend(generic.map(|address| parse_address(address.value)));
        let is_crowded = |scope: &Scope| scope.settings.len() > MOST_TOKENS;
        let is_past_limit = credentials.len() > MOST_TOKENS || scopes.all.iter().any(is_crowded);
        Self { content, scopes, is_past_limit, mentioned }
    }

    /// `number` is the setting's position among the credentials.
    pub fn host_of(&self, setting: &Setting, number: usize, service: Option<&'static str>) -> NamedHost {
        if self.is_past_limit {
            return NamedHost::Unclear;
        }
        let scope = self.scopes.innermost(number);
        let is_header = scope.label.to_ascii_lowercase().ends_with("headers");
        let is_upper_case = !setting.name.is_empty() && setting.name == setting.name.to_ascii_uppercase();
        let is_variable = is_upper_case && !is_header && !scope.is_section;
        // The word before a token that was known by its shape alone is no name.
        let is_named = !is_header && (is_variable || names_a_secret(setting.name));
        let stem = if is_named { stem_of(setting.name) } else { String::new() };
        let subject = &Subject { setting, number, service, stem, is_variable };

        let named = self.in_own_entry(subject).or_else(|| self.in_scopes(subject));
        match named.unwrap_or_else(|| self.elsewhere(subject)) {
            NamedHost::Tls(target) if subject.is_usual(&target) => NamedHost::Usual,
            named => named,
        }
    }

    /// In the credential's own name, value or line.
    fn in_own_entry(&self, subject: &Subject) -> Option<NamedHost> {
        let Setting { name, value, span, .. } = subject.setting;
        if subject.setting.url_login().is_some() {
            return Some(parse_address(value));
        }
        // npm leaves the scheme out, and gives it with the registry.
        if let Some(place) = name.strip_prefix("//") {
            let authority = place.split('/').next().unwrap_or_default().trim_end_matches(":_authToken");
            let is_plain = self.content.contains(&format!("http://{authority}"));
            return Some(if is_plain { NamedHost::WithoutTls } else { parse_address(authority) });
        }
        // RubyGems keys its tokens by URL, Composer by host, and Bundler spells the host into a variable's name.
        if name.contains("://") {
            return Some(parse_address(name));
        }
        let label = self.scopes.innermost(subject.number).label.as_str();
        if matches!(label, "github-oauth" | "gitlab-oauth" | "gitlab-token" | "bearer") {
            return Some(parse_address(name));
        }
        if let Some(spelled) = name.strip_prefix("BUNDLE_").filter(|spelled| spelled.contains("__")) {
            let host = spelled.replace("___", "-").replace("__", ".");
            return Some(parse_address(&host.replace("HTTPS://", "")));
        }
        netrc_machine(&self.content[..span.start]).or_else(|| subject.url_on_line(self.content))
    }

    /// In a setting beside the credential, or in the label of a scope that holds it. The innermost wins.
    fn in_scopes(&self, subject: &Subject) -> Option<NamedHost> {
        let is_generic = subject.stem.is_empty();
        let scopes: Vec<&Scope> = self.scopes.around(subject.number).collect();
        for (at, scope) in scopes.iter().enumerate() {
            let hosts: Vec<NamedHost> = addresses(scope).filter_map(|address| subject.host_in(&address)).collect();
            if !hosts.is_empty() {
                return Some(subject.one_of(hosts));
            }
            // gh's file has a host as each top-level key, even one with no dot.
            let is_gh_host = subject.setting.name == "oauth_token" && at + 2 == scopes.len();
            if is_gh_host && (!scope.is_section || scope.label.contains('.')) {
                return Some(parse_address(&scope.label));
            }
            if is_generic && let Some(host) = host_in_label(scope) {
                return Some(host);
            }
        }
        None
    }

    /// A bare `token` may belong to an address in another part of the file, as it does in a kubeconfig.
    fn elsewhere(&self, subject: &Subject) -> NamedHost {
        let is_usual = |host: &NamedHost| matches!(host, NamedHost::Tls(target) if subject.is_usual(target));
        if subject.stem.is_empty() && !self.mentioned.iter().all(is_usual) {
            return NamedHost::Unclear;
        }
        NamedHost::None
    }
}

impl Subject<'_> {
    fn preset(&self) -> Option<&'static Service> {
        SERVICES.get(self.service?)
    }

    fn is_usual(&self, target: &Target) -> bool {
        self.preset().is_some_and(|preset| preset.hosts.iter().any(|host| host.matches(target, 443)))
    }

    /// The words with which the variables of the token's service begin: `github` and `gh`.
    fn service_words(&self) -> Vec<String> {
        let variables = self.preset().into_iter().flat_map(|preset| preset.env.iter());
        let first_words = variables.filter_map(|variable| variable.0.split('_').next());
        first_words.chain(self.service).map(str::to_ascii_lowercase).collect()
    }

    /// What an address beside the credential says of its host, or `None` where it is about something else.
    fn host_in(&self, address: &Address) -> Option<NamedHost> {
        let stem = &self.stem;
        let service_words = self.service_words();
        let is_of_service = service_words.contains(&address.stem);
        if address.stem != *stem && !is_of_service {
            return None;
        }
        let host = parse_address(address.value);
        if matches!(&host, NamedHost::Tls(target) if self.is_usual(target)) {
            return Some(host);
        }
        let is_sure = if address.stem != *stem {
            // `GH_HOST` holds for `GITHUB_TOKEN`, but perhaps not for `WORK_GITHUB_TOKEN`.
            service_words.contains(stem) && (!address.is_vague || self.is_self_hosted())
        } else if stem.is_empty() {
            // A tool's own file pairs `url` with `token`. In a `.env`, `URL` may be anything.
            !self.is_variable
        } else {
            let names_service = stem.split('_').any(|word| service_words.iter().any(|own| own == word));
            !address.is_vague || self.service.is_none() || (names_service && self.is_self_hosted())
        };
        Some(if is_sure { host } else { NamedHost::Unclear })
    }

    /// The URL in a short line that holds both, such as a `curl` command or a TOML table.
    fn url_on_line(&self, content: &str) -> Option<NamedHost> {
        const REACH: usize = 1024;
        let span = &self.setting.span;
        let before = &content[content.floor_char_boundary(span.start.saturating_sub(REACH))..span.start];
        let after = &content[span.end..content.floor_char_boundary(span.end + REACH)];
        let before = before.rsplit(['\r', '\n']).next().unwrap_or_default();
        let after = after.split(['\r', '\n', '#']).next().unwrap_or_default();
        let is_json = content.trim_start_matches(BOM).trim_start().starts_with('{');
        let is_keyed_by_url = before.contains("://") && before.trim_end_matches([' ', '"', '\'']).ends_with(':');
        if is_json || !(self.stem.is_empty() || is_keyed_by_url) {
            return None;
        }
        let hosts: Vec<NamedHost> = urls_in(before).chain(urls_in(after)).map(parse_address).collect();
        (!hosts.is_empty()).then(|| self.one_of(hosts))
    }

    fn one_of(&self, hosts: Vec<NamedHost>) -> NamedHost {
        let is_usual = |host: &NamedHost| matches!(host, NamedHost::Tls(target) if self.is_usual(target));
        if hosts.iter().all(is_usual) || hosts.iter().all(|host| *host == hosts[0]) {
            return hosts[0].clone();
        }
        NamedHost::Unclear
    }

    fn is_self_hosted(&self) -> bool {
        self.service.is_some_and(|service| SELF_HOSTED.contains(&service))
    }
}

fn stem_of(name: &str) -> String {
    let name = normalized(name);
    let mut words: Vec<&str> = name.split('_').collect();
    while words.last().is_some_and(|last| last.is_empty() || SECRET_WORDS.contains(last)) {
        words.pop();
    }
    words.join("_")
}

fn urls_in(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split([' ', '\t', '"', '\'', '=', ',']);
    words.filter(|word| word.contains("://")).map(|url| url.trim_end_matches(':'))
}

fn addresses(scope: &Scope) -> impl Iterator<Item = Address<'_>> {
    let all = scope.settings.iter().filter_map(|(name, value)| Address::of(name, value));
    // CI sets `GITHUB_REPOSITORY=owner/name`, which is no address.
    all.filter(|address| address.value.contains(['.', ':', '$']) || !address.value.contains('/'))
}

fn host_in_label(scope: &Scope) -> Option<NamedHost> {
    // `[http "https://host"]` and `credentials "host" {` quote it.
    let quoted = scope.label.split('"').nth(1);
    let label = quoted.unwrap_or(&scope.label);
    match label.to_ascii_lowercase().as_str() {
        "pypi" => Some(parse_address("upload.pypi.org")),
        "testpypi" => Some(parse_address("test.pypi.org")),
        _ if label.contains("//") => Some(parse_address(label.trim_start_matches("//"))),
        _ if !label.contains('.') || label.contains(['_', '/']) => None,
        // A dotted heading may be a host, or a path of TOML's tables.
        _ if scope.is_section && quoted.is_none() => Some(NamedHost::Unclear),
        _ => Some(parse_address(label)),
    }
}

/// The `machine` of the netrc entry whose password follows this text.
fn netrc_machine(before: &str) -> Option<NamedHost> {
    let mut words = before.trim_end_matches('"').split_whitespace().rev();
    if words.next() != Some("password") {
        return None;
    }
    // The rest of an entry is a login and an account.
    let mut following = "";
    for word in words.take(6) {
        match word.trim_start_matches(BOM) {
            "machine" => return Some(parse_address(following)),
            "default" => return Some(NamedHost::Unclear),
            _ => following = word,
        }
    }
    None
}
