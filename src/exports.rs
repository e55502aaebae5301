//! The variables that point a program at Garita and hand it its placeholders.
//!
//! The daemon, which has the policy, works out [`from_policy`]. The launcher turns that into [`variables`].

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use garita_admin::protocol::{DatabaseExport, Exports, SigningKey};
use garita_gate::Snapshot;
use garita_policy::presets::Git;
use garita_policy::variables::{CA_VARIABLES, PROXY_VARIABLES};
use garita_policy::{
    Credential, CredentialKind, DatabaseAccount, HostPattern, HttpCredential, Inject, Name, Policy, Target,
};
use sha2::{Digest, Sha256};

/// Files in the public folder.
pub const BUNDLE: &str = "ca.pem";
pub const JAVA_STORE: &str = "ca.jks";
pub const ALLOWED_SIGNERS: &str = "allowed_signers";
pub const HASHED_ROOTS: &str = "certs";
pub const NSS_STORE: &str = "cert9.db";
pub const KNOWN_HOSTS: &str = "known_hosts";

/// AWS's clients will not sign without a secret key. Garita throws their signature away.
pub const AWS_STAND_IN: &str = "garita-signs-with-the-real-key";
/// The variable from which Garita's own clients take the proxy's address.
pub const PROXY_VARIABLE: &str = "GARITA_PROXY";

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// The network in which a session's clients run.
#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// A client reaches Garita only if it is told to.
    Host,
    /// Every connection but those to loopback arrives at Garita, and the system's trust stores hold its certificate.
    Own,
}

/// The exports for a session with every credential, or only those in `scope`.
pub fn from_policy(snapshot: &Snapshot, scope: Option<&[Name]>) -> Exports {
    let policy = &snapshot.policy;
    let in_scope = |credential: &&Credential| scope.is_none_or(|scope| scope.contains(&credential.name));
    let mut credentials: Vec<&Credential> = policy.credentials().map(AsRef::as_ref).filter(in_scope).collect();
    credentials.retain(|credential| !policy.is_for_export(&credential.name));
    let mut exports = Exports::default();
    for credential in &credentials {
        match &credential.kind {
            CredentialKind::Http(http) => {
                add_placeholders(&mut exports, credential, http);
                if !is_tools_login(policy, http) {
                    exports.application_variables.extend(http.env.iter().map(|variable| variable.0.clone()));
                }
            }
            CredentialKind::Ssh(_) => exports.has_ssh = true,
            CredentialKind::Signing if snapshot.has_secret(credential) => {
                let public_key = snapshot.public_key(credential);
                exports.signing_keys.push(SigningKey { name: credential.name.clone(), public_key });
            }
            CredentialKind::Signing => {}
            CredentialKind::Postgres(postgres) => {
                exports.databases.extend(postgres.env.iter().map(|variable| DatabaseExport {
                    variable: variable.0.clone(),
                    account: postgres.accounts[0].for_policy(),
                    placeholder: credential.placeholder.to_string(),
                }));
            }
        }
    }
    exports.withheld_signing_key = policy
        .credentials()
        .find(|credential| matches!(credential.kind, CredentialKind::Signing) && !in_scope(&credential.as_ref()))
        .map(|credential| credential.name.clone());
    add_shared_files(&mut exports, &credentials);
    exports.git = git_settings(&credentials);
    for name in LOOPBACK {
        if name.parse().is_ok_and(|host| policy.http_credentials_of(&host).next().is_some()) {
            exports.proxied_loopback.push(name.into());
        }
    }
    exports
}

fn is_tools_login(policy: &Policy, http: &HttpCredential) -> bool {
    let mut hosts = http.hosts.iter().filter_map(HostPattern::exact);
    http.preset.git.is_some()
        || !http.preset.files.is_empty()
        || !http.preset.lines.is_empty()
        || http.inject.contains(&Inject::Aws)
        || hosts.any(|host| policy.is_model_api(&Target { host, port: 443 }))
}

