//! Which host a file names for a credential. That host always wins over what the token's shape suggests: a private
//! registry may issue tokens that look like the public one's.

use garita_policy::Target;
use garita_policy::presets::{SERVICES, Service};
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

pub struct HostFinder<'a> {
    content: &'a str,
    scopes: Scopes,
}

/// A credential, with what its name and shape say of it.
pub struct Subject<'a> {
    pub setting: &'a Setting<'a>,
    /// Its position among the file's credentials.
    pub number: usize,
    pub service: Option<&'static str>,
}

impl<'a> HostFinder<'a> {
    pub fn new(content: &'a str, settings: &[Setting], credentials: &[&Setting]) -> Self {
        let scopes = Scopes::of(content, settings, credentials, |name| Address::of(name, "").is_some());
        Self { content, scopes }
    }

    pub fn host_of(&self, subject: &Subject) -> NamedHost {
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
        let label = self.scopes.around(subject.number).next().map_or("", |scope| &scope.label);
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
        let is_generic = subject.stem().is_empty();
        let scopes: Vec<&Scope> = self.scopes.around(subject.number).collect();
        for (at, scope) in scopes.iter().enumerate() {
            let hosts: Vec<NamedHost> = addresses(scope).filter_map(|address| subject.host_in(&address)).collect();
            if !hosts.is_empty() {
                return Some(subject.one_of(hosts));
            }
            // gh's file has a host as each top-level key, even one with no dot.
            let is_gh_host = subject.setting.name == "oauth_token" && at + 2 == scopes.len();
            if is_gh_host {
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
        if !subject.stem().is_empty() {
            return NamedHost::None;
        }
        let mut all = self.scopes.all.iter().flat_map(addresses).filter(|address| address.stem.is_empty());
        let is_usual = |address: Address| match parse_address(address.value) {
            NamedHost::Tls(target) => subject.is_usual(&target),
            _ => false,
        };
        if all.all(is_usual) { NamedHost::None } else { NamedHost::Unclear }
    }
}

impl Subject<'_> {
    fn preset(&self) -> Option<&'static Service> {
        SERVICES.get(self.service?)
    }

    fn is_usual(&self, target: &Target) -> bool {
        self.preset().is_some_and(|preset| preset.hosts.iter().any(|host| host.matches(target, 443)))
    }

    /// `work_gitlab` for `WORK_GITLAB_TOKEN`, and nothing for a generic name such as `password`.
    fn stem(&self) -> String {
        let name = normalized(self.setting.name);
        let mut words: Vec<&str> = name.split('_').collect();
        while words.last().is_some_and(|last| last.is_empty() || SECRET_WORDS.contains(last)) {
            words.pop();
        }
        words.join("_")
    }

    /// The words with which the variables of the token's service begin: `github` and `gh`.
    fn service_words(&self) -> Vec<String> {
        let variables = self.preset().into_iter().flat_map(|preset| preset.env.iter());
        let first_words = variables.filter_map(|variable| variable.0.split('_').next());
        first_words.chain(self.service).map(str::to_ascii_lowercase).collect()
    }

    /// What an address beside the credential says of its host, or `None` where it is about something else.
    fn host_in(&self, address: &Address) -> Option<NamedHost> {
        let stem = self.stem();
        let service_words = self.service_words();
        let is_of_service = service_words.contains(&address.stem);
        if address.stem != stem && !is_of_service {
            return None;
        }
        let host = parse_address(address.value);
        if matches!(&host, NamedHost::Tls(target) if self.is_usual(target)) {
            return Some(host);
        }
        let is_sure = if address.stem != stem {
            // `GH_HOST` holds for `GITHUB_TOKEN`, but perhaps not for `WORK_GITHUB_TOKEN`.
            service_words.contains(&stem) && (!address.is_vague || self.is_self_hosted())
        } else if stem.is_empty() {
            // A tool's own file pairs `url` with `token`. In a `.env`, `URL` may be anything.
            !self.is_variable()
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
        if is_json || !(self.stem().is_empty() || is_keyed_by_url) {
            return None;
        }
        let words = [before, after].into_iter().flat_map(|part| part.split([' ', '\t', '"', '\'', '=', ',']));
        let urls = words.filter(|word| word.contains("://"));
        let hosts: Vec<NamedHost> = urls.map(|url| parse_address(url.trim_end_matches(':'))).collect();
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

    fn is_variable(&self) -> bool {
        !self.setting.name.contains(|letter: char| letter.is_ascii_lowercase())
    }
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
    match label {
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
