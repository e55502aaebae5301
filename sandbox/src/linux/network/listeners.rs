//! Lists the listening TCP sockets of a network namespace, as sock_diag(7) describes.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{RecvFlags, SendFlags};

use super::catch::REDIRECTED_TO;
use super::netlink;

pub(super) const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The size of an `inet_diag_req_v2`.
const REQUEST_BYTES: usize = 56;

/// A socket that answers questions about the sockets of the network in which it is opened.
pub(in crate::os) fn socket_lister() -> io::Result<OwnedFd> {
    netlink::open(Some(rustix::net::netlink::SOCK_DIAG))
}

/// The loopback addresses at which something listens, by port. A wildcard address stands for both loopback addresses.
pub(super) fn listening(lister: &OwnedFd) -> io::Result<HashMap<u16, Vec<SocketAddr>>> {
    let mut by_port: HashMap<u16, Vec<SocketAddr>> = HashMap::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        for address in list(lister, family)? {
            let ip = address.ip().to_canonical();
            if !(ip.is_loopback() || ip.is_unspecified()) || address == REDIRECTED_TO.into() {
                continue;
            }
            let ips = if ip.is_unspecified() { &LOOPBACKS[..] } else { &[ip] };
            by_port
                .entry(address.port())
                .or_default()
                .extend(ips.iter().map(|ip| SocketAddr::new(*ip, address.port())));
        }
    }
    Ok(by_port)
}

fn list(lister: &OwnedFd, family: libc::c_int) -> io::Result<Vec<SocketAddr>> {
    rustix::net::send(lister, &request(family), SendFlags::empty())?;
    let mut addresses = Vec::new();
    let mut buffer = [0; 8 << 10];
    loop {
        let (length, _) = rustix::net::recv(lister, &mut buffer, RecvFlags::empty())?;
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
    let mut request = vec![family as u8, libc::IPPROTO_TCP as u8, 0, 0];
    request.extend((1_u32 << TCP_LISTEN).to_ne_bytes());
    // The rest could name one socket.
    request.resize(REQUEST_BYTES, 0);
    netlink::message(SOCK_DIAG_BY_FAMILY, libc::NLM_F_DUMP, &[request])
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
