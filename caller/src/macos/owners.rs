//! Finds the process that holds a socket. libproc shows only this user's, so another user's has no owner.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

use super::process::{bsd_info, is_own, status};
use crate::types::{Process, Unidentified};

/// From `sys/proc_info.h`: the flavour, and places within its `socket_fdinfo`.
const PROC_PIDFDSOCKETINFO: i32 = 3;
const SOCKET_INFO_BYTES: usize = 792;
const KIND: usize = 256;
const REMOTE_PORT: usize = 264;
const LOCAL_PORT: usize = 268;
const REMOTE_ADDRESS: usize = 296;
const LOCAL_ADDRESS: usize = 312;
const FAMILY_FLAGS: usize = 288;
const SOCKINFO_TCP: i32 = 2;
const INI_IPV4: u8 = 1;

#[derive(Default)]
pub struct Owners {
    last: Mutex<Option<Process>>,
}

impl Owners {
    pub fn here() -> io::Result<Self> {
        Ok(Self::default())
    }

    /// A session has no network of its own here.
    pub fn through(_: OwnedFd) -> Self {
        Self::default()
    }

    pub fn same_as_last(&self, client: SocketAddr, server: SocketAddr) -> Option<Process> {
        let last = *self.last.lock();
        last.filter(|process| is_holder(*process, client, server))
    }

    pub fn search(
        &self,
        client: SocketAddr,
        server: SocketAddr,
        _likely: Option<u32>,
    ) -> Result<Process, Unidentified> {
        let mut pids = vec![0_u32; 100_000];
        // SAFETY: the pointer and the size are those of `pids`. The newest process comes first.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
        pids.truncate(count.max(0) as usize);
        let mut processes = pids.into_iter().filter(|pid| is_own(*pid)).filter_map(|pid| Some(status(pid)?.process));
        let process = processes.find(|process| is_holder(*process, client, server)).ok_or(Unidentified::NoOwner)?;
        *self.last.lock() = Some(process);
        Ok(process)
    }
}

/// The second check shows that the PID was not reused during the first.
fn is_holder(process: Process, client: SocketAddr, server: SocketAddr) -> bool {
    holds(process.pid, client, server) && status(process.pid).is_some_and(|status| status.process == process)
}

fn holds(pid: u32, client: SocketAddr, server: SocketAddr) -> bool {
    let room = bsd_info(pid).map_or(0, |info| info.pbi_nfiles as usize);
    let mut descriptors = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; room];
    // SAFETY: the pointer and the size are those of `descriptors`.
    let bytes = unsafe {
        libc::proc_pidinfo(
            pid as i32,
            libc::PROC_PIDLISTFDS,
            0,
            descriptors.as_mut_ptr().cast(),
            size_of_val(&descriptors[..]) as i32,
        )
    };
    descriptors.truncate(bytes.max(0) as usize / size_of::<libc::proc_fdinfo>());
    let mut sockets =
        descriptors.iter().rev().filter(|descriptor| descriptor.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32);
    sockets.any(|socket| ends(pid, socket.proc_fd) == Some((client, server)))
}

/// A TCP socket's own end, and its far end.
fn ends(pid: u32, descriptor: i32) -> Option<(SocketAddr, SocketAddr)> {
    let mut info = [0_u8; SOCKET_INFO_BYTES];
    // SAFETY: the pointer and the size are those of `info`.
    let bytes = unsafe {
        libc::proc_pidfdinfo(pid as i32, descriptor, PROC_PIDFDSOCKETINFO, info.as_mut_ptr().cast(), info.len() as i32)
    };
    let end = |port: usize, address: usize| {
        let ip = Ipv6Addr::from(*info[address..].first_chunk::<16>()?);
        let ip = if info[FAMILY_FLAGS] & INI_IPV4 != 0 { IpAddr::V4((ip.to_bits() as u32).into()) } else { ip.into() };
        // The port is in network order, in the low half of a little-endian int.
        Some(SocketAddr::new(ip, u16::from_be_bytes(*info[port..].first_chunk()?)))
    };
    let is_tcp = bytes as usize == info.len() && info[KIND..].starts_with(&SOCKINFO_TCP.to_ne_bytes());
    if !is_tcp {
        return None;
    }
    Some((end(LOCAL_PORT, LOCAL_ADDRESS)?, end(REMOTE_PORT, REMOTE_ADDRESS)?))
}
