//! The session's one interface, with its addresses and routes, as rtnetlink(7) describes.

use std::io;
use std::net::Ipv4Addr;

use libc::{RT_SCOPE_HOST, RT_TABLE_LOCAL, RTN_LOCAL, RTPROT_BOOT};

use super::netlink::{self, attribute, message};

/// Loopback's second address. With `AI_ADDRCONFIG`, glibc looks up no IPv4 address on a machine that has only 127.0.0.1.
pub(super) const SECOND_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// In every network, loopback is the first interface.
const LOOPBACK_INDEX: [u8; 4] = 1_u32.to_ne_bytes();
const IPV4: u8 = libc::AF_INET as u8;

pub(in crate::os) fn raise_loopback() -> io::Result<()> {
    let up = (libc::IFF_UP as u32).to_ne_bytes();
    // An `ifinfomsg`: the family and the type, the interface, its flags, and which of them change.
    let interface = [[0; 4], LOOPBACK_INDEX, up, up].concat();
    netlink::apply(&netlink::open(None)?, &[message(libc::RTM_SETLINK, 0, &[interface])])
}

/// Afterwards a packet for any IPv4 address is delivered inside the session, and comes from 127.0.0.1.
pub(super) fn make_every_address_local() -> io::Result<()> {
    let address = [
        // An `ifaddrmsg`: the family, the prefix's length, flags, the scope and the interface.
        [[IPV4, 32, 0, RT_SCOPE_HOST], LOOPBACK_INDEX].concat(),
        attribute(libc::IFA_LOCAL, &SECOND_ADDRESS.octets()),
    ];
    let route = [
        // An `rtmsg` whose destination has a prefix of no bits, and that has no flags.
        [[IPV4, 0, 0, 0], [RT_TABLE_LOCAL, RTPROT_BOOT, RT_SCOPE_HOST, RTN_LOCAL], [0; 4]].concat(),
        attribute(libc::RTA_OIF, &LOOPBACK_INDEX),
        attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets()),
    ];
    let messages = [
        message(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &address),
        message(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &route),
    ];
    netlink::apply(&netlink::open(None)?, &messages)
}
