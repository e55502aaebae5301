//! Lists the listening TCP sockets of a network namespace, as sock_diag(7) describes.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

pub(super) const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// An `nlmsghdr` and an `inet_diag_req_v2`.
const REQUEST_BYTES: usize = 72;

/// A socket that answers questions about the sockets of the network in which it is opened.
pub(super) fn netlink() -> io::Result<OwnedFd> {
    let protocol = Some(rustix::net::netlink::SOCK_DIAG);
    Ok(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?)
}

/// The addresses at which something listens, by port. A wildcard address stands for both loopback addresses.
pub(super) fn listening(netlink: &OwnedFd) -> io::Result<HashMap<u16, Vec<SocketAddr>>> {
    let mut by_port: HashMap<u16, Vec<SocketAddr>> = HashMap::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        for address in list(netlink, family)? {
            let ips = if address.ip().is_unspecified() { &LOOPBACKS[..] } else { &[address.ip()] };
            by_port
                .entry(address.port())
                .or_default()
                .extend(ips.iter().map(|ip| SocketAddr::new(*ip, address.port())));
        }
    }
    Ok(by_port)
}

fn list(netlink: &OwnedFd, family: libc::c_int) -> io::Result<Vec<SocketAddr>> {
    rustix::net::send(netlink, &request(family), SendFlags::empty())?;
    let mut addresses = Vec::new();
    let mut buffer = [0; 8 << 10];
    loop {
        let (length, _) = rustix::net::recv(netlink, &mut buffer, RecvFlags::empty())?;
        let mut rest = &buffer[..length];
        while let Some(message) = take_message(&mut rest) {
            match local_address(message, family) {
                Some(address) => addresses.push(address),
                // The list ends with a message of another type.
                None => return Ok(addresses),
            }
        }
    }
}

fn request(family: libc::c_int) -> Vec<u8> {
    let mut request = Vec::new();
    request.extend((REQUEST_BYTES as u32).to_ne_bytes());
    request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    // The sequence number and the sender
    request.extend([0; 8]);
    request.extend([family as u8, libc::IPPROTO_TCP as u8, 0, 0]);
    request.extend((1_u32 << TCP_LISTEN).to_ne_bytes());
    // The rest could name one socket.
    request.resize(REQUEST_BYTES, 0);
    request
}

fn take_message<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_ne_bytes(*rest.first_chunk()?);
    rest.split_off(..length.next_multiple_of(4) as usize)
}

/// The message is an `nlmsghdr` of 16 bytes and an `inet_diag_msg`, whose socket ID begins after 4 more.
fn local_address(message: &[u8], family: libc::c_int) -> Option<SocketAddr> {
    if message.get(4..6)? != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return None;
    }
    let port = u16::from_be_bytes(*message.get(20..)?.first_chunk()?);
    let address = message.get(24..)?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*address.first_chunk::<4>()?),
        _ => IpAddr::from(*address.first_chunk::<16>()?),
    };
    Some(SocketAddr::new(ip, port))
}