fn add_placeholders(exports: &mut Exports, credential: &Credential, http: &HttpCredential) {
    let host = http.hosts.first().map(ToString::to_string).unwrap_or_default();
    for (variable, value) in &http.preset.extra_env {
        exports.placeholders.entry(variable.clone()).or_insert(fill(value, credential, &host));
    }
    for (variable, text) in &http.preset.files {
        let file = format!("{}.{}", credential.name, variable.to_ascii_lowercase());
        exports.files.entry(variable.clone()).or_default().push((file, fill(text, credential, &host)));
    }
    if http.inject.contains(&Inject::Aws) {
        exports.placeholders.insert("AWS_SECRET_ACCESS_KEY".into(), AWS_STAND_IN.into());
    }
    for variable in &http.env {
        exports.placeholders.insert(variable.0.clone(), credential.placeholder.to_string());
    }
}

/// Adds the files that several credentials share, such as npm's, which has a line for each registry.
fn add_shared_files(exports: &mut Exports, credentials: &[&Credential]) {
    let mut texts: BTreeMap<&String, String> = BTreeMap::new();
    for credential in credentials {
        let Some(http) = credential.http() else { continue };
        for (variable, line) in &http.preset.lines {
            let lines = http.hosts.iter().map(|host| fill(line, credential, &host.to_string()) + "\n");
            texts.entry(variable).or_default().extend(lines);
        }
    }
    for (variable, text) in texts {
        // Sessions with different credentials use the public folder at the same time.
        let file = format!("{}.{}", hex::encode(&Sha256::digest(&text)[..8]), variable.to_ascii_lowercase());
        exports.files.insert(variable.clone(), vec![(file, text)]);
    }
}

fn fill(template: &str, credential: &Credential, host: &str) -> String {
    template
        .replace("{name}", credential.name.as_str())
        .replace("{placeholder}", credential.placeholder.as_str())
        .replace("{host}", host)
}

/// Lets a plain `git clone https://…` find its placeholder, on hosts where only one credential could be meant.
fn git_settings(credentials: &[&Credential]) -> Vec<(String, String)> {
    let accounts = credentials.iter().flat_map(|credential| credential.ssh_accounts());
    let ssh_hosts: Vec<String> = accounts.map(|account| account.host.to_string()).collect();
    let mut settings = Vec::new();
    for (host, credentials) in by_git_host(credentials) {
        let [credential] = credentials[..] else { continue };
        let Some(http) = credential.http() else { continue };
        let user = match (&http.inject[0], &http.preset.git) {
            (Inject::Basic(user), _) | (_, Some(Git { user, .. })) => Some(user),
            (Inject::Bearer, None) => None,
            _ => continue,
        };
        // The empty value sets the user's own helpers aside, or they would store the placeholder over a real token.
        let helper = format!("credential.https://{host}.helper");
        let placeholder = &credential.placeholder;
        settings.push((helper.clone(), String::new()));
        settings.push((helper, format!("!f() {{ echo username=garita; echo password={placeholder}; }}; f")));
        if let Some(user) = user {
            // A header saves git's first, anonymous try, and works under agents that turn helpers off.
            let basic = BASE64_STANDARD.encode(format!("{user}:{placeholder}"));
            settings.push((format!("http.https://{host}/.extraHeader"), format!("Authorization: Basic {basic}")));
        }
        if http.preset.git.is_some() && !ssh_hosts.contains(&host) {
            for ssh in [format!("git@{host}:"), format!("ssh://git@{host}/")] {
                settings.push((format!("url.https://{host}/.insteadOf"), ssh));
            }
        }
    }
    settings
}

/// The credentials that git could use at each host.
fn by_git_host<'a>(credentials: &[&'a Credential]) -> BTreeMap<String, Vec<&'a Credential>> {
    let mut by_host: BTreeMap<String, Vec<&Credential>> = BTreeMap::new();
    for credential in credentials {
        let Some(http) = credential.http() else { continue };
        let hosts = match (&http.preset.git, &http.service) {
            (Some(Git { host: Some(host), .. }), _) if http.hosts.contains(host) => std::slice::from_ref(host),
            (None, Some(_)) => &[],
            _ => &http.hosts[..],
        };
        for host in hosts {
            by_host.entry(host.to_string()).or_default().push(credential);
        }
    }
    by_host
}

/// A line for each key, in the form of `ssh-keygen`'s allowed signers.
pub fn allowed_signers(keys: &[SigningKey]) -> String {
    let line = |key: &SigningKey| Some(format!("{} namespaces=\"git\" {}\n", key.name, key.public_key.as_ref()?));
    keys.iter().filter_map(line).collect()
}

