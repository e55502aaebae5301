//! The session's two nftables rules. Neither confines it: they only make its clients work, or fail quickly.
//!
//! The numbers are those of `linux/netfilter/nf_tables.h`.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;

use super::netlink::{self, attribute, message, nested};

const TABLE: &str = "garita";

const NFTA_TABLE_NAME: u16 = 1;
const NFTA_CHAIN_TABLE: u16 = 1;
const NFTA_CHAIN_NAME: u16 = 3;
const NFTA_CHAIN_HOOK: u16 = 4;
const NFTA_CHAIN_TYPE: u16 = 7;
const NFTA_HOOK_HOOKNUM: u16 = 1;
const NFTA_HOOK_PRIORITY: u16 = 2;
const NFTA_RULE_TABLE: u16 = 1;
const NFTA_RULE_CHAIN: u16 = 2;
const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_EXPR_NAME: u16 = 1;
const NFTA_EXPR_DATA: u16 = 2;
const NFTA_DATA_VALUE: u16 = 1;
const NFTA_PAYLOAD_DREG: u16 = 1;
const NFTA_PAYLOAD_BASE: u16 = 2;
const NFTA_PAYLOAD_OFFSET: u16 = 3;
const NFTA_PAYLOAD_LEN: u16 = 4;
const NFTA_CMP_SREG: u16 = 1;
const NFTA_CMP_OP: u16 = 2;
const NFTA_CMP_DATA: u16 = 3;
const NFTA_IMMEDIATE_DREG: u16 = 1;
const NFTA_IMMEDIATE_DATA: u16 = 2;
const NFTA_TPROXY_FAMILY: u16 = 1;
const NFTA_TPROXY_REG_ADDR: u16 = 2;
const NFTA_TPROXY_REG_PORT: u16 = 3;
const NFTA_REJECT_TYPE: u16 = 1;
const NFTA_REJECT_ICMP_CODE: u16 = 2;

const ICMP_PORT_UNREACHABLE: u8 = 3;
/// Offsets in an IPv4 header.
const PROTOCOL_OFFSET: i32 = 9;
const DESTINATION_OFFSET: i32 = 16;

/// Closing its socket makes the kernel wait for a grace period, so it is kept until the warden exits.
pub(super) struct Firewall(OwnedFd);

impl Firewall {
    pub fn open() -> io::Result<Self> {
        netlink::open(Some(rustix::net::netlink::NETFILTER)).map(Self)
    }

    /// `ip daddr != 127.0.0.0/8 ip protocol tcp tproxy to LISTENER`
    ///
    /// Unlike `redirect`, this changes no packet. So it needs no connection tracking, which would slow the proxy's
    /// traffic too, and the connection keeps the addresses by which its owner is found.
    pub fn redirect_tcp(&self, listener: SocketAddrV4) -> io::Result<()> {
        let tproxy = [
            number(NFTA_TPROXY_FAMILY, libc::NFPROTO_IPV4),
            number(NFTA_TPROXY_REG_ADDR, libc::NFT_REG_1),
            number(NFTA_TPROXY_REG_PORT, libc::NFT_REG_2),
        ];
        let actions = [
            load(libc::NFT_REG_1, &listener.ip().octets()),
            load(libc::NFT_REG_2, &listener.port().to_be_bytes()),
            expression("tproxy", &tproxy),
        ];
        self.add_rule("tcp", libc::NF_INET_PRE_ROUTING, libc::IPPROTO_TCP, &actions)
    }

    /// `ip daddr != 127.0.0.0/8 ip protocol udp reject`
    ///
    /// It makes the send itself fail. Without it, only a connected socket hears of the refusal.
    pub fn reject_udp(&self) -> io::Result<()> {
        let reject = [
            number(NFTA_REJECT_TYPE, libc::NFT_REJECT_ICMP_UNREACH),
            attribute(NFTA_REJECT_ICMP_CODE, &[ICMP_PORT_UNREACHABLE]),
        ];
        self.add_rule("udp", libc::NF_INET_LOCAL_OUT, libc::IPPROTO_UDP, &[expression("reject", &reject)])
    }

    /// Adds a chain with one rule, for the packets of this protocol that are not for loopback.
    fn add_rule(&self, chain: &str, hook: i32, protocol: i32, actions: &[Vec<u8>]) -> io::Result<()> {
        let expressions = [
            compare_header_byte(DESTINATION_OFFSET, libc::NFT_CMP_NEQ, 127),
            compare_header_byte(PROTOCOL_OFFSET, libc::NFT_CMP_EQ, protocol as u8),
            actions.concat(),
        ];
        let new_chain = [
            text(NFTA_CHAIN_TABLE, TABLE),
            text(NFTA_CHAIN_NAME, chain),
            nested(NFTA_CHAIN_HOOK, &[number(NFTA_HOOK_HOOKNUM, hook), number(NFTA_HOOK_PRIORITY, 0)]),
            text(NFTA_CHAIN_TYPE, "filter"),
        ];
        let new_rule =
            [text(NFTA_RULE_TABLE, TABLE), text(NFTA_RULE_CHAIN, chain), nested(NFTA_RULE_EXPRESSIONS, &expressions)];
        let batch = [
            batch_mark(libc::NFNL_MSG_BATCH_BEGIN),
            create(libc::NFT_MSG_NEWTABLE, &[text(NFTA_TABLE_NAME, TABLE)]),
            create(libc::NFT_MSG_NEWCHAIN, &new_chain),
            create(libc::NFT_MSG_NEWRULE, &new_rule),
            batch_mark(libc::NFNL_MSG_BATCH_END),
        ];
        netlink::apply(&self.0, &batch)
    }
}

/// Each message begins with an `nfgenmsg`: a family, a version, and here the subsystem that the batch is for.
fn batch_mark(kind: i32) -> Vec<u8> {
    message(kind as u16, 0, &[vec![0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]])
}

fn create(kind: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let kind = libc::NFNL_SUBSYS_NFTABLES << 8 | kind;
    message(kind as u16, libc::NLM_F_CREATE, &[vec![libc::NFPROTO_IPV4 as u8, 0, 0, 0], attributes.concat()])
}

fn compare_header_byte(offset: i32, operator: i32, value: u8) -> Vec<u8> {
    let payload = [
        number(NFTA_PAYLOAD_DREG, libc::NFT_REG_1),
        number(NFTA_PAYLOAD_BASE, libc::NFT_PAYLOAD_NETWORK_HEADER),
        number(NFTA_PAYLOAD_OFFSET, offset),
        number(NFTA_PAYLOAD_LEN, 1),
    ];
    let comparison =
        [number(NFTA_CMP_SREG, libc::NFT_REG_1), number(NFTA_CMP_OP, operator), data(NFTA_CMP_DATA, &[value])];
    [expression("payload", &payload), expression("cmp", &comparison)].concat()
}

fn load(register: i32, value: &[u8]) -> Vec<u8> {
    expression("immediate", &[number(NFTA_IMMEDIATE_DREG, register), data(NFTA_IMMEDIATE_DATA, value)])
}

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(NFTA_LIST_ELEM, &[text(NFTA_EXPR_NAME, name), nested(NFTA_EXPR_DATA, attributes)])
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(NFTA_DATA_VALUE, value)])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, format!("{value}\0").as_bytes())
}
