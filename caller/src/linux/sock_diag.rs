//! Asks the kernel for the inode and the user of one TCP socket, as sock_diag(7) describes.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;
const NETLINK_HEADER: usize = 16;
const REQUEST_BYTES: u32 = 72;
/// Where the reply's fields are. An error has its number in place of the `inet_diag_msg`.
const REPLY_TYPE: usize = 4;
const REPLY_ERROR: usize = NETLINK_HEADER;
const REPLY_STATE: usize = NETLINK_HEADER + 1;
const REPLY_UID: usize = NETLINK_HEADER + 64;
const REPLY_INODE: usize = NETLINK_HEADER + 68;

pub struct Socket {
    /// Zero where the owner has closed it.
    pub inode: u32,
    pub uid: u32,
}

pub fn open() -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?)
}

/// The socket whose own end is `local` and whose far end is `remote`, if there is one.
pub fn look_up(netlink: &OwnedFd, local: SocketAddr, remote: SocketAddr) -> io::Result<Option<Socket>> {
    let family = if local.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 8], // sequence number and port id
        &[family as u8, libc::IPPROTO_TCP as u8, 0, 0],
        &u32::MAX.to_ne_bytes(), // every state
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &octets(local.ip()),
        &octets(remote.ip()),
        &[0; 4],    // any interface
        &[0xff; 8], // INET_DIAG_NOCOOKIE
    ]
    .concat();
    rustix::net::send(netlink, &request, SendFlags::empty())?;
    // The kernel has answered by the time that `send` returns.
    let mut reply = [0; 512];
    rustix::net::recv(netlink, &mut reply, RecvFlags::DONTWAIT)?;
    let word = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
    if reply[REPLY_TYPE..REPLY_TYPE + 2] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        let errno = (word(REPLY_ERROR) as i32).saturating_neg();
        return if errno == libc::ENOENT { Ok(None) } else { Err(io::Error::from_raw_os_error(errno)) };
    }
    // With no such connection the kernel falls back on a listener at that address.
    let is_connection = reply[REPLY_STATE] != TCP_LISTEN;
    Ok(is_connection.then(|| Socket { uid: word(REPLY_UID), inode: word(REPLY_INODE) }))
}

fn octets(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    }
}
