//! Which addresses a name may lead to.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::host::Target;
use crate::policy::Policy;
use crate::refusal::{Code, Refusal};

/// What is not on the public internet, after IANA's registries of special-purpose addresses.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
                  192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 \
                  ::/96 64:ff9b:1::/48 100::/64 2001::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8";
    ranges.split_whitespace().map(|range| range.parse().expect("each is a range")).collect()
});

impl Policy {
    /// What `upstream.connect_to` puts in the target's place.
    pub fn redirection(&self, target: &Target) -> Option<&Target> {
        self.upstream.connect_to.0.iter().find(|(from, _)| from.0 == *target).map(|(_, to)| &to.0)
    }

    /// Refuses a private address, unless the policy names the target.
    pub fn check_address(&self, target: &Target, ip: IpAddr) -> Result<(), Refusal> {
        let ip = ip.to_canonical();
        // A VPN hands out its fake addresses for names only, and never this machine's own.
        let is_fake = target.host.ip().is_none()
            && !ip.is_loopback()
            && self.upstream.fake_ip_ranges.iter().any(|range| range.contains(&ip));
        if is_public(ip) || is_fake || self.names(target) {
            return Ok(());
        }
        let message = format!(
            "{target} is at a private address, which is reachable only if the policy names the host. \
             In `hosts.read`, a name counts only for port 443."
        );
        Err(Code::Policy.because(message))
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip {
        // NAT64 carries an IPv4 address in its last 32 bits.
        IpAddr::V6(ip) if ip.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(IpAddr::V4((ip.to_bits() as u32).into()))
        }
        _ => !NOT_PUBLIC.iter().any(|range| range.contains(&ip)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_need_the_policy_to_name_the_host() {
        let text = "hosts: {allow: [inside.example]}\nupstream: {fake_ip_ranges: [198.18.0.0/15]}";
        let policy = Policy::parse(text, &[0; 32]).unwrap();
        let allows =
            |host, ip: &str| policy.check_address(&Target::parse(host, 443).unwrap(), ip.parse().unwrap()).is_ok();
        for ip in
            ["127.0.0.1", "0.0.0.0", "10.1.2.3", "169.254.1.1", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "fd00::1"]
        {
            assert!(!allows("other.example", ip) && !allows("pypi.org", ip), "{ip}");
            assert!(allows("inside.example", ip), "{ip}");
        }
        assert!(allows("other.example", "203.0.113.7") && allows("other.example", "198.18.0.9"));
        assert!(!allows("198.18.0.9", "198.18.0.9"));
    }

    #[test]
    fn a_site_that_may_be_read_leads_to_a_private_address_only_at_the_port_of_https() {
        let policy = Policy::parse("hosts: {read: [docs.example, 'docs.example:8080', 10.1.2.3]}", &[0; 32]).unwrap();
        let ip = "10.1.2.3".parse().unwrap();
        let allows = |target| policy.check_address(&Target::parse(target, 443).unwrap(), ip).is_ok();
        assert!(allows("docs.example") && allows("10.1.2.3:80"));
        assert!(!allows("docs.example:80") && !allows("docs.example:8080"));
    }
}
