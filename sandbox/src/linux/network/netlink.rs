//! Builds and sends the requests that configure a network, as netlink(7) describes.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_BYTES: usize = 16;
const ATTRIBUTE_HEADER_BYTES: usize = 4;

/// `None` is the protocol for routes and addresses.
pub(super) fn open(protocol: Option<Protocol>) -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)?)
}

pub(super) fn message(kind: u16, flags: libc::c_int, parts: &[Vec<u8>]) -> Vec<u8> {
    let payload = parts.concat();
    let mut message = Vec::new();
    message.extend(((HEADER_BYTES + payload.len()) as u32).to_ne_bytes());
    message.extend(kind.to_ne_bytes());
    message.extend(((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes());
    // The sequence number and the sender
    message.extend([0; 8]);
    message.extend(payload);
    message
}

pub(super) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut attribute = Vec::new();
    attribute.extend(((ATTRIBUTE_HEADER_BYTES + value.len()) as u16).to_ne_bytes());
    attribute.extend(kind.to_ne_bytes());
    attribute.extend(value);
    attribute.resize(attribute.len().next_multiple_of(4), 0);
    attribute
}

pub(super) fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

/// Sends messages that ask for no acknowledgement, and gives the first error that they cause.
pub(super) fn apply(socket: &OwnedFd, messages: &[Vec<u8>]) -> io::Result<()> {
    rustix::net::send(socket, &messages.concat(), SendFlags::empty())?;
    // The kernel has done the work by the time that `send` returns.
    let mut reply = [0; HEADER_BYTES + 4];
    match rustix::net::recv(socket, &mut reply, RecvFlags::DONTWAIT) {
        Err(Errno::AGAIN) => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => {
            let negated = i32::from_ne_bytes(*reply.last_chunk().expect("the reply is longer than a number"));
            Err(io::Error::from_raw_os_error(negated.saturating_neg()))
        }
    }
}
