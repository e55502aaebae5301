//! Reads a DNS query and writes its reply, as RFC 1035 describes. Only IPv4 addresses are ever given.

use std::net::Ipv4Addr;

use garita_policy::Host;

const HEADER_BYTES: usize = 12;
const MAX_LABEL_BYTES: usize = 63;
/// The type A and the class IN.
const IPV4_ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// A compressed name that points to the question's.
const QUESTIONS_NAME: [u8; 2] = [0xc0, HEADER_BYTES as u8];
const TTL_SECONDS: u32 = 30;

/// Bits of the header's third byte.
const IS_REPLY: u8 = 0x80;
const OPCODE: u8 = 0x78;
const RECURSION_DESIRED: u8 = 0x01;
/// Bits of its fourth.
const RECURSION_AVAILABLE: u8 = 0x80;
const NO_SUCH_NAME: u8 = 3;

pub(super) struct Query<'a> {
    header: &'a [u8],
    /// As it was sent: the name, the type and the class.
    question: &'a [u8],
    /// It is absent if the name is not that of a host.
    pub host: Option<Host>,
}

impl<'a> Query<'a> {
    /// It gives `None` for anything but a standard query with one question.
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let (header, body) = packet.split_at_checked(HEADER_BYTES)?;
        if header[2] & (IS_REPLY | OPCODE) != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        let mut rest = body;
        loop {
            match usize::from(*rest.split_off_first()?) {
                0 => break,
                length @ ..=MAX_LABEL_BYTES => labels.push(rest.split_off(..length)?),
                _ => return None,
            }
        }
        let name_bytes = body.len() - rest.len();
        let question = body.get(..name_bytes + IPV4_ADDRESS.len())?;
        let host = str::from_utf8(&labels.join(&b'.')).ok().and_then(|name| name.parse().ok());
        Some(Self { header, question, host })
    }

    /// With no address, the name does not exist. With one, a query of another type gets an empty answer.
    pub fn reply(&self, address: Option<Ipv4Addr>) -> Vec<u8> {
        let code = if address.is_some() { 0 } else { NO_SUCH_NAME };
        let answer = address.filter(|_| self.question.ends_with(&IPV4_ADDRESS));
        let mut reply = self.header[..2].to_vec();
        reply.extend([IS_REPLY | self.header[2] & RECURSION_DESIRED, RECURSION_AVAILABLE | code]);
        // How many questions, answers, authorities and additional records follow
        for count in [1, u16::from(answer.is_some()), 0, 0] {
            reply.extend(count.to_be_bytes());
        }
        reply.extend(self.question);
        if let Some(address) = answer {
            reply.extend(QUESTIONS_NAME);
            reply.extend(IPV4_ADDRESS);
            reply.extend(TTL_SECONDS.to_be_bytes());
            reply.extend(4_u16.to_be_bytes());
            reply.extend(address.octets());
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03API\x07example\x00\x00\x01\x00\x01";

    #[test]
    fn a_query_that_is_cut_short_or_has_any_byte_changed_is_survived() {
        assert_eq!(Query::parse(QUERY).unwrap().host.unwrap().as_str(), "api.example");
        for index in 0..QUERY.len() {
            assert!(Query::parse(&QUERY[..index]).is_none());
            for byte in 0..=u8::MAX {
                let mut changed = QUERY.to_vec();
                changed[index] = byte;
                if let Some(query) = Query::parse(&changed) {
                    assert!(Query::parse(&query.reply(None)).is_none(), "a reply is never answered");
                }
            }
        }
    }
}
