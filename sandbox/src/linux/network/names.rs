//! Gives each name a stand-in address. Nothing is asked of any other name server.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use garita_policy::{Host, Target};

/// 198.18.0.0/15 is reserved for benchmarks, so no real host is there.
const RANGE_START: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();
const RANGE_SIZE: usize = 1 << 17;

/// A name keeps its address for the whole session, since clients cache it for as long as they like.
pub(super) struct Names {
    own_name: Option<Host>,
    addresses: HashMap<Host, Ipv4Addr>,
    hosts: HashMap<Ipv4Addr, Host>,
}

impl Names {
    pub fn new() -> Self {
        let own_name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Self { own_name: own_name.trim().parse().ok(), addresses: HashMap::new(), hosts: HashMap::new() }
    }

    /// It gives `None` for a name that cannot exist, and for new names once the range is used up.
    pub fn address_of(&mut self, host: &Host) -> Option<Ipv4Addr> {
        // RFC 6761 promises that these never resolve, and test suites rely on that.
        if host.ip().is_some() || host.as_str().rsplit('.').next() == Some("invalid") {
            return None;
        }
        if host.evident_ip().is_some() || self.own_name.as_ref() == Some(host) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if let Some(address) = self.addresses.get(host) {
            return Some(*address);
        }
        let number = self.addresses.len() + 1;
        if number == RANGE_SIZE {
            return None;
        }
        let address = Ipv4Addr::from_bits(RANGE_START + number as u32);
        self.addresses.insert(host.clone(), address);
        self.hosts.insert(address, host.clone());
        Some(address)
    }

    /// What a client meant by dialling this. An address that stands for no name stands for itself.
    pub fn target_at(&self, dialled: SocketAddrV4) -> Target {
        let host = self.hosts.get(dialled.ip()).cloned().unwrap_or_else(|| IpAddr::from(*dialled.ip()).into());
        Target { host, port: dialled.port() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_is_given_twice_or_lies_outside_the_range() {
        let mut names = Names::new();
        let host = |number: usize| format!("{number}.example").parse::<Host>().unwrap();
        let addresses: Vec<Ipv4Addr> = (0..=RANGE_SIZE).map_while(|number| names.address_of(&host(number))).collect();
        assert_eq!(addresses.last(), Some(&Ipv4Addr::new(198, 19, 255, 255)));
        assert!(addresses.is_sorted_by(|earlier, later| earlier < later));
        assert_eq!(names.address_of(&host(0)), Some(addresses[0]));
        assert_eq!(names.target_at(SocketAddrV4::new(addresses[0], 443)).to_string(), "0.example:443");
    }
}
