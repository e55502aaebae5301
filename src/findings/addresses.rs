//! Settings that hold a URL or a host, and what they name.

use garita_policy::Target;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NamedHost {
    None,
    /// One of the hosts of the token's own preset.
    Usual,
    Tls(Target),
    /// A Postgres server.
    Database,
    /// A URL of any other scheme than `https`.
    WithoutTls,
    /// The file names several, or one that may or may not be meant for this token.
    Unclear,
}

/// How the name of a setting ends that says where an API is. A longer ending comes before its own end.
const API_ENDINGS: [&str; 16] = [
    "base_url",
    "baseurl",
    "server_url",
    "serverurl",
    "httpurl",
    "api_url",
    "api_host",
    "api_base",
    "api_endpoint",
    "endpoint_url",
    "endpoint",
    "config_registry",
    "registry",
    "repository_url",
    "npmregistryserver",
    "server",
];
/// These may as well say where an app is deployed, or which page a person opens.
const VAGUE_ENDINGS: [&str; 4] = ["url", "uri", "host", "repository"];

/// A setting that holds a URL or a host.
pub struct Address<'a> {
    /// Its name without the ending: `openai` for `OPENAI_BASE_URL`.
    pub stem: String,
    pub is_vague: bool,
    pub value: &'a str,
}

impl<'a> Address<'a> {
    pub fn of(name: &str, value: &'a str) -> Option<Self> {
        let name = normalized(name);
        // AWS adds a service to it, as in `AWS_ENDPOINT_URL_S3`.
        let name = if name.starts_with("aws_endpoint_url") || name == "endpoint_url" { "aws_endpoint" } else { &name };
        let stem_before = |ending: &&str| {
            let stem = name.strip_suffix(ending)?;
            (stem.is_empty() || stem.ends_with('_')).then(|| stem.trim_end_matches('_').to_owned())
        };
        if let Some(stem) = API_ENDINGS.iter().find_map(stem_before) {
            return Some(Self { stem, is_vague: false, value });
        }
        let stem = VAGUE_ENDINGS.iter().find_map(stem_before)?;
        Some(Self { stem, is_vague: true, value })
    }
}

/// A setting's name in lower case, with `_` between its words.
pub fn normalized(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '.'], "_")
}

/// A URL, or a host with or without a path.
pub fn parse_address(address: &str) -> NamedHost {
    let rest = match address.split_once("://") {
        Some((scheme, rest)) if scheme.to_ascii_lowercase().ends_with("https") => rest,
        Some(_) => return NamedHost::WithoutTls,
        None => address,
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let without_login = authority.rsplit('@').next().unwrap_or_default();
    Target::parse(without_login, 443).map_or(NamedHost::Unclear, NamedHost::Tls)
}
