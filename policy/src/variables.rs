//! The variables that Garita sets itself, which a credential's `env` therefore may not name.

pub const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// Most of these replace a client's trust store, so the bundle holds the system's roots too.
pub const CA_VARIABLES: [&str; 17] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "NIX_SSL_CERT_FILE",
    "HTTPLIB2_CA_CERTS",
    "CONDA_SSL_VERIFY",
    "BUNDLE_SSL_CA_CERT",
    "HEX_CACERTS_PATH",
];

pub(crate) fn is_reserved(variable: &str) -> bool {
    let others = ["PATH", "HOME", "SHELL", "NO_PROXY", "no_proxy", "GARITA_HOME"];
    PROXY_VARIABLES.iter().chain(&CA_VARIABLES).chain(&others).any(|name| *name == variable)
}