/// Every variable to set. `public` is where the session finds the public folder, and `inherited` reads the
/// variables that it would have without Garita.
pub fn variables(
    exports: &Exports,
    proxy: SocketAddr,
    public: &str,
    network: Network,
    inherited: impl Fn(&str) -> Option<String>,
) -> BTreeMap<String, String> {
    let mut variables = exports.placeholders.clone();
    let mut set = |name: &str, value: &str| {
        variables.insert(name.into(), value.into());
    };
    for name in PROXY_VARIABLES {
        set(name, &format!("http://{proxy}"));
    }
    for name in CA_VARIABLES {
        set(name, &format!("{public}/{BUNDLE}"));
    }
    for (name, files) in &exports.files {
        let paths: Vec<String> = files.iter().map(|(file, _)| format!("{public}/{file}")).collect();
        set(name, &paths.join(":"));
    }
    for database in &exports.databases {
        if let Ok(account) = database.account.parse() {
            set(&database.variable, &database_url(&account, &database.placeholder, proxy, network));
        }
    }
    // libpq reads none of the other variables, nor the system's store.
    if network == Network::Own && !exports.databases.is_empty() {
        set("PGSSLROOTCERT", &format!("{public}/{BUNDLE}"));
    }
    let is_proxied = |name: &str| exports.proxied_loopback.iter().any(|proxied| proxied == name);
    let direct: Vec<&str> = LOOPBACK.into_iter().filter(|name| !is_proxied(name)).collect();
    set("NO_PROXY", &direct.join(","));
    set("no_proxy", &direct.join(","));
    set(PROXY_VARIABLE, &proxy.to_string());

    // Java, and Node 22, print a warning at every start for these, so they are set only where they are needed.
    if network == Network::Host || !exports.proxied_loopback.is_empty() {
        set("NODE_USE_ENV_PROXY", "1");
        let own_java_options = inherited("JAVA_TOOL_OPTIONS").unwrap_or_default();
        set("JAVA_TOOL_OPTIONS", format!("{own_java_options} {}", java_options(proxy, &direct, public)).trim());
    }

    if cfg!(target_os = "macos") {
        set("GODEBUG", &go_settings(&inherited("GODEBUG").unwrap_or_default()));
    }

    let own_git_settings = inherited("GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok()).unwrap_or(0);
    for (index, (key, value)) in (usize::from(own_git_settings)..).zip(&exports.git) {
        set(&format!("GIT_CONFIG_KEY_{index}"), key);
        set(&format!("GIT_CONFIG_VALUE_{index}"), value);
        set("GIT_CONFIG_COUNT", &(index + 1).to_string());
    }
    variables.retain(|name, _| !exports.left_to_project.contains(name));
    variables
}

/// It has the real host where the session's network leads that to Garita, and otherwise the proxy's address.
fn database_url(account: &DatabaseAccount, placeholder: &str, proxy: SocketAddr, network: Network) -> String {
    let is_caught = match account.target.host.ip() {
        None => true,
        Some(IpAddr::V4(ip)) => !ip.is_loopback() || ip == Ipv4Addr::LOCALHOST,
        Some(IpAddr::V6(_)) => false,
    };
    let authority = if network == Network::Own && is_caught { account.target.to_string() } else { proxy.to_string() };
    account.url(placeholder, &authority)
}

/// With this setting, Go 1.27 and later read `SSL_CERT_FILE` on macOS too. The last of two settings wins, so the
/// person's own come last.
fn go_settings(own: &str) -> String {
    format!("x509sslcertoverrideplatform=1,{own}").trim_end_matches(',').into()
}

/// The JVM reads neither the proxy variables nor the CA variables.
fn java_options(proxy: SocketAddr, direct: &[&str], public: &str) -> String {
    let mut options = Vec::new();
    for scheme in ["http", "https"] {
        options.push(format!("-D{scheme}.proxyHost={}", proxy.ip()));
        options.push(format!("-D{scheme}.proxyPort={}", proxy.port()));
    }
    options.push(format!("-Dhttp.nonProxyHosts={}", direct.join("|")));
    options.push(format!("\"-Djavax.net.ssl.trustStore={public}/{JAVA_STORE}\""));
    options.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_is_told_to_read_the_bundle_and_keeps_the_persons_settings() {
        assert_eq!(go_settings(""), "x509sslcertoverrideplatform=1");
        assert_eq!(go_settings("http2client=0"), "x509sslcertoverrideplatform=1,http2client=0");
    }
}
