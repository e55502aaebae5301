//! Where the log is exported to, and with which credential.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::host::Target;
use crate::values::Name;
use crate::yaml::read_from_text;

read_from_text!(CollectorUrl);

const LOGS_PATH: &str = "/v1/logs";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Export {
    pub otlp: CollectorUrl,
    pub credential: Option<Name>,
}

/// Where an OpenTelemetry collector takes logs over HTTP.
pub struct CollectorUrl {
    /// It is false only for a collector on this machine.
    pub is_tls: bool,
    pub target: Target,
    pub path: String,
}

impl CollectorUrl {
    pub fn authority(&self) -> String {
        self.target.authority(default_port(self.is_tls))
    }
}

impl FromStr for CollectorUrl {
    type Err = String;

    /// As with `OTEL_EXPORTER_OTLP_ENDPOINT`, the path for logs is added. No message repeats the text, since it may
    /// hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "a collector is written https://HOST:PORT, or https://HOST:PORT/PATH".to_owned();
        let (scheme, rest) = text.split_once("://").ok_or_else(invalid)?;
        let is_tls = match scheme.to_ascii_lowercase().as_str() {
            "https" => true,
            "http" => false,
            _ => return Err(invalid()),
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if authority.contains('@') || rest.contains('?') {
            return Err("a collector's URL takes no login and no query; name a stored `credential` instead".into());
        }
        if !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~%:@+=,".contains(&byte)) {
            return Err(invalid());
        }
        let target = Target::parse(authority, default_port(is_tls)).map_err(|_| invalid())?;
        if !is_tls && !target.host.evident_ip().is_some_and(|ip| ip.is_loopback()) {
            return Err("the log goes over plain http only to a collector on this machine; use https".into());
        }
        let base = path.trim_end_matches('/');
        Ok(Self { is_tls, target, path: format!("{}{LOGS_PATH}", base.strip_suffix(LOGS_PATH).unwrap_or(base)) })
    }
}

impl fmt::Display for CollectorUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}{}", if self.is_tls { "https" } else { "http" }, self.authority(), self.path)
    }
}

fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}
