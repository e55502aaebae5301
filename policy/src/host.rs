//! Host names, parsed once, and the patterns that a policy matches them with.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;

use crate::yaml::read_from_text;

/// A host in its one canonical spelling: lower-case punycode with no trailing dot, or an IP address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host {
    text: Arc<str>,
    ip: Option<IpAddr>,
}

impl Host {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.ip
    }

    /// The address that it has without any lookup: its own, or loopback for `localhost` and the names under it.
    pub fn evident_ip(&self) -> Option<IpAddr> {
        let is_localhost = self.text.rsplit('.').next() == Some("localhost");
        self.ip.or(is_localhost.then_some(Ipv4Addr::LOCALHOST.into()))
    }

    /// The name with `*` in place of each label whose bit is set. An address has no labels.
    pub(crate) fn with_wildcards(&self, wildcards: u128) -> Option<String> {
        if self.ip.is_some() {
            return None;
        }
        let labels = self.text.split('.').enumerate();
        let labels = labels.map(|(index, label)| if wildcards >> index & 1 == 1 { "*" } else { label });
        Some(labels.collect::<Vec<_>>().join("."))
    }
}

impl From<IpAddr> for Host {
    fn from(ip: IpAddr) -> Self {
        let ip = ip.to_canonical();
        Self { text: ip.to_string().into(), ip: Some(ip) }
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unbracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(ip) = unbracketed.parse::<Ipv6Addr>() {
            return Ok(IpAddr::from(ip).into());
        }
        let name = canonical_name(text, false)?;
        match name.parse::<Ipv4Addr>() {
            Ok(ip) => Ok(IpAddr::from(ip).into()),
            // Resolvers read `0x7f.1` and `2130706433` as addresses, which no pattern would match.
            Err(_) if ends_in_number(&name) => Err(format!("`{text}` is not an IP address in its usual form")),
            Err(_) => Ok(Self { text: name.into(), ip: None }),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.ip {
            Some(IpAddr::V6(_)) => write!(f, "[{}]", self.text),
            _ => f.write_str(&self.text),
        }
    }
}

/// Where a connection goes. The same value is matched, shown on the card and dialled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn parse(authority: &str, default_port: u16) -> Result<Self, String> {
        let (host, port) = split_port(authority)?;
        Ok(Self { host: host.parse()?, port: port.unwrap_or(default_port) })
    }

    pub fn of_https_url(url: &str) -> Option<Self> {
        let authority = url.strip_prefix("https://")?.split(['/', '?']).next()?;
        Self::parse(authority, 443).ok()
    }

    /// The target as `ssh` would name it.
    pub fn ssh_authority(&self) -> String {
        self.authority(22)
    }

    /// The target as a URL spells it.
    pub fn authority(&self, default_port: u16) -> String {
        if self.port == default_port { self.host.to_string() } else { self.to_string() }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// A host as a policy writes it: `*` stands for one label, and the port is optional.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    pub(crate) name: String,
    pub port: Option<u16>,
}

impl HostPattern {
    pub fn matches_host(&self, host: &Host) -> bool {
        match self.wildcards() {
            0 => self.name == host.as_str(),
            wildcards => host.with_wildcards(wildcards).is_some_and(|name| name == self.name),
        }
    }

    pub fn matches(&self, target: &Target, default_port: u16) -> bool {
        self.port.unwrap_or(default_port) == target.port && self.matches_host(&target.host)
    }

    /// The one host that this names, unless it holds a `*`.
    pub fn exact(&self) -> Option<Host> {
        self.name.parse().ok()
    }

    /// One bit for each label that is `*`.
    pub(crate) fn wildcards(&self) -> u128 {
        self.name.split('.').enumerate().filter(|(_, label)| *label == "*").map(|(index, _)| 1 << index).sum()
    }
}

impl From<&Target> for HostPattern {
    fn from(target: &Target) -> Self {
        Self { name: target.host.as_str().into(), port: Some(target.port) }
    }
}

read_from_text!(HostPattern);

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return Err(format!("`{text}` is not a host: write it with no scheme and no path, as in api.example.com"));
        }
        let (host, port) = split_port(text.trim())?;
        let name =
            if host.contains('*') { canonical_name(host, true)? } else { host.parse::<Host>()?.text.to_string() };
        Ok(Self { name, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]", self.name)?;
        } else {
            f.write_str(&self.name)?;
        }
        match self.port {
            Some(port) => write!(f, ":{port}"),
            None => Ok(()),
        }
    }
}

fn split_port(authority: &str) -> Result<(&str, Option<u16>), String> {
    match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => match port.parse() {
            Ok(number) if number != 0 && !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(format!("`{port}` in `{authority}` is not a port")),
        },
        _ => Ok((authority, None)),
    }
}

fn canonical_name(text: &str, wildcards: bool) -> Result<String, String> {
    let invalid = || format!("`{text}` is not a host name");
    let name = text.strip_suffix('.').unwrap_or(text);
    let name =
        if name.is_ascii() { name.to_ascii_lowercase() } else { idna::domain_to_ascii(name).or(Err(invalid()))? };
    let is_label = |label: &str| {
        let plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
        (plain && (1..=63).contains(&label.len())) || (wildcards && label == "*")
    };
    if name.len() <= 253 && name.split('.').all(is_label) { Ok(name) } else { Err(invalid()) }
}

fn ends_in_number(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name);
    match last.strip_prefix("0x") {
        Some(hex) => hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => last.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Host {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_of_a_host_is_one_host() {
        assert_eq!(host("API.Example.COM."), host("api.example.com"));
        assert_eq!(host("bücher.example").as_str(), "xn--bcher-kva.example");
        assert_eq!(host("[::ffff:127.0.0.1]"), host("127.0.0.1"));
        assert_eq!(Target::parse("[0::1]:8443", 443).unwrap().to_string(), "[::1]:8443");
    }

    #[test]
    fn names_that_a_resolver_could_read_differently_are_errors() {
        for text in ["", "a..b", "a.b..", "a\0.b", "a b", "u@a.b", "0x7f.1", "2130706433", "127.1", "010.0.0.1", "*.a"]
        {
            assert!(text.parse::<Host>().is_err(), "{text:?}");
        }
    }
}
