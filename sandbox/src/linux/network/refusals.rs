//! Sees the packets with which the session's kernel refuses a client, so that the person can be told why.
//!
//! It only watches: the client has had its error by the time that the packet is read here.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;

use libc::{BPF_B, BPF_IND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SocketFlags, SocketType, ipproto};

use super::sockets::set_option;

/// Enough for an ICMP message and the headers that it quotes.
const READ_BYTES: usize = 160;
/// An IPv4 header with no options, as the kernel's resets have. A raw IPv6 socket is given no header.
const IPV4_HEADER_BYTES: u32 = 20;
const TCP_SEQUENCE_OFFSET: u32 = 4;
const TCP_FLAGS_OFFSET: u32 = 13;
const RESET_AND_ACK: u32 = 0x14;
const ICMP_HEADER_BYTES: usize = 8;
const ICMP_PORT_UNREACHABLE: [u8; 2] = [3, 3];

/// Each holds the address that was dialled. IPv6's only address counts as 127.0.0.1.
pub(super) enum Refused {
    Tcp(SocketAddrV4),
    Udp(SocketAddrV4),
}

pub(super) struct Refusals(pub Vec<RawSocket>);

pub(super) struct RawSocket {
    pub socket: OwnedFd,
    parse: fn(&[u8]) -> Option<Refused>,
}

impl Refusals {
    pub fn watch() -> io::Result<Self> {
        let mut sockets = vec![
            RawSocket { socket: open_for_resets(AddressFamily::INET, IPV4_HEADER_BYTES)?, parse: parse_ipv4_reset },
            RawSocket { socket: open(AddressFamily::INET, ipproto::ICMP)?, parse: parse_icmp },
        ];
        // The kernel may have no IPv6.
        if let Ok(socket) = open_for_resets(AddressFamily::INET6, 0) {
            sockets.push(RawSocket { socket, parse: parse_ipv6_reset });
        }
        Ok(Self(sockets))
    }
}

impl RawSocket {
    pub fn read(&self) -> Option<Refused> {
        let mut packet = [0; READ_BYTES];
        let (length, _) = rustix::net::recv(&self.socket, &mut packet, RecvFlags::DONTWAIT).ok()?;
        (self.parse)(&packet[..length])
    }
}

fn open(family: AddressFamily, protocol: Protocol) -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, Some(protocol))?)
}

/// The socket gets only the resets that answer a SYN, which have the sequence number 0 (RFC 9293, 3.10.7.1).
fn open_for_resets(family: AddressFamily, tcp_offset: u32) -> io::Result<OwnedFd> {
    let statement = |code: u32, k: u32| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let skip_unless_equal = |k: u32, skipped: u8| sock_filter { jf: skipped, ..statement(BPF_JMP | BPF_JEQ, k) };
    let mut program = [
        statement(libc::BPF_LDX, tcp_offset),
        statement(BPF_LD | BPF_B | BPF_IND, TCP_FLAGS_OFFSET),
        skip_unless_equal(RESET_AND_ACK, 3),
        statement(BPF_LD | BPF_W | BPF_IND, TCP_SEQUENCE_OFFSET),
        skip_unless_equal(0, 1),
        statement(BPF_RET, READ_BYTES as u32),
        statement(BPF_RET, 0),
    ];
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let socket = open(family, ipproto::TCP)?;
    // SAFETY: this option takes a `sock_fprog`, whose pointer and length are those of `program`.
    unsafe { set_option(&socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &filter) }?;
    Ok(socket)
}

fn parse_ipv4_reset(packet: &[u8]) -> Option<Refused> {
    let packet = Ipv4Packet::parse(packet)?;
    Some(Refused::Tcp(SocketAddrV4::new(packet.source, port_at(packet.payload, 0)?)))
}

fn parse_ipv6_reset(segment: &[u8]) -> Option<Refused> {
    Some(Refused::Tcp(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port_at(segment, 0)?)))
}

fn parse_icmp(packet: &[u8]) -> Option<Refused> {
    let message = Ipv4Packet::parse(packet)?.payload;
    let quoted = Ipv4Packet::parse(message.get(ICMP_HEADER_BYTES..)?)?;
    if !message.starts_with(&ICMP_PORT_UNREACHABLE) || i32::from(quoted.protocol) != libc::IPPROTO_UDP {
        return None;
    }
    Some(Refused::Udp(SocketAddrV4::new(quoted.destination, port_at(quoted.payload, 2)?)))
}

fn port_at(header: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*header.get(offset..)?.first_chunk()?))
}

struct Ipv4Packet<'a> {
    protocol: u8,
    source: Ipv4Addr,
    destination: Ipv4Addr,
    payload: &'a [u8],
}

impl<'a> Ipv4Packet<'a> {
    fn parse(packet: &'a [u8]) -> Option<Self> {
        let address_at = |offset: usize| Some(Ipv4Addr::from(*packet.get(offset..)?.first_chunk::<4>()?));
        let header_bytes = usize::from(packet.first()? & 0x0f) * 4;
        Some(Self {
            protocol: *packet.get(9)?,
            source: address_at(12)?,
            destination: address_at(16)?,
            payload: packet.get(header_bytes..)?,
        })
    }
}
